"""The entries of a table: each provider of each run, with the keys that it can be found by."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from worldforge_host.compare.episodes import EpisodeRow, Value, grouped, metric_named, values_of
from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.core.ordering import as_number, natural_key
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.origins import MetricRecord, Origin
from worldforge_host.log.perturbations import PERTURBED_BY, clean_level
from worldforge_host.log.runs import RunInfo
from worldforge_host.reports.phrases import pairs, setting
from worldforge_host.tables.settings import TableSettings

# Keys that every run has, unless a tag takes their name.
PROVIDER, NAME, RUN = "provider", "name", "run"
OF_EVERY_RUN = (PROVIDER, NAME, RUN)
_OF_EPISODES = ("scenario", "task")
TASK_KEYS = ("env", "suite", *_OF_EPISODES)
_UNSET = "default"

RunRows = tuple[RunInfo[EvaluationHeader], Sequence[EpisodeRow]]


class RowEntry(NamedTuple):
    """One provider in one run."""

    run: RunInfo[EvaluationHeader]
    provider: str
    keys: dict[str, str]
    values: list[Value]

    @property
    def header(self) -> EvaluationHeader:
        return self.run.header

    @property
    def environment(self) -> str:
        first, *others = self.header.suite.scenarios
        return self.header.suite.id if others else first.name


def entries_of(runs: Sequence[RunRows], settings: TableSettings) -> list[RowEntry]:
    """Return the entries that the settings choose. Their values are for `scored` to fill in."""
    checks.unique(settings.keys, "the key")
    entries = [
        RowEntry(run, name, _keys(run, name), [Value(row, None) for row in own])
        for run, rows in runs
        for name, own in grouped(rows, lambda row: row.provider).items()
    ]
    factors = _factors_among(entries)
    for entry in entries:
        entry.keys.update({factor: _level(entry, factor) for factor in factors})
    for key in dict.fromkeys([*settings.keys, *settings.only]):
        _look_up(key, entries, is_required=key in settings.keys)

    for key, wanted in settings.only.items():
        entries = [kept for entry in entries if (kept := _filtered(entry, key, wanted))]
        if not entries:
            raise WorldForgeError(f"none of these runs has {key}={' or '.join(wanted)}")
    if asked := set(factors).intersection(settings.keys):  # Factors vary one at a time.
        entries = [one for one in entries if (factor_of(one) or min(asked)) in asked]
    for factor in set(factors) - set(map(factor_of, entries)) - set(settings.keys):
        for entry in entries:
            del entry.keys[factor]
    return entries


def factor_of(entry: RowEntry) -> str | None:
    return (perturbation := entry.header.perturbation) and perturbation.factor


def values_in(entries: Iterable[RowEntry]) -> list[Value]:
    return [value for entry in entries for value in entry.values]


def rows_in(entries: Iterable[RowEntry]) -> list[EpisodeRow]:
    return [value.row for value in values_in(entries)]


def label_of(keys: Mapping[str, str]) -> str:
    """Format keys as a label: a name on its own, and a tag as `key=value`."""
    are_names = (PROVIDER, NAME, *TASK_KEYS)
    return ", ".join(text if key in are_names else pairs({key: text}) for key, text in keys.items())


def scored(entries: Sequence[RowEntry], metric: MetricRecord) -> list[RowEntry]:
    """Fill in each entry's values. A run whose suite lacks the metric has not failed."""

    def declares(entry: RowEntry) -> bool:
        return metric_named(entry.header.suite, metric.name) is not None

    sides = grouped(entries, declares).items()
    values = {side: iter(values_of(rows_in(own), metric)) for side, own in sides}
    return [
        entry._replace(values=list(islice(values[declares(entry)], len(entry.values))))
        for entry in entries
    ]


def by_scenario(entries: Iterable[RowEntry], keys: Sequence[str]) -> Iterator[RowEntry]:
    """Split entries, if one of the keys tells their episodes apart."""
    for entry in entries:
        own = [key for key in keys if key not in entry.keys and key in _OF_EPISODES]
        groups = grouped(entry.values, lambda value: value.row.scenario) if own else {}
        for name, values in groups.items() if own else [("", entry.values)]:
            yield entry._replace(keys=entry.keys | dict.fromkeys(own, name), values=values)


