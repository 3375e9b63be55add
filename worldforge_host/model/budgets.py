"""Budgets, and the checking of results against them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Self

import attrs

from worldforge_host.model import checks
from worldforge_host.model.checks import checked, optional
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.json_values import JSONDict
from worldforge_host.model.measurements import BenchmarkResult
from worldforge_host.model.profiles import OPERATIONS, RETIRED_OPERATIONS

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

_limit = optional(checks.non_negative)


def _operation(value: Any, name: str) -> str:
    if checks.text(value, name) not in (*OPERATIONS, *RETIRED_OPERATIONS):
        checks.refuse(name, f"one of {', '.join(OPERATIONS)}", value)
    return checks.text(value, name)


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
        if all(getattr(self, name) is None for name in THRESHOLDS):
            raise WorldForgeError(f"a budget needs at least one of {', '.join(THRESHOLDS)}")

    @classmethod
    def from_dict(cls, payload: Mapping[str, Any]) -> Self:
        # The files' converter is the one place that knows how people write these.
        from worldforge_host.model.converter import structure

        return structure(payload, cls)

    def to_dict(self) -> JSONDict:
        values = attrs.asdict(self)
        if self.max_p99_latency_ms is None:  # Without it, WorldForge 0.5 can read the budget too.
            del values["max_p99_latency_ms"]
        return values

    def matches(self, result: BenchmarkResult) -> bool:
        is_provider = self.provider in (None, result.provider)
        return is_provider and self.operation in (None, result.operation)

    def selector_label(self) -> str:
        return f"{self.provider or '*'}/{self.operation or '*'}"


@attrs.frozen
class BenchmarkGateViolation:
    provider: str
    operation: str
    metric: str
    observed: float | int | None
    threshold: float | int
    condition: str
    budget_selector: str

    def to_dict(self) -> JSONDict:
        return attrs.asdict(self)


class BudgetCheck(NamedTuple):
    """One threshold held against one result. `budget` is the entry's position in its list."""

    budget: int | None
    passed: bool
    provider: str
    operation: str
    metric: str
    observed: float | int | None
    threshold: float | int
    condition: str
    budget_selector: str
    too_few_samples: bool = False

    def as_violation(self) -> BenchmarkGateViolation:
        return BenchmarkGateViolation(*self[2:9])


# Part of a run proves nothing about the rest, so an incomplete run passes no gate.
INCOMPLETE_RUN = BudgetCheck(None, False, "*", "*", "complete_runs", 0, 1, "a complete run", "*/*")


def metric_of(threshold: str) -> str:
    return threshold.partition("_")[2]


def check_budgets(
    budgets: Sequence[BenchmarkBudget],
    results: Sequence[BenchmarkResult],
    skipped: Collection[str] = (),
) -> Iterator[BudgetCheck]:
    """Yield every check, by entry, then result, then threshold. `skipped` names providers."""
    for index, budget in enumerate(budgets):
        matching = [result for result in results if budget.matches(result)]
        for result in matching:
            yield from _check_result(index, budget, result)
        if not matching and budget.provider not in skipped:
            yield BudgetCheck(
                budget=index,
                passed=False,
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
) -> Iterator[BudgetCheck]:
    for name in THRESHOLDS:
        if (limit := getattr(budget, name)) is None:
            continue
        observed, is_floor = getattr(result, metric_of(name)), name.startswith("min_")
        spelt = limit if isinstance(limit, int) else f"{limit:.4f}"
        yield BudgetCheck(
            budget=index,
            passed=observed is not None and (observed >= limit if is_floor else observed <= limit),
            provider=result.provider,
            operation=result.operation,
            metric=metric_of(name),
            observed=observed,
            threshold=limit,
            condition=f"{'>=' if is_floor else '<='} {spelt}",
            too_few_samples=observed is not None and metric_of(name) in result.too_few_samples,
            budget_selector=budget.selector_label(),
        )
