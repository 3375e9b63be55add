"""Tables as curves, for a page or a figure: over training, a perturbation or the horizon."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from worldforge_host.compare.episodes import grouped
from worldforge_host.compare.means import Mean
from worldforge_host.core.ordering import as_number, natural_key
from worldforge_host.reports.phrases import pairs
from worldforge_host.reports.plots import needs_log_scale
from worldforge_host.tables.entries import NAME, PROVIDER, TASK_KEYS, factor_of
from worldforge_host.tables.table import GroupRow, MetricTable

_HORIZON = "horizon, in predicted steps"


class Point(NamedTuple):
    x: float
    y: float
    low: float
    high: float


class Panel(NamedTuple):
    """If the places along `across` are no numbers, they are 0, 1 and so on, and have `names`."""

    title: str
    across: str
    up: str
    names: list[str]
    curves: dict[str, list[Point]]
    is_logarithmic: bool


_Marks = Sequence[tuple[Mapping[str, str], str, Mean]]


def panels_of(tables: Sequence[MetricTable]) -> list[Panel]:
    """Return a panel for each metric, factor and environment. Metrics `NAME@H` share theirs."""
    parts = [table.metric.name.rpartition("@") for table in tables]
    if parts[1:] and all(horizon.isdecimal() for _, _, horizon in parts):
        families = grouped(
            zip(parts, tables, strict=True), lambda one: one[0][0].replace("copy_", "")
        )
        return [panel for name, own in families.items() for panel in _over_horizon(name, own)]
    return [panel for table in tables for panel in _of_table(table)]


def _of_table(table: MetricTable) -> Iterator[Panel]:
    for factor in table.factors:
        rows = [row for row in table.rows if factor_of(row.entries[0]) in (None, factor)]
        yield from _panels(table, factor, table.label, [_mark(row, factor, table) for row in rows])
    if not table.factors:
        texts = {key: {row.keys[key] for row in table.rows} for key in table.columns}
        numeric = [key for key in texts if None not in map(as_number, texts[key])]
        others = [key for key in texts if key not in TASK_KEYS]
        along = max(reversed(numeric or others or table.columns), key=lambda key: len(texts[key]))
        yield from _panels(
            table, along, table.label, [_mark(row, along, table) for row in table.rows]
        )


def _mark(row: GroupRow, along: str, table: MetricTable) -> tuple[Mapping[str, str], str, Mean]:
    keys = {key: text for key, text in row.keys.items() if key not in (along, *table.factors)}
    return keys, row.keys[along], row.mean


def _over_horizon(
    name: str, own: Sequence[tuple[tuple[str, str, str], MetricTable]]
) -> Iterator[Panel]:
    marks: list[tuple[Mapping[str, str], str, Mean]] = []
    for (family, _, horizon), table in own:
        rows = [(row.keys, horizon, row.mean) for row in table.rows]
        if family == name:
            marks += rows
        # Providers may differ in it: by their latents, their strides or where they diverged.
        elif len({mean.value for *_, mean in rows}) == 1:
            marks.append(({PROVIDER: "last observation, repeated"}, horizon, rows[0][2]))
    return _panels(own[0][1], _HORIZON, name, marks)


def _panels(table: MetricTable, across: str, metric: str, marks: _Marks) -> Iterator[Panel]:
    splits = (*TASK_KEYS, table.settings.column)
    statistic = "IQM" if table.settings.statistic == "iqm" else "mean"
    titled = grouped(marks, lambda mark: _label({k: v for k, v in mark[0].items() if k in splits}))
    for title, own in titled.items():
        if not (means := [mean.value for *_, mean in own if mean.value is not None]):
            continue
        texts = list(dict.fromkeys(text for _, text, _ in own))
        is_numeric = None not in map(as_number, texts)
        names = (
            []
            if is_numeric
            else texts
            if across in table.factors
            else sorted(texts, key=natural_key)
        )
        curves = defaultdict(list)
        for keys, text, mean in own:
            if mean.value is not None:
                label = _label({key: keys[key] for key in keys if key not in splits})
                x = float(text) if is_numeric else names.index(text)
                curves[label].append(Point(x, mean.value, *(mean.interval or [mean.value] * 2)))
        # Errors often fall by orders of magnitude.
        is_logarithmic = table.metric.higher_is_better is False and needs_log_scale(means)
        ordered = {label: sorted(points) for label, points in curves.items()}
        yield Panel(title, across, f"{statistic} {metric}", names, ordered, is_logarithmic)


def _label(keys: Mapping[str, str]) -> str:
    """Format keys as a label: a name on its own, and a tag as `key=value`."""
    are_names = (PROVIDER, NAME, *TASK_KEYS)
    return ", ".join(text if key in are_names else pairs({key: text}) for key, text in keys.items())
