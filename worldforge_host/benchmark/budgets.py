"""Results, budgets, and the checking of the one against the other."""

from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, Any

import attrs

from worldforge_host.core import checks
from worldforge_host.core.checks import checked, optional
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import BudgetVerdict
from worldforge_host.providers.operations import OPERATIONS

# Budget files and reports of WorldForge 0.5 may name these.
_OPERATIONS_OF_0_5 = ("generate", "transfer", "reason")
# In checking order. Each is `min_` or `max_`, then the name of the result's figure.
THRESHOLDS = (
    "min_success_rate",
    "max_error_count",
    "max_retry_count",
    "max_average_latency_ms",
    "max_p95_latency_ms",
    "max_p99_latency_ms",
    "min_throughput_per_second",
)
MATCHING_RESULTS = "matching_results"
_ON_ERRORS, ON_TIMINGS = THRESHOLDS[:2], THRESHOLDS[3:]

_limit = optional(checks.non_negative)


def _operation(value: Any, name: str) -> str:
    if checks.text(value, name) not in (*OPERATIONS, *_OPERATIONS_OF_0_5):
        checks.refuse(name, f"one of {', '.join(OPERATIONS)}", value)
    return checks.text(value, name)


@attrs.frozen
class BenchmarkResult:
    """Latencies are those of the successful calls, and `None` without any.

    `too_few_samples` names the figures that so few calls cannot support.
    """

    provider: str
    operation: str
    iterations: int
    concurrency: int
    success_count: int
    error_count: int
    retry_count: int
    total_time_ms: float
    average_latency_ms: float | None
    min_latency_ms: float | None
    max_latency_ms: float | None
    p50_latency_ms: float | None
    p95_latency_ms: float | None
    throughput_per_second: float
    operation_metrics: JSONDict = attrs.Factory(dict)
    errors: list[str] = attrs.Factory(list)
    p99_latency_ms: float | None = attrs.field(default=None, kw_only=True)
    stddev_latency_ms: float | None = attrs.field(default=None, kw_only=True)
    first_call_latency_ms: float | None = attrs.field(default=None, kw_only=True)
    p50_interval_low_ms: float | None = attrs.field(default=None, kw_only=True)
    p50_interval_high_ms: float | None = attrs.field(default=None, kw_only=True)
    too_few_samples: list[str] = attrs.field(factory=list, kw_only=True)

    @property
    def success_rate(self) -> float | None:
        """The share of counted calls that succeeded, or `None` if there were none."""
        return self.success_count / self.iterations if self.iterations else None

    @property
    def event_count(self) -> int:
        """The number of counted calls, plus the events that the provider emitted during them."""
        return sum(group["request_count"] for group in self.operation_metrics.get("events", ()))

    def to_dict(self) -> JSONDict:
        """Return the result as the JSON report lists it."""
        return attrs.asdict(self)


@attrs.frozen(field_transformer=checked)
class BenchmarkBudget:
    """Limits for each result that the selectors match. A selector left at `None` matches all."""

    provider: Annotated[str | None, optional(checks.text)] = None
    operation: Annotated[str | None, optional(_operation)] = None
    min_success_rate: Annotated[float | None, optional(checks.fraction)] = None
    max_error_count: Annotated[int | None, optional(checks.count)] = None
    max_retry_count: Annotated[int | None, optional(checks.count)] = None
    max_average_latency_ms: Annotated[float | None, _limit] = None
    max_p95_latency_ms: Annotated[float | None, _limit] = None
    min_throughput_per_second: Annotated[float | None, _limit] = None
    max_p99_latency_ms: Annotated[float | None, _limit] = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not self.limits():
            raise WorldForgeError(f"a budget needs at least one of {', '.join(THRESHOLDS)}")

    def limits(self) -> dict[str, float]:
        """Return the limits that are set, by name."""
        return {name: limit for name in THRESHOLDS if (limit := getattr(self, name)) is not None}

    def to_dict(self) -> JSONDict:
        """Return the entry as a budget file holds it."""
        values = attrs.asdict(self)
        if self.max_p99_latency_ms is None:  # Without it, WorldForge 0.5 can read the budget too.
            del values["max_p99_latency_ms"]
        return values

    def matches(self, result: BenchmarkResult) -> bool:
        """Tell whether these limits apply to a result."""
        is_provider = self.provider in (None, result.provider)
        return is_provider and self.operation in (None, result.operation)

    def selector_label(self) -> str:
        """Return `provider/operation`, with `*` for a selector that matches all."""
        return f"{self.provider or '*'}/{self.operation or '*'}"


@attrs.frozen
class BenchmarkGateViolation:
    """A limit that a result missed. `observed` is `None` if no call gave that figure."""

    provider: str
    operation: str
    metric: str
    observed: float | int | None
    threshold: float | int
    condition: str
    budget_selector: str


def metric_of(threshold: str) -> str:
    return threshold.partition("_")[2]


def budgets_for(
    result: BenchmarkResult, budgets: Sequence[BenchmarkBudget]
) -> dict[int, BenchmarkBudget]:
    """Return the entries that match a result, by their index.

    Timings leave out failed calls. So a limit on them forbids errors, unless an entry allows some.
    """
    found = {index: budget for index, budget in enumerate(budgets) if budget.matches(result)}

    def limiting(names: Sequence[str]) -> list[int]:
        return [n for n in found if found[n].limits().keys() & names]

    if result.error_count and not limiting(_ON_ERRORS):
        found |= {n: attrs.evolve(found[n], max_error_count=0) for n in limiting(ON_TIMINGS)}
    return found


def check_budgets(
    budgets: Sequence[BenchmarkBudget],
    results: Sequence[BenchmarkResult],
    skipped: Collection[str] = (),
) -> Iterator[BudgetVerdict]:
    """Yield every check, by entry, then result, then threshold. `skipped` names providers."""
    applying = [(result, budgets_for(result, budgets)) for result in results]
    for index, budget in enumerate(budgets):
        matching = [(result, entries[index]) for result, entries in applying if index in entries]
        for result, entry in matching:
            yield from _check_result(index, entry, result)
        if not matching and budget.provider not in skipped:
            yield BudgetVerdict(
                budget=index,
                phase="failed",
                provider=budget.provider or "*",
                operation=budget.operation or "*",
                metric=MATCHING_RESULTS,
                observed=0,
                threshold=1,
                condition=">= 1 matching result",
                budget_selector=budget.selector_label(),
            )


def _check_result(
    index: int, budget: BenchmarkBudget, result: BenchmarkResult
) -> Iterator[BudgetVerdict]:
    for name, limit in budget.limits().items():
        observed, is_floor = getattr(result, metric_of(name)), name.startswith("min_")
        is_met = observed is not None and (observed >= limit if is_floor else observed <= limit)
        shown = limit if isinstance(limit, int) else f"{limit:.4f}"
        yield BudgetVerdict(
            budget=index,
            phase="passed" if is_met else "failed",
            provider=result.provider,
            operation=result.operation,
            metric=metric_of(name),
            observed=observed,
            threshold=limit,
            condition=f"{'>=' if is_floor else '<='} {shown}",
            too_few_samples=observed is not None and metric_of(name) in result.too_few_samples,
            budget_selector=budget.selector_label(),
        )
