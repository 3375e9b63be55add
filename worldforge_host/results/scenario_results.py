"""The episodes of one provider in one scenario, and what they add up to."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import attrs

from worldforge_host.compare.estimates import Estimate, Statistic, stratified_estimate
from worldforge_host.compare.statistics import mean, mean_interval, wilson_interval
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import PHASE_OF_PASSED
from worldforge_host.log.origins import MetricRecord
from worldforge_host.results.metric_values import error_values, number_of
from worldforge_host.suites.outcomes import EvaluationResult


class EpisodeRow(NamedTuple):
    """One episode. Without a result, the run stopped before it had one.

    `episode` is `None` in a run with only one. `origin` is the run and `seq` of an outcome that has
    figures, and `video_origin` of one that has a video.
    """

    provider: str
    scenario: str
    description: str
    episode: int | None
    result: EvaluationResult | None = None
    error_source: str | None = None
    positions: Sequence[JSONDict] = ()
    duration_ms: float | None = None
    origin: tuple[str, int] | None = None
    seed: int | None = None
    video_origin: tuple[str, int] | None = None

    @property
    def label(self) -> str:
        return self.scenario if self.episode is None else f"{self.scenario} #{self.episode}"

    @property
    def state(self) -> str:
        if self.result is None:
            return "unfinished"
        if self.result.error is not None:
            return "error"
        return PHASE_OF_PASSED[self.result.passed]

    def value(self, metric: MetricRecord, if_error: float | None = None) -> float | None:
        if (result := self.result) is None:
            return None
        if result.error is not None:
            return if_error
        return number_of(metric, result.metrics, result.score, result.passed)


class ScenarioResults(NamedTuple):
    """`if_error` holds each declared metric, with what an error counts as in this scenario."""

    provider: str
    scenario: str
    cells: list[EpisodeRow]
    if_error: Sequence[tuple[MetricRecord, float | None]] = ()

    @property
    def results(self) -> list[EvaluationResult]:
        return [cell.result for cell in self.cells if cell.result]

    @property
    def state(self) -> str:
        states = {cell.state for cell in self.cells}
        return next(
            (state for state in ("error", "failed", "unfinished", "measured") if state in states),
            "passed",
        )

    @property
    def repeats_itself(self) -> bool:
        """Equal measurements in every episode suggest that the scenario ignores its seed."""
        measured = [(result.score, result.metrics) for result in self.results if result.metrics]
        return len(measured) == len(self.cells) > 1 and all(m == measured[0] for m in measured)

    def summary(self) -> JSONDict | None:
        if not (results := self.results):
            return None
        total = summarise([self])
        return {
            "provider": self.provider,
            "scenario": self.scenario,
            "episode_count": len(results),
            "passed_count": total.passed_scenario_count,
            "error_count": total.error_count,
            "pass_rate": total.pass_rate,
            "pass_rate_interval": total.pass_rate_interval,
            "average_score": total.average_score,
            "average_score_interval": total.average_score_interval,
            "metrics": total.metrics if self.if_error else metric_figures([self]),
        }

    def figures(self, metric: MetricRecord) -> JSONDict | None:
        return _figures(found) if (found := estimate_over([self], metric)) else None

    def values(self, metric: MetricRecord) -> list[float]:
        """Return the values of the episodes that have one, errors included."""
        if_error = next((value for known, value in self.if_error if known == metric), metric.low)
        return [value for cell in self.cells if (value := cell.value(metric, if_error)) is not None]


def error_values_in(rows: Sequence[ScenarioResults], metric: MetricRecord) -> dict[str, float]:
    """Return what an error counts as, by scenario."""
    states = [(cell, cell.state) for row in rows for cell in row.cells if cell.result]
    if all(state != "error" for _, state in states):
        return {}
    measured = ((cell.scenario, cell.value(metric)) for cell, state in states if state != "error")
    return error_values(metric, [row.scenario for row in rows], measured)


@attrs.frozen
class ProviderSummary:
    """Each episode counts as one scenario. The intervals are at 95 %.

    In a suite that declares metrics, `metrics` holds the `count`, `mean` and `interval` of each
    that was reported, and the figures of scores and passes are `None` unless it gives those.
    """

    provider: str
    average_score: float | None
    scenario_count: int
    passed_scenario_count: int | None
    failed_scenario_count: int | None
    pass_rate_interval: list[float] | None = attrs.field(default=None, kw_only=True)
    average_score_interval: list[float] | None = attrs.field(default=None, kw_only=True)
    error_count: int = attrs.field(default=0, kw_only=True)
    metrics: JSONDict = attrs.field(factory=dict, kw_only=True)

    @property
    def pass_rate(self) -> float | None:
        """The share of finished episodes that passed. An error counts as a failure."""
        if self.passed_scenario_count is None:
            return None
        return self.passed_scenario_count / self.scenario_count if self.scenario_count else 0.0

    def to_dict(self) -> JSONDict:
        """Return the summary as the JSON report lists it."""
        return {**attrs.asdict(self), "pass_rate": self.pass_rate}


class Contrast(NamedTuple):
    """One provider against another, over the episodes that both have, each from the same start."""

    provider: str
    baseline: str
    scenario: str
    episode_count: int
    score_difference: float
    score_difference_interval: list[float] | None
    newly_passed: int
    newly_failed: int


def contrast(baseline: ScenarioResults, other: ScenarioResults) -> Contrast | None:
    cells = zip(baseline.cells, other.cells, strict=False)
    pairs = [(old, new) for old, new in ((_judged(a), _judged(b)) for a, b in cells) if old and new]
    if not pairs:
        return None
    differences = [new[0] - old[0] for old, new in pairs]
    changes = Counter(new[1] - old[1] for old, new in pairs)
    return Contrast(
        other.provider,
        baseline.provider,
        other.scenario,
        len(pairs),
        mean(differences),
        mean_interval(differences, -1, 1),
        changes[1],
        changes[-1],
    )


def _judged(cell: EpisodeRow) -> tuple[float, bool] | None:
    result = cell.result
    if result is None or result.score is None or result.passed is None:
        return None
    return result.score, result.passed


def summarise(rows: Sequence[ScenarioResults]) -> ProviderSummary:
    """Sum up one provider. Where a suite gives scores and passes, an error is a failure with 0."""
    results = [result for row in rows for result in row.results]
    count, errors = len(results), sum(result.error is not None for result in results)
    has_scores = any(result.score is not None for result in results)
    has_passes = any(result.passed is not None for result in results)
    scores = [result.score or 0.0 for result in results]
    passed = sum(bool(result.passed) for result in results)
    return ProviderSummary(
        rows[0].provider,
        mean(scores) if has_scores else None,
        count,
        passed if has_passes else None,
        count - passed if has_passes else None,
        pass_rate_interval=wilson_interval(passed, count) if has_passes else None,
        average_score_interval=mean_interval(scores, 0, 1) if has_scores else None,
        error_count=errors,
        metrics=metric_figures(rows) if rows[0].if_error else {},
    )


def estimate_over(
    rows: Sequence[ScenarioResults], metric: MetricRecord, statistic: Statistic = "mean"
) -> Estimate | None:
    """Estimate a declared metric over one provider's scenarios, if any of them has it."""
    if not any(groups := [row.values(metric) for row in rows]):
        return None
    return stratified_estimate(groups, statistic, low=metric.low, high=metric.high)


def metric_figures(rows: Sequence[ScenarioResults]) -> JSONDict:
    """Return each number's count, mean and interval. The declared metrics come first."""
    declared = {metric.name: metric for metric, _ in rows[0].if_error}
    others: dict[str, list[float]] = {}
    for result in (result for row in rows for result in row.results):
        for name, value in result.metrics.items():
            if name not in declared and type(value) in (int, float):
                others.setdefault(name, []).append(value)
    estimates = {name: estimate_over(rows, metric) for name, metric in declared.items()}
    estimates |= {name: _of_unknown_range(values) for name, values in others.items()}
    return {name: _figures(found) for name, found in estimates.items() if found}


def _figures(found: Estimate) -> JSONDict:
    return {"count": found.size, "mean": found.value, "interval": found.interval}


def _of_unknown_range(values: Sequence[float]) -> Estimate:
    """Take values of one sign to keep it, and those from 0 to 1 to be shares."""
    least, most = min(values), max(values)
    low = 0.0 if least >= 0 else None
    high = 0.0 if least < 0 and most <= 0 else 1.0 if least >= 0 and most <= 1 else None
    if least == most:
        return Estimate(mean(values), mean_interval(values), len(values))
    return stratified_estimate([values], low=low, high=high)
