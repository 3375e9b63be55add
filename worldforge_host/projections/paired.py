"""A candidate against a baseline, from blocks of calls that took turns within one run.

The two blocks of a pair ran back to back, so whatever else the machine was doing slowed both
alike. Each pair gives one ratio of medians, and a sign test judges those ratios.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from event_store import StoredRun
from worldforge_host.model import kinds
from worldforge_host.model.json_values import JSONDict
from worldforge_host.projections.blocks import blocks_of
from worldforge_host.projections.intervals import rare_count
from worldforge_host.projections.latency import Floats, median_interval, percentile
from worldforge_host.projections.measurements import series_of

SIGNIFICANCE = 0.05
LEAST_EFFECT = 1.05


class PairedVerdict(NamedTuple):
    """`ratio` is the candidate's latency over the baseline's, so above 1 is slower."""

    provider: str
    operation: str
    baseline: str
    status: str
    reason: str
    ratio: float | None
    ratio_low: float | None
    ratio_high: float | None
    pairs: int
    slower_pairs: int
    faster_pairs: int


def paired_verdicts(run: StoredRun) -> list[PairedVerdict]:
    """Return the verdicts that a run has logged."""
    verdicts = []
    for event in run.events_of(kinds.PAIRED_VERDICT):
        labels = {"provider": event.provider, "operation": event.operation, "status": event.phase}
        values: JSONDict = event.data() | labels
        verdicts.append(PairedVerdict(*(values[name] for name in PairedVerdict._fields)))
    return verdicts


def judge_pairs(run: StoredRun) -> Iterator[PairedVerdict]:
    header = run.start.data()
    baseline, candidate = (provider["name"] for provider in header["providers"])
    series = defaultdict(list)
    for block in blocks_of(run):
        series[block.workload].append(series_of(block))
    for operation in dict.fromkeys(operation for _, operation in series):
        # A resumed run has the block that it stopped in as two, so they are cut anew.
        old, new = (
            np.array_split(np.concatenate(series[name, operation]), header["pairing"]["pairs"])
            for name in (baseline, candidate)
        )
        yield judge(old, new)._replace(provider=candidate, operation=operation, baseline=baseline)


def judge(baseline: Sequence[Floats], candidate: Sequence[Floats]) -> PairedVerdict:
    """Judge blocks of latencies, in which a failed call is NaN. The names are left blank."""
    medians = zip(map(_median, baseline), map(_median, candidate), strict=True)
    ratios = np.sort([new / old for old, new in medians if old and new])
    slower, faster = int((ratios > 1).sum()), int((ratios < 1).sum())
    ratio, interval = percentile(ratios, 0.5), median_interval(ratios)
    old_errors, new_errors = (
        int(np.isnan(np.concatenate(side)).sum()) for side in (baseline, candidate)
    )
    chance_alone = rare_count(slower + faster, SIGNIFICANCE)
    if new_errors > old_errors:
        status, reason = "regressed", f"{new_errors} calls failed, against {old_errors}"
    elif ratio is None or rare_count(len(ratios), SIGNIFICANCE) < 0:
        status, reason = "inconclusive", f"{len(ratios)} pairs are too few for a verdict"
    elif faster <= chance_alone and ratio >= LEAST_EFFECT:
        status, reason = "regressed", f"slower in {slower} of {len(ratios)} pairs"
    elif slower <= chance_alone and ratio <= 1 / LEAST_EFFECT:
        status, reason = "improved", f"faster in {faster} of {len(ratios)} pairs"
    elif interval and 1 / LEAST_EFFECT < interval[0] <= interval[1] < LEAST_EFFECT:
        status, reason = "unchanged", "the whole interval is within 5 %"
    else:
        status, reason = "inconclusive", "no change of 5 % is shown or ruled out; add iterations"
    low, high = interval or (None, None)
    return PairedVerdict("", "", "", status, reason, ratio, low, high, len(ratios), slower, faster)


def _median(latencies: Floats) -> float | None:
    return percentile(np.sort(latencies[~np.isnan(latencies)]), 0.5)
