"""The totals of a provider, as the JSON report lists them."""

from collections.abc import Mapping, Sequence

import attrs

from worldforge_host.compare.episodes import SCORE, EpisodeRow, Value
from worldforge_host.compare.means import Mean, mean_of
from worldforge_host.compare.statistics import wilson_interval
from worldforge_host.core.json_values import JSONDict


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

    def scalars(self) -> dict[str, float]:
        """Return each mean, the ends of its interval and the counts, where they are known."""
        means = {name: (one["mean"], one["interval"]) for name, one in self.metrics.items()}
        if self.average_score is not None:
            means["average_score"] = self.average_score, self.average_score_interval
        if self.pass_rate is not None:
            means["pass_rate"] = self.pass_rate, self.pass_rate_interval
        figures: dict[str, float | None] = {}
        for name, (mean, interval) in means.items():
            low, high = interval or (None, None)
            figures |= {name: mean, f"{name}_ci_low": low, f"{name}_ci_high": high}
        figures |= {"episode_count": self.scenario_count, "error_count": self.error_count}
        return {key: float(value) for key, value in figures.items() if value is not None}

    def to_dict(self) -> JSONDict:
        """Return the summary as the JSON report lists it."""
        return {**attrs.asdict(self), "pass_rate": self.pass_rate}


def summarise(rows: Sequence[EpisodeRow], means: Mapping[str, Mean]) -> ProviderSummary:
    """Sum up finished episodes. Where there are scores and passes, an error fails with 0."""
    count, passed = len(rows), sum(bool(row.passed) for row in rows)
    has_passes = any(row.passed is not None for row in rows)
    has_scores = any(row.score is not None for row in rows)
    score = mean_of([Value(row, row.score or 0.0) for row in rows if has_scores], SCORE)
    return ProviderSummary(
        rows[0].provider,
        score.value,
        count,
        passed if has_passes else None,
        count - passed if has_passes else None,
        pass_rate_interval=wilson_interval(passed, count) if has_passes else None,
        average_score_interval=score.interval,
        error_count=sum(row.error is not None for row in rows),
        metrics={name: found.to_dict() for name, found in means.items()},
    )


def scenario_summary(rows: Sequence[EpisodeRow], means: Mapping[str, Mean]) -> JSONDict:
    total = summarise(rows, means).to_dict()
    kept = ("error_count", "pass_rate", "pass_rate_interval", "average_score")
    return {
        "provider": rows[0].provider,
        "scenario": rows[0].scenario,
        "episode_count": len(rows),
        "passed_count": total["passed_scenario_count"],
        **{key: total[key] for key in (*kept, "average_score_interval", "metrics")},
    }
