"""The statistics of a set of latencies."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worldforge_host.projections.intervals import rare_count

Floats = NDArray[np.float64]

# A percentile needs one sample beyond it, and no narrower interval than the whole range of six
# samples reaches 95 %.
_SAMPLES_NEEDED = {"p50_interval": 6, "p95_latency_ms": 20, "p99_latency_ms": 100}
_PERCENTILES = {"p50_latency_ms": 0.5, "p95_latency_ms": 0.95, "p99_latency_ms": 0.99}


def latency_figures(latencies: Floats) -> dict[str, Any]:
    """Return the latency fields of a `BenchmarkResult`."""
    ordered, count = np.sort(latencies), len(latencies)
    # fsum is exact, so a replay has the same digits whatever numpy's build or the processor.
    mean = math.fsum(ordered) / count if count else None
    spread = None
    if mean is not None and count > 1:
        spread = math.sqrt(math.fsum(np.square(ordered - mean)) / (count - 1))
    low, high = median_interval(ordered) or (None, None)
    return {
        "average_latency_ms": mean,
        "min_latency_ms": percentile(ordered, 0),
        "max_latency_ms": percentile(ordered, 1),
        **{name: percentile(ordered, share) for name, share in _PERCENTILES.items()},
        "stddev_latency_ms": spread,
        "p50_interval_low_ms": low,
        "p50_interval_high_ms": high,
        "too_few_samples": unsupported_figures(count),
    }


def unsupported_figures(count: int) -> list[str]:
    return [name for name, needed in _SAMPLES_NEEDED.items() if count < needed]


def percentile(ordered: Floats, share: float) -> float | None:
    if not len(ordered):
        return None
    position = share * (len(ordered) - 1)
    below, above = float(ordered[math.floor(position)]), float(ordered[math.ceil(position)])
    return below + (above - below) * (position % 1)


def median_interval(ordered: Floats) -> tuple[float, float] | None:
    """Return the two order statistics that hold the median with at least 95 % confidence."""
    rank = rare_count(len(ordered), 0.025)
    return None if rank < 0 else (float(ordered[rank]), float(ordered[-1 - rank]))
