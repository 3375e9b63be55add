"""The episodes of one provider in one scenario, and what they add up to."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from worldforge_host.core.json_values import JSONDict
from worldforge_host.evaluation.results import EvaluationResult, ProviderSummary
from worldforge_host.log.events import PHASE_OF_PASSED
from worldforge_host.log.headers import MetricRecord
from worldforge_host.reports.findings import IMPROVED, REGRESSED
from worldforge_host.reports.statistics import mean, mean_interval, rare_count, wilson_interval

_SIGNIFICANCE = 0.05


class EpisodeResult(NamedTuple):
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


class ScenarioResults(NamedTuple):
    provider: str
    scenario: str
    cells: list[EpisodeResult]
    declared: Sequence[MetricRecord] = ()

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
        total = summarise(self.provider, results, self.declared)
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
            "metrics": metric_figures(results, self.declared),
        }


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

    @property
    def significant_change(self) -> str | None:
        """A one-sided sign test on the episodes that only one of the two passed."""
        chance_alone = rare_count(self.newly_passed + self.newly_failed, _SIGNIFICANCE)
        if self.newly_passed <= chance_alone:
            return REGRESSED
        return IMPROVED if self.newly_failed <= chance_alone else None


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


def _judged(cell: EpisodeResult) -> tuple[float, bool] | None:
    result = cell.result
    if result is None or result.score is None or result.passed is None:
        return None
    return result.score, result.passed


def summarise(
    provider: str, results: Sequence[EvaluationResult], declared: Sequence[MetricRecord]
) -> ProviderSummary:
    """Where a suite gives scores and passes at all, an error counts as a failure with 0."""
    count, errors = len(results), sum(result.error is not None for result in results)
    has_scores = any(result.score is not None for result in results)
    has_passes = any(result.passed is not None for result in results)
    scores = [result.score or 0.0 for result in results]
    passed = sum(bool(result.passed) for result in results)
    return ProviderSummary(
        provider,
        mean(scores) if has_scores else None,
        count,
        passed if has_passes else None,
        count - passed if has_passes else None,
        pass_rate_interval=wilson_interval(passed, count) if has_passes else None,
        average_score_interval=mean_interval(scores, 0, 1) if has_scores else None,
        error_count=errors,
        metrics=metric_figures(results, declared) if declared else {},
    )


def metric_figures(
    results: Sequence[EvaluationResult], declared: Sequence[MetricRecord]
) -> JSONDict:
    """Return each number's count, mean and interval, over the episodes that report it."""
    metrics = {metric.name: metric for metric in declared}
    values: dict[str, list[float]] = {name: [] for name in metrics}
    for name, value in (item for result in results for item in result.metrics.items()):
        if type(value) in (int, float):
            values.setdefault(name, []).append(value)
    return {
        name: {
            "count": len(found),
            "mean": mean(found),
            "interval": _interval(found, metrics.get(name)),
        }
        for name, found in values.items()
        if found
    }


def _interval(values: Sequence[float], metric: MetricRecord | None) -> list[float] | None:
    if metric is None:
        return mean_interval(values)
    if (metric.low, metric.high) == (0, 1) and set(values) <= {0, 1}:
        return wilson_interval(int(sum(values)), len(values))
    bounds = {"least": metric.low, "most": metric.high}
    return mean_interval(values, **{end: at for end, at in bounds.items() if at is not None})
