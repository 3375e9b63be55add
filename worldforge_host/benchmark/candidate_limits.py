"""Proposes limits from baseline results, and says how they differ from the current budget."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from worldforge_host.benchmark.budgets import (
    ON_TIMINGS,
    THRESHOLDS,
    BenchmarkBudget,
    BenchmarkResult,
    budgets_for,
    metric_of,
)
from worldforge_host.core.json_values import JSONDict

# Timings spread on a log scale, with a long tail that a few runs do not reveal.
_DEVIATIONS = 4
_DECIMALS = 4


class LimitChange(NamedTuple):
    """A change to the threshold named `metric`. `observed_baseline` is the worst baseline."""

    provider: str
    operation: str
    metric: str
    old_threshold: float | None
    candidate_threshold: float | None = None
    observed_baseline: float | None = None
    loosened: bool = True


def limit_changes(
    pools: Sequence[Sequence[BenchmarkResult]], current: Sequence[BenchmarkBudget], headroom: float
) -> Iterator[LimitChange]:
    """Yield the limits of each pool, and then the current limits that match no pool.

    A pool holds the baselines' results for one provider and operation.
    """
    for pool in pools:
        yield from _changes(pool, current, headroom)
    for budget in current:
        if not any(budget.matches(pool[0]) for pool in pools):
            for name, limit in budget.limits().items():
                yield LimitChange(budget.provider or "*", budget.operation or "*", name, limit)


def candidate_budgets(changes: Sequence[LimitChange]) -> list[JSONDict]:
    """Return the entries of a budget file with the proposed limits."""
    entries: dict[tuple[str, str], JSONDict] = {}
    for change in changes:
        if change.candidate_threshold is not None:
            selectors = {"provider": change.provider, "operation": change.operation}
            entry = entries.setdefault((change.provider, change.operation), selectors)
            entry[change.metric] = change.candidate_threshold
    return list(entries.values())


def _changes(
    pool: Sequence[BenchmarkResult], current: Sequence[BenchmarkBudget], headroom: float
) -> Iterator[LimitChange]:
    most_failed = max(pool, key=lambda result: result.error_count)
    applying = list(budgets_for(most_failed, current).values())
    applying.sort(key=lambda budget: budget.provider is None or budget.operation is None)
    for name in THRESHOLDS:
        limits = [limit for budget in applying if (limit := getattr(budget, name)) is not None]
        if name == "max_p99_latency_ms" and not limits:  # 0.5 cannot read a budget with it.
            continue
        # Times `sign`, a larger value is a worse result and a looser limit.
        sign = -1 if name.startswith("min_") else 1
        values = [getattr(result, metric_of(name)) for result in pool]
        observed = sorted((value for value in values if value is not None), reverse=sign > 0)
        worst = observed[0] if observed else None
        candidate = _limit(name, observed, sign, headroom) if observed else None
        # Every matching budget entry applies, so exceeding any of them is a loosening.
        loosened = any(candidate is None or sign * candidate > sign * old for old in limits)
        old = limits[0] if limits else None
        yield LimitChange(
            pool[0].provider, pool[0].operation, name, old, candidate, worst, loosened
        )


def _limit(name: str, worst_first: Sequence[float], sign: int, headroom: float) -> float | None:
    worst = limit = worst_first[0]
    if name in ON_TIMINGS:
        if sign < 0 and not worst:
            return None
        logs = [sign * math.log(value) for value in worst_first if value]
        if len(logs) > 1:
            likely = statistics.fmean(logs) + _DEVIATIONS * statistics.stdev(logs)
            limit = math.exp(sign * max(*logs, likely))
        limit *= (1 + headroom) ** sign
    rounded = round(limit, _DECIMALS)
    # Rounding must not make a baseline fail its own budget.
    is_inside = sign * rounded < sign * worst
    return round(rounded + sign * 10**-_DECIMALS, _DECIMALS) if is_inside else rounded
