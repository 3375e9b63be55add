"""The figures of an agreement: each model's ranking of the policies, and each policy's means."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from worldforge_host.compare.bootstrap import Floats, percentile_interval, resampled_means
from worldforge_host.compare.estimates import Estimate, stratified_estimate
from worldforge_host.compare.statistics import mean
from worldforge_host.log.origins import MetricRecord
from worldforge_host.sim_to_real import ranking
from worldforge_host.sim_to_real.matching import Matched, match
from worldforge_host.sim_to_real.prediction_powered import Combined, combine
from worldforge_host.sim_to_real.sources import Source
from worldforge_host.sim_to_real.trial_files import DIVERGED

FIGURES = ("mmrv", "regret", "pearson", "spearman", "bias")
AGREES, DISAGREES, INCONCLUSIVE = "agrees", "disagrees", "inconclusive"
LEAST_POLICIES = 3
# A bootstrap of fewer starts claims more than they show.
LEAST_STARTS = 10
# An MMRV under this share of the distance from the worst policy to the best is small.
SMALL_SHARE = 0.1
_MOST_DISAGREEMENTS = 10


class Figure(NamedTuple):
    value: float | None = None
    interval: list[float] | None = None


class Disagreement(NamedTuple):
    policy: str
    start: str
    real: float
    imagined: float


class PolicyMeans(NamedTuple):
    """Means on the shared starts. With `failed` episodes there, only `limits` are known.

    `combined` may be the reason why there is no such estimate.
    """

    policy: str
    real: Estimate
    imagined: Estimate | None
    limits: list[float]
    failed: int
    episodes: int
    failed_in_all: int
    combined: Combined | str


class ModelAgreement(NamedTuple):
    """`resampled_mmrv` is from the same resamples for every model."""

    source: Source
    status: str
    figures: dict[str, Figure]
    resampled_mmrv: Floats
    policies: list[PolicyMeans]
    disagreements: list[Disagreement]


class AgreementResult(NamedTuple):
    """`obstacle` says why no model's ranking can be judged. `samples` counts independent starts."""

    metric: MetricRecord
    real: Source
    matched: Matched
    samples: int
    noise_floor: float | None
    obstacle: str | None
    models: list[ModelAgreement]

    def leader(self) -> tuple[ModelAgreement, list[ModelAgreement]] | None:
        """Return the model with the least MMRV, and those that it is not surely better than."""
        if self.obstacle or len(self.models) < 2:
            return None
        best, *others = sorted(
            self.models,
            key=lambda one: (one.figures["mmrv"].value or 0.0, mean(one.resampled_mmrv.tolist())),
        )
        # Any model could have led, so Bonferroni's correction is for every ordered pair.
        chance = 0.05 / (len(self.models) * len(others))
        return best, [
            other
            for other in others
            if self.samples < LEAST_STARTS
            or (~ranking.is_above(other.resampled_mmrv, best.resampled_mmrv)).mean() > chance
        ]


def project_agreement(
    metric: MetricRecord, real: Source, models: Sequence[Source]
) -> AgreementResult:
    matched = match(real, models, metric)
    table = _table(matched, lambda key: matched.real[key])
    means, obstacle, noise_floor = _means(table), None, None
    if len(table) < LEAST_POLICIES:
        obstacle = f"a ranking takes {LEAST_POLICIES} policies, and there are {len(table)}"
    elif not ranking.is_above(means[:, 0].max(), means[:, 0].min()):
        obstacle = f"all policies have the same real {metric.name}"
    elif table.shape[1] >= LEAST_STARTS:
        again = resampled_means(table, stream=1)
        noise_floor = _rounded(mean(ranking.mmrv(means[:, 1:], again, again).tolist()))

    whole = AgreementResult(metric, real, matched, table.shape[1], noise_floor, obstacle, [])
    return whole._replace(models=[_model(whole, table, means, model) for model in models])


