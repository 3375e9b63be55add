"""What became of one provider's operation or scenario between two runs."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from worldforge_host.core.json_values import JSONDict

T = TypeVar("T")

REGRESSED = "regressed"
IMPROVED = "improved"
INCONCLUSIVE = "inconclusive"
UNCHANGED = "unchanged"

# The least factor by which timings of separate runs must differ to count.
DEFAULT_TOLERANCE = 2.0


class MetricDelta(NamedTuple):
    metric: str
    baseline: float | None
    candidate: float | None
    higher_is_better: bool
    status: str

    @property
    def delta(self) -> float | None:
        return difference(self.baseline, self.candidate)


class Finding(NamedTuple):
    """`about` names the provider and its subject. `interval` is that of the first, main delta."""

    about: JSONDict
    baseline_provider: str | None
    status: str
    reason: str
    deltas: Sequence[MetricDelta] = ()
    new_failures: Sequence[str] = ()
    removed_failures: Sequence[str] = ()
    interval: Sequence[float] | None = None

    @property
    def label(self) -> str:
        return " ".join(self.about.values())


def difference(baseline: float | None, candidate: float | None) -> float | None:
    return None if baseline is None or candidate is None else candidate - baseline


def overall(statuses: Iterable[str]) -> str:
    """One regression decides, however much else improved."""
    present = set(statuses)
    return next(
        (status for status in (REGRESSED, IMPROVED, INCONCLUSIVE) if status in present), UNCHANGED
    )


def delta_of(
    metric: str,
    baseline: float | None,
    candidate: float | None,
    *,
    higher_is_better: bool,
    supported: Iterable[str] = (REGRESSED, IMPROVED),
) -> MetricDelta:
    """Call a change by its direction if the evidence supports that, and else inconclusive."""
    if baseline == candidate:
        status = UNCHANGED
    elif baseline is None or candidate is None:
        status = INCONCLUSIVE
    else:
        status = IMPROVED if (candidate > baseline) == higher_is_better else REGRESSED
        status = status if status in supported else INCONCLUSIVE
    return MetricDelta(metric, baseline, candidate, higher_is_better, status)


def counterpart(provider: str, among: Sequence[T], provider_of: Callable[[T], str]) -> T | None:
    """Return what a provider is compared with: its namesake, or else the first."""
    same = (candidate for candidate in among if provider_of(candidate) == provider)
    return next(same, among[0] if among else None)
