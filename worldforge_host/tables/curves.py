"""Tables as curves, for a page or a figure: over training, a perturbation or the horizon."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from worldforge_host.compare.episodes import grouped
from worldforge_host.compare.means import Mean
from worldforge_host.core.ordering import as_number, natural_key
from worldforge_host.reports.plots import needs_log_scale
from worldforge_host.tables.entries import PROVIDER, TASK_KEYS, label_of, rows_in
from worldforge_host.tables.table import MetricTable

_HORIZON = "horizon, in predicted steps"
_OVER_HORIZON = ("mse", "copy_mse", "latent_mse", "latent_copy_mse", "crps", "action_match")

# A row's keys, and its figure.
_Mark = tuple[Mapping[str, str], Mean]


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


def metrics_over_horizon(table: MetricTable) -> list[str]:
    """Return the errors `NAME@H` to draw, if the user chose no metric and no key is a number."""
    has_numbers = any(as_number(text) is not None for text in table.rows[0].keys.values())
    if table.settings.metrics or table.factors or has_numbers:
        return []
    entries = [entry for row in table.rows for entry in row.entries]
    suite = max(entries, key=lambda entry: entry.run.started_at).header.suite
    episodes = rows_in(entries)
    stated = [one.name for one in suite.metrics if any(row.states(one) for row in episodes)]
    names = [name for family in _OVER_HORIZON for name in stated if _family(name) == family]
    return names if names[1:] else []


def panels_of(tables: Sequence[MetricTable]) -> Iterator[Panel]:
    """Yield a panel for each metric, factor and environment. Metrics `NAME@H` share theirs."""
    if tables[1:] and all(_horizon(table).isdecimal() for table in tables):
        families = grouped(tables, lambda table: _family(table.metric.name).replace("copy_", ""))
        for family, own in families.items():
            marks = [mark for table in own for mark in _marks_at_horizon(table, family)]
            yield from _panels(own[0], _HORIZON, family, marks)
        return
    for table in tables:
        for key in table.factors or [_key_to_plot_along(table)]:
            rows = (row for row in table.rows if row.factor in (None, key))
            yield from _panels(table, key, table.label, [(row.keys, row.mean) for row in rows])


def _family(metric: str) -> str:
    return metric.rpartition("@")[0]


def _horizon(table: MetricTable) -> str:
    return table.metric.name.rpartition("@")[2]


def _key_to_plot_along(table: MetricTable) -> str:
    texts = {key: {row.keys[key] for row in table.rows} for key in table.columns}
    numeric = [key for key in texts if None not in map(as_number, texts[key])]
    others = [key for key in texts if key not in TASK_KEYS]
    return max(reversed(numeric or others or table.columns), key=lambda key: len(texts[key]))


def _marks_at_horizon(table: MetricTable, family: str) -> list[_Mark]:
    horizon = {_HORIZON: _horizon(table)}
    if _family(table.metric.name) == family:
        return [(row.keys | horizon, row.mean) for row in table.rows]
    # Providers may differ in the baseline: by their latents, their strides or where they diverged.
    if len({row.mean.value for row in table.rows}) > 1:
        return []
    return [({PROVIDER: "last observation, repeated"} | horizon, table.rows[0].mean)]


def _panels(
    table: MetricTable, across: str, metric: str, marks: Sequence[_Mark]
) -> Iterator[Panel]:
    """Tasks and columns get a panel each, and the other keys tell its curves apart."""

    def label(keys: Mapping[str, str], *, of_panel: bool) -> str:
        splits = (*TASK_KEYS, table.settings.column)
        shown = [key for key in keys if key not in (across, *table.factors)]
        return label_of({key: keys[key] for key in shown if (key in splits) == of_panel})

    for title, own in grouped(marks, lambda mark: label(mark[0], of_panel=True)).items():
        if not (means := [mean.value for _, mean in own if mean.value is not None]):
            continue
        names = list(dict.fromkeys(keys[across] for keys, _ in own))
        if None not in map(as_number, names):
            names = []
        elif across not in table.factors:
            names.sort(key=natural_key)
        curves = defaultdict(list)
        for keys, mean in own:
            if mean.value is not None:
                x = names.index(keys[across]) if names else float(keys[across])
                point = Point(x, mean.value, *(mean.interval or [mean.value] * 2))
                curves[label(keys, of_panel=False)].append(point)
        # Errors often fall by orders of magnitude.
        is_logarithmic = table.metric.higher_is_better is False and needs_log_scale(means)
        up = f"{table.statistic_name} {metric}"
        ordered = {name: sorted(points) for name, points in curves.items()}
        yield Panel(title, across, up, names, ordered, is_logarithmic)
