"""What a benchmark finds for one provider and operation."""

import attrs

from worldforge_host.model.json_values import JSONDict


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
        return self.success_count / self.iterations if self.iterations else None

    @property
    def event_count(self) -> int:
        return sum(group["request_count"] for group in self.operation_metrics.get("events", ()))

    def to_dict(self) -> JSONDict:
        return attrs.asdict(self)