def _model(whole: AgreementResult, table: Floats, real: Floats, model: Source) -> ModelAgreement:
    metric, matched = whole.metric, whole.matched
    played = {
        key: math.nan if row.metrics.get(DIVERGED) or (n := row.reported(metric)) is None else n
        for key, row in model.rows.items()
    }
    given = {key: number for key, number in played.items() if not math.isnan(number)}
    # An episode without a value could have had any. Where no bound says, it is any that was seen.
    seen = [*matched.real.values(), *given.values()]
    low = min(seen) if metric.low is None else metric.low
    high = max(seen) if metric.high is None else metric.high
    lows = _table(matched, lambda key: given.get(key, low))
    highs = _table(matched, lambda key: given.get(key, high))

    policies = []
    for policy, own, lowest, highest in zip(matched.policies, table, lows, highs, strict=True):
        failed = sum((policy, start) not in given for start in matched.starts)
        episodes = {start for name, start in played if name == policy}.union(matched.starts)
        policies.append(
            PolicyMeans(
                policy,
                _estimate(own, metric),
                None if failed else _estimate(lowest, metric),
                [mean(lowest.tolist()), mean(highest.tolist())],
                failed,
                len(episodes),
                sum((policy, start) not in given for start in episodes),
                _combined(whole, policy, played),
            )
        )

    has_failures = any(policy.failed for policy in policies)
    least = _means(lows)
    series = _series(whole, real, least, _means(highs) if has_failures else None)
    figures = {name: _figure(series.get(name), whole.samples) for name in FIGURES}
    status = _status(whole, figures["mmrv"], float(np.ptp(real[:, 0])))
    resampled = series.get("mmrv", real[0])[1:]
    return ModelAgreement(
        model, status, figures, resampled, policies, _largest_disagreements(matched, given)
    )


def _table(matched: Matched, value: Callable[[tuple[str, str]], float]) -> Floats:
    """Return a row for each policy, and a column for each independent start."""
    units = matched.by_unit(matched.starts)
    rows = [[mean([value((one, s)) for s in unit]) for unit in units] for one in matched.policies]
    return np.array(rows, dtype=float)


def _means(table: Floats) -> Floats:
    """Return each row's mean in the first column, and its resamples in the others."""
    return np.column_stack([list(map(mean, table.tolist())), resampled_means(table)])


def _estimate(values: Floats, metric: MetricRecord) -> Estimate:
    return stratified_estimate([values.tolist()], low=metric.low, high=metric.high)


def _series(
    whole: AgreementResult, real: Floats, least: Floats, most: Floats | None
) -> dict[str, Floats]:
    """Return each figure for every resample. With failures, only worst cases are known."""
    if whole.obstacle:
        return {}
    upper = least if most is None else most
    ordered = (real, least, upper) if whole.metric.higher_is_better else (-real, -upper, -least)
    series = {"mmrv": ranking.mmrv(*ordered), "regret": ranking.regret(*ordered)}
    if most is None:
        series["pearson"] = ranking.pearson(real, least)
        series["spearman"] = ranking.spearman(real, least)
        series["bias"] = np.add.reduce((least - real) / len(real))
    return series


def _figure(series: Floats | None, samples: int) -> Figure:
    if series is None or not math.isfinite(value := float(series[0])):
        return Figure()
    if samples < LEAST_STARTS:
        return Figure(_rounded(value))
    # A resample that has no correlation widens the interval at both ends.
    low = percentile_interval(np.nan_to_num(series[1:], nan=-1))[0]
    high = percentile_interval(np.nan_to_num(series[1:], nan=1))[1]
    return Figure(_rounded(value), [_rounded(min(low, value)), _rounded(max(high, value))])


def _rounded(value: float) -> float:
    """Drop rounding errors, which would fail `mmrv <= 0.05` at exactly 0.05."""
    return float(f"{value:.12g}") + 0.0


def _status(whole: AgreementResult, mmrv: Figure, spread: float) -> str:
    if mmrv.interval is None or whole.noise_floor is None:
        return INCONCLUSIVE
    if mmrv.interval[1] <= SMALL_SHARE * spread:
        return AGREES
    return DISAGREES if mmrv.interval[0] > whole.noise_floor else INCONCLUSIVE


def _combined(
    whole: AgreementResult, policy: str, played: dict[tuple[str, str], float]
) -> Combined | str:
    """Use all of the policy's pairs, even on starts that another policy or model lacks."""
    real, paired, extra = list[float](), list[float](), list[float]()
    known = whole.matched.real
    for unit in whole.matched.by_unit([start for name, start in played if name == policy]):
        keys = [(policy, start) for start in unit]
        if both := [key for key in keys if key in known]:
            real.append(mean([known[key] for key in both]))
            paired.append(mean([played[key] for key in both]))
        else:
            extra.append(mean([played[key] for key in keys]))
    return combine(real, paired, extra, whole.metric)


def _largest_disagreements(
    matched: Matched, given: dict[tuple[str, str], float]
) -> list[Disagreement]:
    keys = ((policy, start) for start in matched.starts for policy in matched.policies)
    pairs = [Disagreement(*key, matched.real[key], given[key]) for key in keys if key in given]
    pairs.sort(key=lambda pair: -abs(pair.imagined - pair.real))
    return [pair for pair in pairs[:_MOST_DISAGREEMENTS] if pair.imagined != pair.real]
