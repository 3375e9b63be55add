"""Which entries may stand in one table, and which may share a figure."""

from collections.abc import Sequence

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.identity import first_change, may_pool, suite_change
from worldforge_host.log.origins import named_digests
from worldforge_host.tables.entries import (
    OF_EVERY_RUN,
    PROVIDER,
    RUN,
    TASK_KEYS,
    Entry,
    by_keys,
    flat_options,
    options_named,
)


def require_one_setup(entries: Sequence[Entry], keys: Sequence[str], vary: Sequence[str]) -> None:
    """An option may differ if a key shows it. Each environment may have a setup of its own."""
    shown = [key for key in keys if key not in OF_EVERY_RUN]
    models = [entry.header.simulator for entry in entries]
    varies_model = any(options_named(key, one, one.name) for key in shown for one in models if one)
    varying = [*vary, *shown, *["model"] * varies_model]
    is_split = set(keys) & set(TASK_KEYS)
    if len({model is None for model in models}) > 1:
        raise WorldForgeError("some runs are imagined and others real. Use `wf agreement`")
    for environment in {entry.environment for entry in entries} if is_split else [None]:
        own = [entry for entry in entries if environment in (None, entry.environment)]
        _require_same_work(
            own, varying, "Show an option with --by KEY, or allow it with --vary KEY"
        )


def current(entries: Sequence[Entry], keys: Sequence[str], notes: list[str]) -> list[Entry]:
    """Pool the runs of one checkpoint on other starts. The newest replaces any others."""
    is_split = set(keys) & set(TASK_KEYS)
    return [
        entry
        for group in by_keys(entries, keys).values()
        for environment in dict.fromkeys(one.environment if is_split else None for one in group)
        for entry in _current(
            [one for one in group if environment in (None, one.environment)], notes
        )
    ]


def _current(cell: Sequence[Entry], notes: list[str]) -> list[Entry]:
    newest = cell[-1]
    for key in dict.fromkeys(key for entry in cell for key in entry.keys if key != RUN):
        if len({entry.keys.get(key) for entry in cell}) > 1:
            raise WorldForgeError(
                f"runs that differ in {key!r} would share a figure. "
                f"Give --over {key} to average over it, --best {key} to choose, or --by {key}"
            )
    _require_same_work(cell, [], "Tell them apart with a tag")
    kept: list[Entry] = []
    for entry in reversed(cell):
        trials = {value.row.trial for later in kept for value in later.values}
        is_same = entry is newest or may_pool(entry.header, newest.header, entry.provider)
        if not is_same or any(value.row.trial in trials for value in entry.values):
            notes.append(
                f"{entry.keys[PROVIDER]} of run {entry.run.run_id} "
                f"is replaced by run {newest.run.run_id}"
            )
        else:
            kept.insert(0, entry)
    return kept


def _require_same_work(entries: Sequence[Entry], varying: Sequence[str], advice: str) -> None:
    names = {key.rpartition(".")[2] for key in varying}
    first, *others = entries
    for before, entry in zip(entries, others, strict=False):
        works = _work(first), _work(entry)
        options = (key for work in works for key in work if key.startswith("option "))
        allowed = {key for key in options if names & set(key.removeprefix("option ").split("."))}
        old, new = ({key: work[key] for key in work if key not in allowed} for work in works)
        if "files" in varying or any(works[0].get(key) != works[1].get(key) for key in allowed):
            # Another option names other code, which a scenario's description may cite.
            old, new = (
                {key: one[key] for key in one if key.startswith(("suite", "option "))}
                for one in (old, new)
            )
        changes = (suite_change(one.header, entry.header, varying) for one in (first, before))
        if change := next(filter(None, changes), None) or first_change(old, new):
            raise WorldForgeError(
                f"run {entry.run.run_id} did other work than run {first.run.run_id}: "
                f"{change}. {advice}"
            )


def _work(entry: Entry) -> JSONDict:
    suite = entry.header.suite
    return {
        "suite": suite.id,
        "suite version": suite.suite_version,
        **flat_options(suite.options, "option "),
        **named_digests(suite.modules, "module"),
        "description of scenarios": suite.scenarios_digest,
    }
