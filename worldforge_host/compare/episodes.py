"""A row of the table of episodes, and the one rule for what it counts as in a metric."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.origins import MetricRecord, SuiteRecord

K = TypeVar("K")
T = TypeVar("T")

SCORE, PASSED = (MetricRecord(name, low=0.0, high=1.0) for name in ("score", "passed"))
# An error from one of these sources says nothing about the provider.
_NOT_THE_PROVIDERS = ("environment", "recording")
_EMPTY: JSONDict = {}


class EpisodeRow(NamedTuple):
    """One provider in one episode. `state` is the phase of its outcome, or `unfinished`.

    `start` is a digest of what the episode began from, and rows with one `unit` count as one
    sample. `event` is the run and `seq` of the outcome, and `blobs` names its attachments.
    """

    provider: str
    scenario: str
    number: int
    seed: int | None = None
    state: str = "unfinished"
    score: float | None = None
    passed: bool | None = None
    metrics: JSONDict = _EMPTY
    error: str | None = None
    error_source: str | None = None
    start: str | None = None
    unit: str | None = None
    conditions: JSONDict = _EMPTY
    duration_ms: float | None = None
    positions: Sequence[JSONDict] = ()
    event: tuple[str, int] = ("", 0)
    blobs: Sequence[str] = ()
    imagined_by: str | None = None

    @property
    def is_finished(self) -> bool:
        return self.state != "unfinished"

    @property
    def trial(self) -> tuple[str, int]:
        """Its scenario and seed. An imported report may state no seed, and has the number there."""
        return self.scenario, self.number if self.seed is None else self.seed

    @property
    def is_excused(self) -> bool:
        """Whether it ended in an error that was not the provider's fault."""
        return self.error_source in _NOT_THE_PROVIDERS

    @property
    def has_diverged(self) -> bool:
        """Whether it was imagined, and the world model gave out before its end."""
        return bool(self.imagined_by and self.metrics.get("diverged"))

    def reported(self, metric: MetricRecord) -> float | None:
        """Return the number that the episode itself gave for a metric."""
        own = self.score if metric is SCORE else self.passed if metric is PASSED else None
        value = self.metrics.get(metric.name) if own is None else own
        return float(value) if isinstance(value, int | float) and self.error is None else None

    def states(self, metric: MetricRecord) -> bool:
        """Whether it gave a number for a metric, or `None` to say that the provider gave none."""
        return self.reported(metric) is not None or self.metrics.get(metric.name, 0) is None


class Value(NamedTuple):
    """What an episode counts as. If the provider failed to give a number, that is the worst bound.

    `number` is `None` where there is no such bound, and where the episode does not count at all.
    """

    row: EpisodeRow
    number: float | None
    is_failed: bool = False

    @property
    def is_excused(self) -> bool:
        """Whether its episode ended in an error that is not charged to the provider."""
        is_the_suites = self.row.error_source == "suite" and not self.is_failed
        return self.row.is_excused or is_the_suites


def values_of(rows: Sequence[EpisodeRow], metric: MetricRecord) -> list[Value]:
    """Return a value for each row. Give all rows that will be compared, as they inform each other.

    A provider has failed if its episode ended in an error, reported `None`, or lacks a number that
    another provider has for the same seed. Leaving such an episode out would reward a crash.
    A bad answer can make a suite's own code raise, so such an error is the provider's if another
    provider got through that episode. A provider that never mentions a metric without a worst
    bound, as a model that predicts no rewards does, has no mean and has not failed.
    """
    numbers = [row.reported(metric) for row in rows]
    starts = {row.trial for row, number in zip(rows, numbers, strict=True) if number is not None}
    measured = {row.scenario for row in rows if row.trial in starts}
    having = {row.scenario for row in rows if row.states(metric)}
    reporters = {row.provider for row in rows if row.states(metric)}
    # A scenario whose sound episodes never mention the metric does not have it.
    sound = [row for row in rows if row.is_finished and row.error is None]
    without = {row.scenario for row in sound} - having

    def value(row: EpisodeRow, number: float | None) -> Value:
        if number is not None or not having or not row.is_finished or row.is_excused:
            return Value(row, number)
        is_left_out = row.error is None and metric.name not in row.metrics
        if is_left_out and metric.if_missing is not None and row.scenario in measured:
            return Value(row, metric.if_missing)
        is_owed = row.provider in reporters or row.error or worst_bound(metric) is not None
        is_failed = metric.higher_is_better is not None and (
            (row.error is not None and row.error_source != "suite" and row.scenario not in without)
            or metric.name in row.metrics
            or (row.trial in starts and bool(is_owed))
        )
        return Value(row, worst_bound(metric) if is_failed else None, is_failed)

    return list(map(value, rows, numbers))


def worst_bound(metric: MetricRecord) -> float | None:
    return metric.low if metric.higher_is_better else metric.high


def metrics_of(suite: SuiteRecord) -> list[MetricRecord]:
    """Return a suite's declared metrics, and then the two that every suite may report."""
    return [*suite.metrics, SCORE, PASSED]


def metric_named(suite: SuiteRecord, name: str) -> MetricRecord | None:
    return next((metric for metric in metrics_of(suite) if metric.name == name), None)


def headline_of(suite: SuiteRecord, rows: Sequence[EpisodeRow]) -> MetricRecord | None:
    """Return the first of a suite's metrics that any episode reports, if only as `None`."""
    return next((m for m in metrics_of(suite) if any(row.states(m) for row in rows)), None)


def split_direction(wanted: str | None) -> tuple[str, str]:
    """Split `--metric NAME[:higher|:lower]` into the name and the direction, which may be empty."""
    name, _, direction = (wanted or "").rpartition(":")
    return (name, direction) if direction in ("higher", "lower") else (wanted or "", "")


def chosen_metric(suite: SuiteRecord, rows: Sequence[EpisodeRow], name: str | None) -> MetricRecord:
    """Return the metric that a user named, which need not be declared, or else the headline."""
    if name is None:
        return headline_of(suite, rows) or metrics_of(suite)[0]

    metric = metric_named(suite, name) or MetricRecord(name, None)
    if not any(row.states(metric) for row in rows):
        names = {name for row in rows for name in row.metrics} - {SCORE.name, PASSED.name}
        offered = [*(MetricRecord(name) for name in sorted(names)), SCORE, PASSED]
        known = [m.name for m in offered if any(row.reported(m) is not None for row in rows)]
        raise WorldForgeError(
            f"no episode of these runs reports {name!r}. "
            f"They report: {', '.join(known) or 'nothing'}"
        )
    return metric


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict[K, list[T]](list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def first_of_each(items: Iterable[T], key: Callable[[T], object], most: int | None) -> list[T]:
    """Keep the first items of each group, or with `None` all of them."""
    return [item for group in grouped(items, key).values() for item in group[:most]]


def by_provider(values: Iterable[Value]) -> dict[str, list[Value]]:
    return grouped(values, lambda value: value.row.provider)
