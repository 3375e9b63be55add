"""The order of a run's blocks."""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from worldforge_host.benchmark.plan import BenchmarkPlan, Pairing
from worldforge_host.benchmark.workloads import Workload


class Turn(NamedTuple):
    workload: Workload
    iterations: int
    warmup: int


def turns_of(plan: BenchmarkPlan, workloads: Sequence[Workload]) -> Iterator[Turn]:
    if plan.pairing is None:
        return (Turn(workload, plan.iterations, plan.warmup) for workload in workloads)
    return _interleaved(plan, plan.pairing, workloads)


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
