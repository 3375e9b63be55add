"""Compares a candidate with a baseline, from interleaved blocks of calls within one run.

The two blocks of a pair ran back to back, so background load slowed both alike. Each pair gives one
ratio of medians, and a sign test judges those ratios.
"""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from event_store import StoredRun
from worldforge_host.benchmark.measurements import Floats, median_interval, percentile, series_of
from worldforge_host.benchmark.summary import FEWEST_PAIRS
from worldforge_host.benchmark.tallies import blocks_by_workload
from worldforge_host.compare.statistics import binomial_critical_value
from worldforge_host.log.events import PairedVerdict
from worldforge_host.log.headers import BenchmarkHeader
from worldforge_host.log.runs import header_of

SIGNIFICANCE = 0.05
LEAST_EFFECT = 1.05


def judge_pairs(run: StoredRun) -> Iterator[PairedVerdict]:
    header = header_of(run, BenchmarkHeader)
    assert header.pairing is not None
    baseline, candidate = header.provider_names
    blocks = blocks_by_workload(run)
    for operation in dict.fromkeys(operation for _, operation in blocks):
        # A resume splits the interrupted block in two, so split the series into pairs again.
        old, new = (
            np.array_split(series_of(blocks[name, operation]), header.pairing.pairs)
            for name in (baseline, candidate)
        )
        yield attrs.evolve(
            judge(old, new), provider=candidate, operation=operation, baseline=baseline
        )


def judge(baseline: Sequence[Floats], candidate: Sequence[Floats]) -> PairedVerdict:
    """Judge blocks of latencies, in which a failed call is NaN. The names are left blank."""
    medians = zip(map(_median, baseline), map(_median, candidate), strict=True)
    ratios = np.sort([new / old for old, new in medians if old and new])
    slower, faster = int((ratios > 1).sum()), int((ratios < 1).sum())
    ratio, interval = percentile(ratios, 0.5), median_interval(ratios)
    old_errors, new_errors = (
        int(np.isnan(np.concatenate(side)).sum()) for side in (baseline, candidate)
    )
    chance_alone = binomial_critical_value(slower + faster, SIGNIFICANCE)
    if new_errors > old_errors:
        status, reason = "regressed", f"{new_errors} calls failed, against {old_errors}"
    elif ratio is None or len(ratios) < FEWEST_PAIRS:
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
    return PairedVerdict(
        provider="",
        operation="",
        phase=status,
        baseline="",
        reason=reason,
        ratio=ratio,
        ratio_low=low,
        ratio_high=high,
        pairs=len(ratios),
        slower_pairs=slower,
        faster_pairs=faster,
    )


def _median(latencies: Floats) -> float | None:
    return percentile(np.sort(latencies[~np.isnan(latencies)]), 0.5)
