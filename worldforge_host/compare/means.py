"""A provider's mean of a metric, with an interval over independent units."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from worldforge_host.compare.episodes import EpisodeRow, Value, grouped
from worldforge_host.compare.estimates import Estimate, Statistic, stratified_estimate
from worldforge_host.compare.statistics import mean
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.origins import MetricRecord

Numbers = Sequence[tuple[EpisodeRow, float]]


class Mean(NamedTuple):
    """A mean over `episodes`, which make `units` independent samples.

    `value` is `None` if the provider `failed` in an episode and the metric has no worst bound.
    `of_the_rest` is then the mean of the other episodes. Those `left_out` do not count at all.
    """

    value: float | None
    interval: list[float] | None = None
    method: str | None = None
    episodes: int = 0
    units: int = 0
    failed: int = 0
    left_out: int = 0
    of_the_rest: float | None = None

    def to_dict(self) -> JSONDict:
        figures: JSONDict = {"count": self.episodes, "mean": self.value, "interval": self.interval}
        figures |= {"interval_method": self.method, "unit_count": self.units}
        if self.failed or self.left_out:
            missing = {"failed": self.failed, "left_out": self.left_out}
            figures["missing"] = missing | {"mean_of_the_rest": self.of_the_rest}
        return figures


def mean_of(
    values: Iterable[Value],
    metric: MetricRecord,
    statistic: Statistic = "mean",
    *,
    with_interval: bool = True,
) -> Mean:
    finished = [value for value in values if value.row.is_finished]
    numbers = [(row, number) for row, number, _ in finished if number is not None]
    failed = sum(value.is_failed for value in finished)
    left_out = sum(value.number is None and not value.is_failed for value in finished)
    if not numbers:
        return Mean(None, failed=failed, left_out=left_out)

    if with_interval:
        found = estimate_over_units(numbers, statistic, metric.low, metric.high)
    else:  # A list of runs shows none, and resampling would take most of its time.
        found = Estimate(mean([number for _, number in numbers]), None, 0)
    counts = len(numbers), found.size, failed, left_out
    if len(numbers) + left_out < len(finished):
        return Mean(None, None, None, *counts, found.value)
    return Mean(found.value, found.interval, found.method, *counts)


def estimate_over_units(
    numbers: Numbers, statistic: Statistic, low: float | None, high: float | None
) -> Estimate:
    """Each episode counts once in the figure, and each unit once in its interval.

    Scenarios are fixed strata. The units of one have a cluster-robust variance: each stands for
    the scenario's mean, plus its own sum of deviations over the usual size of a unit.
    """
    scenarios = list(units_of(numbers).values())
    episodes = [[number for unit in units for number in unit] for units in scenarios]
    if sum(map(len, scenarios)) == len(numbers):
        return stratified_estimate(episodes, statistic, low=low, high=high)

    if statistic == "iqm":
        strata = [list(map(mean, units)) for units in scenarios]
        return stratified_estimate(strata, statistic, low=low, high=high)

    strata = []
    for units, every in zip(scenarios, episodes, strict=True):
        middle, size = mean(every), len(every) / len(units)
        strata.append([middle + (mean(unit) - middle) * len(unit) / size for unit in units])
    found = stratified_estimate(strata, low=low, high=high)
    return found._replace(value=mean([number for _, number in numbers]))


def units_of(numbers: Numbers) -> dict[str, list[list[float]]]:
    """Group numbers by scenario, and within each by unit. An episode without one is its own."""
    return {
        scenario: [
            [number for _, (_, number) in unit]
            for unit in grouped(enumerate(own), lambda one: one[1][0].unit or one[0]).values()
        ]
        for scenario, own in grouped(numbers, lambda one: one[0].scenario).items()
    }
