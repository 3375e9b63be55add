"""The order of a run's blocks."""

import random
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from worldforge_host.benchmark.plan import BenchmarkPlan, Pairing
from worldforge_host.benchmark.workloads import Workload


class Turn(NamedTuple):
    workload: Workload
    iterations: int
    warmup: int


def turns_of(plan: BenchmarkPlan, workloads: Sequence[Workload]) -> list[Turn]:
    turns = [Turn(workload, plan.iterations, plan.warmup) for workload in workloads]
    if plan.pairing:
        turns = list(_interleaved(plan, plan.pairing, workloads))
    return list(_remaining(turns, plan.resumption.made, plan.warmup)) if plan.resumption else turns


def _remaining(
    turns: Sequence[Turn], made: Mapping[tuple[str, str], int], warmup: int
) -> Iterator[Turn]:
    """Leave out the calls that were made. This process is cold, so it warms up again."""
    to_skip, warmed = dict(made), set()
    for workload, iterations, _ in turns:
        key = workload.provider.name, workload.request.operation
        skipped = min(iterations, to_skip[key])
        to_skip[key] -= skipped
        if skipped < iterations:
            yield Turn(workload, iterations - skipped, 0 if key in warmed else warmup)
            warmed.add(key)


def _interleaved(
    plan: BenchmarkPlan, pairing: Pairing, workloads: Sequence[Workload]
) -> Iterator[Turn]:
    chance = random.Random(pairing.seed)
    size, longer = divmod(plan.iterations, pairing.pairs)
    for operation in dict.fromkeys(each.request.operation for each in workloads):
        both = [each for each in workloads if each.request.operation == operation]
        # Going second can be an advantage, so each side gets it equally often.
        orders = [both[:: (-1) ** number] for number in range(pairing.pairs)]
        chance.shuffle(orders)
        for number, order in enumerate(orders):
            for workload in order:
                yield Turn(workload, size + (number < longer), 0 if number else plan.warmup)
