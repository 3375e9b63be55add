"""How one provider's result for an operation or scenario changed between two runs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from worldforge_host.compare.verdicts import Judgement
from worldforge_host.core.json_values import JSONDict
from worldforge_host.reports.outcome import (
    IMPROVED,
    INCONCLUSIVE,
    REGRESSED,
    UNCHANGED,
)

# The least factor by which timings of separate runs must differ to count.
DEFAULT_TOLERANCE = 2.0


class Criteria(NamedTuple):
    """What the user asked of a comparison. `pairs` names counterparts in the baseline."""

    metric: str | None = None
    margin: float | None = None
    varied: Sequence[str] = ()
    pairs: Mapping[str, str] = {}
    unpaired: bool = False


class MetricDelta(NamedTuple):
    metric: str
    baseline: float | None
    candidate: float | None
    higher_is_better: bool
    status: str

    @property
    def delta(self) -> float | None:
        return difference(self.baseline, self.candidate)


class ResultFinding(NamedTuple):
    """`about` names the provider and its subject. `interval` is that of the first, main delta."""

    about: JSONDict
    baseline_provider: str | None
    status: str
    reason: str
    deltas: Sequence[MetricDelta] = ()
    new_failures: Sequence[str] = ()
    removed_failures: Sequence[str] = ()
    interval: Sequence[float] | None = None
    # The judgement behind it, for an evaluation.
    judged: Judgement | None = None
    # Whether it lacks the evidence that a gate needs.
    is_undecided: bool = False

    @property
    def label(self) -> str:
        return " ".join(filter(None, self.about.values()))

    @property
    def is_open(self) -> bool:
        """Whether the finding or its main delta is inconclusive, and no regression is shown."""
        statuses = [self.status, *(delta.status for delta in self.deltas[:1])]
        return INCONCLUSIVE in statuses and self.status != REGRESSED


def difference(baseline: float | None, candidate: float | None) -> float | None:
    return None if baseline is None or candidate is None else candidate - baseline


def overall(statuses: Iterable[str]) -> str:
    """Combine statuses into one. A single regression outweighs any number of improvements."""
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


def counterparts(
    old: Sequence[str], new: Sequence[str], given: Mapping[str, str]
) -> dict[str, str | None]:
    """Name what each new provider is compared with, or `None` where that could be several.

    That is the one given, or its namesake, or else the only old one that nothing else claims.
    """
    named = {name: given.get(name, name) for name in new}
    unclaimed = [name for name in old if name not in named.values()] or old
    only = unclaimed[0] if len(unclaimed) == 1 else None
    return {name: other if other in old else only for name, other in named.items()}