def by_keys(
    entries: Iterable[RowEntry], keys: Sequence[str]
) -> dict[tuple[str, ...], list[RowEntry]]:
    groups = grouped(entries, lambda entry: tuple(entry.keys.get(key, "") for key in keys))
    return dict(sorted(groups.items(), key=lambda item: sort_key(item[1][0], keys)))


def sort_key(entry: RowEntry, keys: Iterable[str]) -> list[object]:
    """Numbers sort by value, and runs by their start, as ids within a second are random."""
    texts = entry.keys | {RUN: entry.run.started_at}
    return [natural_key(texts.get(key, "")) for key in keys]


def flat_options(options: Mapping[str, object], prefix: str = "") -> JSONDict:
    """Return each option, or each part of one that is a dict, by its dotted path."""
    flat: JSONDict = {}
    for name, value in options.items():
        if not isinstance(value, dict):
            flat[prefix + name] = value
        elif name != PERTURBED_BY:
            flat |= flat_options(value, f"{prefix}{name}.")
    return flat


def options_named(key: str, origin: Origin, name: str) -> JSONDict:
    """Return the options that a key may mean: `g`, `env_kwargs.g` or `control.env_kwargs.g`."""
    addresses = (name, origin.plugin, (origin.target or "").rpartition(":")[2])
    return {
        f"{name}.{path}": value
        for path, value in flat_options(origin.options).items()
        if any(f".{address}.{path}".endswith(f".{key}") for address in addresses)
    }


def _keys(run: RunInfo[EvaluationHeader], provider: str) -> dict[str, str]:
    return {PROVIDER: provider, NAME: run.header.name or "", RUN: run.run_id} | run.header.tags


def _factors_among(entries: Sequence[RowEntry]) -> list[str]:
    """Return the perturbation factors, including those that only tag a sweep's clean run."""
    factors, tags = [*filter(None, map(factor_of, entries))], defaultdict(list)
    for entry in entries if factors else ():
        for key, level in entry.header.tags.items():
            tags[key].append(level == clean_level(key) and not factor_of(entry))
    return list(dict.fromkeys([*factors, *(key for key in tags if all(tags[key]))]))


def _level(entry: RowEntry, factor: str) -> str:
    found = entry.header.perturbation
    return found.level if found and found.factor == factor else clean_level(factor)


def _look_up(key: str, entries: Sequence[RowEntry], *, is_required: bool) -> None:
    """Give entries a key that is no tag of theirs: their environment, or an option."""
    lacking = [entry for entry in entries if key not in entry.keys]
    if key in _OF_EPISODES and len(lacking) == len(entries):
        return
    found = [_recorded(entry, key) for entry in lacking]
    if lacking and is_required and not any(found):
        raise WorldForgeError(
            f"run {lacking[0].run.run_id} has no tag {key!r}, and no such option. "
            f"Its keys are: {', '.join(dict.fromkeys([*lacking[0].keys, *TASK_KEYS]))}"
        )
    for entry, text in zip(lacking, found, strict=True):
        entry.keys[key] = text or _UNSET


def _recorded(entry: RowEntry, key: str) -> str | None:
    header = entry.header
    if key in ("env", "suite"):
        return entry.environment if key == "env" else header.suite.id
    found = options_named(key, header.suite, header.suite.id)
    for provider in header.built_providers:
        if provider.name in (entry.provider, header.imagined_by):
            found |= options_named(key, provider, provider.name)
    if len(found) > 1:
        raise WorldForgeError(f"the key {key!r} could be {' or '.join(found)}")
    return setting(*found.values()) if found else None


def _filtered(entry: RowEntry, key: str, wanted: Sequence[str]) -> RowEntry | None:
    def is_wanted(text: str) -> bool:
        number = as_number(text)
        return text in wanted or (number is not None and number in map(as_number, wanted))

    if key in entry.keys:
        return entry if is_wanted(entry.keys[key]) else None
    values = [value for value in entry.values if is_wanted(value.row.scenario)]
    return entry._replace(values=values) if values else None
