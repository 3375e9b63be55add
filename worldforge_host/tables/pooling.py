"""Which entries may stand in one table, and which may share a figure."""

from collections.abc import Sequence
from itertools import pairwise

from worldforge_host.compare.episodes import grouped
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.identity import (
    file_changes,
    first_change,
    may_pool,
    provider_identity,
    suite_change,
)
from worldforge_host.log.origins import named_digests
from worldforge_host.tables.entries import (
    OF_EVERY_RUN,
    PROVIDER,
    RUN,
    TASK_KEYS,
    RowEntry,
    by_keys,
    factor_of,
    flat_options,
    options_named,
    rows_in,
)


def current_entries(
    entries: Sequence[RowEntry], keys: Sequence[str], vary: Sequence[str], notes: list[str]
) -> list[RowEntry]:
    """Return the entries that no newer one replaces, and refuse those that did other work.

    An option may differ if a key shows it. Each environment may have a setup of its own.
    """
    models = [entry.header.simulator for entry in entries]
    if len({model is None for model in models}) > 1:
        raise WorldForgeError("some runs are imagined and others real. Use `wf agreement`")
    shown = [key for key in keys if key not in OF_EVERY_RUN]
    varies_model = any(options_named(key, one, one.name) for key in shown for one in models if one)
    is_split, kept = bool(set(keys) & set(TASK_KEYS)), []
    for own in grouped(entries, lambda entry: is_split and entry.environment).values():
        pooled = [entry for cell in by_keys(own, keys).values() for entry in _pooled(cell, notes)]
        pooled = _without_stale_levels(pooled, notes)
        _require_same_work(pooled, [*vary, *shown, *["model"] * varies_model])
        kept += pooled
    return kept


def _pooled(cell: Sequence[RowEntry], notes: list[str]) -> list[RowEntry]:
    """Pool a checkpoint's runs that have disjoint starts. The newest run replaces the rest."""
    newest = cell[-1]
    for entry in cell:  # Edited code replaces a run, but other settings make another experiment.
        if change := first_change(_settings(entry), _settings(newest)):
            raise _other_work(entry, newest, change, "choose runs with --tag KEY=VALUE")
    for key in dict.fromkeys(key for entry in cell for key in entry.keys if key != RUN):
        if len({entry.keys.get(key) for entry in cell}) > 1:
            raise WorldForgeError(
                f"runs that differ in {key!r} would share a figure. "
                f"Give --over {key} to average over it, --best {key} to choose, or --by {key}"
            )
    kept = [newest]
    for entry in reversed(cell[:-1]):
        trials = {row.trial for row in rows_in(kept)}
        if (
            may_pool(entry.header, newest.header, entry.provider)
            and not any(_change_of_work(entry, later, ()) for later in kept)
            and trials.isdisjoint(value.row.trial for value in entry.values)
        ):
            kept.insert(0, entry)
        else:
            notes.append(f"{_named(entry)} is replaced by run {newest.run.run_id}")
    return kept


def _without_stale_levels(entries: Sequence[RowEntry], notes: list[str]) -> list[RowEntry]:
    """Drop the levels that were run with an older version of the curve's model."""
    apart = {RUN, *map(factor_of, entries)}
    keys = sorted({key for entry in entries for key in entry.keys} - apart)
    kept = []
    for curve in by_keys(entries, keys).values():
        newest = max(curve, key=lambda entry: entry.run.started_at)
        for entry in curve:
            if any(map(factor_of, curve)) and (change := _change_of_model(entry, newest)):
                notes.append(f"{_named(entry)} is left out: in run {newest.run.run_id}, {change}")
            else:
                kept.append(entry)
    return kept


def _change_of_model(old: RowEntry, new: RowEntry) -> str | None:
    before, now = (
        next(one for one in entry.header.providers if one.name == entry.provider)
        for entry in (old, new)
    )
    # A perturbation may change which files a policy gets to read.
    shared = {name: digest for name, digest in before.digests.items() if name in now.digests}
    if before.source_digest != now.source_digest:
        return "its code has changed"
    return first_change(provider_identity(before), provider_identity(now)) or next(
        file_changes(shared, now.digests), None
    )


def _require_same_work(entries: Sequence[RowEntry], varying: Sequence[str]) -> None:
    for before, entry in pairwise(entries):
        for other in (entries[0], before):
            if change := _change_of_work(other, entry, varying):
                raise _other_work(other, entry, change, "allow it with --vary KEY")


def _change_of_work(first: RowEntry, second: RowEntry, varying: Sequence[str]) -> str | None:
    names, works = {key.rpartition(".")[2] for key in varying}, (_work(first), _work(second))
    options = (key for work in works for key in work if key.startswith("option "))
    allowed = {key for key in options if names & set(key.removeprefix("option ").split("."))}
    old, new = ({key: work[key] for key in work if key not in allowed} for work in works)
    if "files" in varying or any(works[0].get(key) != works[1].get(key) for key in allowed):
        # Another option names other code, which a scenario's description may cite.
        old, new = (
            {key: one[key] for key in one if key.startswith(("suite", "option "))}
            for one in (old, new)
        )
    return suite_change(first.header, second.header, varying) or first_change(old, new)


def _other_work(first: RowEntry, second: RowEntry, change: str, advice: str) -> WorldForgeError:
    return WorldForgeError(
        f"run {second.run.run_id} did other work than run {first.run.run_id}: {change}. "
        f"Show an option with --by KEY, or {advice}"
    )


def _settings(entry: RowEntry) -> JSONDict:
    suite = entry.header.suite
    return {
        "suite": suite.id,
        **flat_options(suite.options, "option "),
        "scenarios": [scenario.name for scenario in suite.scenarios],
        "world model": entry.header.imagined_by,
    }


def _work(entry: RowEntry) -> JSONDict:
    suite = entry.header.suite
    return {
        "suite": suite.id,
        "suite version": suite.suite_version,
        **flat_options(suite.options, "option "),
        **named_digests(suite.modules, "module"),
        "description of scenarios": suite.scenarios_digest,
    }


def _named(entry: RowEntry) -> str:
    return f"{entry.keys[PROVIDER]} of run {entry.run.run_id}"
