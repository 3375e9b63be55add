"""Candidate budgets from baseline runs, and how they differ from the current budget."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import attrs

from worldforge_host.benchmark.budgets import (
    THRESHOLDS,
    BenchmarkBudget,
    BenchmarkResult,
    budgets_for,
    metric_of,
)
from worldforge_host.benchmark.comparison import ComparedBenchmark
from worldforge_host.compare.compared import check_comparable
from worldforge_host.compare.episodes import grouped
from worldforge_host.core.errors import WorldForgeError

ENOUGH_RUNS = 5
# Timings spread on a log scale, with a long tail that a few runs do not reveal.
_DEVIATIONS = 4
_COUNTS = ("min_success_rate", "max_error_count", "max_retry_count")
_DECIMALS = 4


class Observation(NamedTuple):
    baseline: ComparedBenchmark
    result: BenchmarkResult


class LimitChange(NamedTuple):
    """A change to the threshold named `metric`. `observed_baseline` is the worst baseline."""

    provider: str
    operation: str
    metric: str
    old_threshold: float | None
    candidate_threshold: float | None
    observed_baseline: float | None
    loosened: bool


@attrs.frozen(slots=False)
class Calibration:
    observations: Sequence[Observation]
    current: Sequence[BenchmarkBudget]
    headroom: float

    def __attrs_post_init__(self) -> None:
        for baseline, result in self.observations:
            if not result.success_count:
                raise WorldForgeError(
                    f"{baseline.path} is not a valid baseline: every {result.operation} call to "
                    f"{result.provider} failed"
                )
        for pool in self.pools.values():
            baselines = [observation.baseline for observation in pool]
            check_comparable(baselines, allowed=("operation", "capability", "budget content"))

    @cached_property
    def pools(self) -> dict[tuple[str, str], list[Observation]]:
        pools = grouped(self.observations, lambda one: (one.result.provider, one.result.operation))
        return dict(sorted(pools.items()))

    @cached_property
    def changes(self) -> list[LimitChange]:
        results = [observation.result for observation in self.observations]
        unmatched = [budget for budget in self.current if not any(map(budget.matches, results))]
        dropped = [
            LimitChange(
                budget.provider or "*", budget.operation or "*", name, old, None, None, True
            )
            for budget in unmatched
            for name in THRESHOLDS
            if (old := getattr(budget, name)) is not None
        ]
        return [change for pool in self.pools.values() for change in self._changes(pool)] + dropped

    @property
    def budgets(self) -> list[dict[str, object]]:
        limits: dict[tuple[str, str], dict[str, object]] = defaultdict(dict)
        for c in self.changes:
            if c.candidate_threshold is not None:
                entry = {"provider": c.provider, "operation": c.operation}
                limits[c.provider, c.operation] |= entry | {c.metric: c.candidate_threshold}
        return list(limits.values())

    @property
    def warnings(self) -> list[str]:
        found = []
        for (provider, operation), pool in self.pools.items():
            label = f"{provider} {operation}"
            if len(pool) < ENOUGH_RUNS:
                found.append(
                    f"{label}: too few baselines to show their spread ({len(pool)}, and "
                    f"{ENOUGH_RUNS} are advised), so an unchanged provider may fail this budget"
                )
            if len(set(map(_setup, pool))) > 1:
                found.append(f"{label}: the baselines differ in options, version or model")
            if failed := sum(observation.result.error_count for observation in pool):
                found.append(
                    f"{label}: {failed} baseline calls failed, and the budget allows for it"
                )
        results = [observation.result for observation in self.observations]
        found += [
            f"the current entry {budget.selector_label()} covers more than was measured, and the "
            "candidate has no limits for the rest"
            for budget in self.current
            if None in (budget.provider, budget.operation) and any(map(budget.matches, results))
        ]
        if len({repr(observation.baseline.header.host) for observation in self.observations}) > 1:
            found.append("the baselines were not all measured on one kind of machine")
        return found

    def _changes(self, pool: Sequence[Observation]) -> Iterator[LimitChange]:
        first = pool[0].result
        most_failed = max((one.result for one in pool), key=lambda result: result.error_count)
        applying = list(budgets_for(most_failed, self.current).values())
        applying.sort(key=lambda budget: budget.provider is None or budget.operation is None)
        for name in THRESHOLDS:
            limits = [limit for budget in applying if (limit := getattr(budget, name)) is not None]
            if name == "max_p99_latency_ms" and not limits:  # 0.5 cannot read a budget with it.
                continue
            values = [getattr(observation.result, metric_of(name)) for observation in pool]
            observed = sorted(value for value in values if value is not None)
            is_floor = name.startswith("min_")
            worst = observed[0 if is_floor else -1] if observed else None
            candidate = self._limit(name, observed) if worst is not None else None
            # Every matching budget entry applies, so exceeding any of them is a loosening.
            loosened = any(
                candidate is None or (candidate < old if is_floor else candidate > old)
                for old in limits
            )
            old = limits[0] if limits else None
            yield LimitChange(
                first.provider, first.operation, name, old, candidate, worst, loosened
            )

    def _limit(self, name: str, observed: Sequence[float]) -> float | None:
        direction = -1 if name.startswith("min_") else 1
        worst = limit = observed[0 if direction < 0 else -1]
        if name not in _COUNTS:
            if direction < 0 and not worst:
                return None
            logs = [direction * math.log(value) for value in observed if value]
            if len(logs) > 1:
                likely = statistics.fmean(logs) + _DEVIATIONS * statistics.stdev(logs)
                limit = math.exp(direction * max(*logs, likely))
            limit *= (1 + self.headroom) ** direction
        rounded = round(limit, _DECIMALS)
        # Rounding must not make a baseline fail its own budget.
        is_inside = direction * rounded < direction * worst
        return round(rounded + direction * 10**-_DECIMALS, _DECIMALS) if is_inside else rounded


def _setup(observation: Observation) -> str:
    providers = observation.baseline.header.providers
    provider = next(
        provider for provider in providers if provider.name == observation.result.provider
    )
    return repr([provider.options, provider.version, provider.model, provider.runtime])
