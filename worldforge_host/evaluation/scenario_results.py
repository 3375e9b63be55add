"""The episodes of one provider in one scenario, and what they add up to."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from worldforge_host.core.json_values import JSONDict
from worldforge_host.evaluation.results import EvaluationResult
from worldforge_host.reports.findings import IMPROVED, REGRESSED
from worldforge_host.reports.statistics import mean, mean_interval, rare_count, wilson_interval

_SIGNIFICANCE = 0.05
_LARGEST_AVERAGED = 1e100


class EpisodeResult(NamedTuple):
    """One episode. Without a result, the run stopped before it had one.

    `episode` is `None` in a run with only one. `origin` is the run and `seq` of an outcome that has
    figures.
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

    @property
    def label(self) -> str:
        return self.scenario if self.episode is None else f"{self.scenario} #{self.episode}"

    @property
    def state(self) -> str:
        if self.result is None:
            return "unfinished"
        if self.result.error is not None:
            return "error"
        return "passed" if self.result.passed else "failed"


class ScenarioResults(NamedTuple):
    provider: str
    scenario: str
    cells: list[EpisodeResult]

    @property
    def results(self) -> list[EvaluationResult]:
        return [cell.result for cell in self.cells if cell.result]

    @property
    def state(self) -> str:
        states = {cell.state for cell in self.cells}
        return next(
            (state for state in ("error", "failed", "unfinished") if state in states), "passed"
        )

    @property
    def repeats_itself(self) -> bool:
        """Equal measurements in every episode suggest that the scenario ignores its seed."""
        measured = [(result.score, result.metrics) for result in self.results if result.metrics]
        return len(measured) == len(self.cells) > 1 and all(m == measured[0] for m in measured)

    def summary(self) -> JSONDict | None:
        """An error counts as a failure with 0. A metric's mean covers the episodes that have it."""
        if not (results := self.results):
            return None
        states, scores = Counter(cell.state for cell in self.cells), [r.score for r in results]
        metrics = defaultdict(list)
        for name, value in (item for result in results for item in result.metrics.items()):
            if type(value) in (int, float) and abs(value) < _LARGEST_AVERAGED:
                metrics[name].append(value)
        return {
            "provider": self.provider,
            "scenario": self.scenario,
            "episode_count": len(results),
            "passed_count": states["passed"],
            "error_count": states["error"],
            "pass_rate": states["passed"] / len(results),
            "pass_rate_interval": wilson_interval(states["passed"], len(results)),
            "average_score": mean(scores),
            "average_score_interval": mean_interval(scores, 0, 1),
            "metrics": {
                name: {
                    "count": len(values),
                    "mean": mean(values),
                    "interval": mean_interval(values),
                }
                for name, values in metrics.items()
            },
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
    if not (pairs := [(old.result, new.result) for old, new in cells if old.result and new.result]):
        return None
    differences = [new.score - old.score for old, new in pairs]
    changes = Counter(new.passed - old.passed for old, new in pairs)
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
