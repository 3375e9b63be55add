"""The numbers that episodes report, and what an episode that ended in an error counts as."""

from collections import defaultdict
from collections.abc import Iterable

from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.origins import MetricRecord, SuiteRecord

SCORE, PASSED = (MetricRecord(name, low=0.0, high=1.0) for name in ("score", "passed"))


def metric_named(suite: SuiteRecord, name: str) -> MetricRecord | None:
    """Return a declared metric. An outcome's own score and verdict count as declared."""
    return next((metric for metric in (*suite.metrics, SCORE, PASSED) if metric.name == name), None)


def number_of(
    metric: MetricRecord, metrics: JSONDict, score: float | None, passed: bool | None
) -> float | None:
    """Return an outcome's value of a metric, if it has one."""
    value = score if metric is SCORE else passed if metric is PASSED else metrics.get(metric.name)
    return float(value) if isinstance(value, int | float) else None


def worst_bound(metric: MetricRecord) -> float | None:
    return metric.low if metric.higher_is_better else metric.high


def error_values(
    metric: MetricRecord, scenarios: Iterable[str], measured: Iterable[tuple[str, float | None]]
) -> dict[str, float]:
    """Return what an error counts as, by scenario, as leaving it out would reward a crash.

    That is the metric's worst bound, or without one the worst that any provider got there.
    `measured` holds the scenario and value of each episode that did not end in an error.
    A metric with no better direction has no worst value, and leaves errors out.
    """
    if metric.higher_is_better is None:
        return {}
    values = defaultdict[str, list[float]](list)
    for scenario, value in measured:
        values[scenario] += [] if value is None else [value]
    bound, worst = worst_bound(metric), min if metric.higher_is_better else max
    # A scenario whose sound episodes do not report the metric does not have it.
    seen = {scenario: worst(found) for scenario, found in values.items() if found}
    if seen:
        seen |= dict.fromkeys(set(scenarios) - values.keys(), worst(seen.values()))
    return seen if bound is None else dict.fromkeys(seen, float(bound))
