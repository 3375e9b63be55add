"""The benchmark runner: one provider and operation after another, every call appended."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import attrs

from event_store import RunWriter
from worldforge_host.benchmark.blocks import BlockRunner
from worldforge_host.benchmark.plan import BenchmarkPlan
from worldforge_host.benchmark.workloads import (
    Workload,
    recorded_inputs,
    samples_of,
    unbatched,
    workloads_of,
)
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import digest_json
from worldforge_host.log.headers import BenchmarkHeader, Pairing
from worldforge_host.providers.benchmark_inputs import BenchmarkInputs
from worldforge_host.providers.operations import ACT_BATCH, OPERATIONS
from worldforge_host.providers.provider import Provider
from worldforge_host.providers.session import Session

# Timings are not those of 0.5's `benchmark:1`, which had a floor and included building the world.
SUITE_VERSION = "benchmark:2"
CLAIM_BOUNDARY = (
    "This benchmark measures calls to a provider's adapter, with these inputs on this machine. It "
    "says nothing of physical fidelity, media quality, safety, performance on a real robot or "
    "behaviour under production load."
)
METRIC_SEMANTICS = (
    "Latency is the wall time inside the provider's method, over successful calls; loading and "
    "warm-up calls are left out. Throughput is successes over the wall time of all counted calls, "
    "which includes the host's copying of their arguments, validating and logging. Retries are the "
    "provider's own retry events."
)


def run_benchmark_plan(
    session: Session, plan: BenchmarkPlan, conclude: Callable[[RunWriter], None]
) -> str:
    """Check the plan, run it, and return the run's id. `conclude` appends the verdicts."""
    if not plan.providers and not plan.skips:
        raise WorldForgeError("providers must not be empty")
    recorder, journal = session.recorder, session.journal
    providers = [session.providers.get(name) for name in plan.providers]
    plan = _as_batch(plan) if plan.num_envs else plan
    if plan.pairing:
        plan = _as_pair(plan, plan.pairing, providers)
    inputs = plan.input_file.value if plan.input_file else plan.inputs or BenchmarkInputs()
    workloads = [
        workload for provider in providers for workload in workloads_of(plan, provider, inputs)
    ]
    if plan.samples and not samples_of(workloads):
        raise WorldForgeError("none of the operations to time takes its inputs from --env")
    if plan.concurrency > 1 and (queued := [one for one in workloads if one.is_queued]):
        raise WorldForgeError(
            f"{queued[0].provider.name!r} keeps a queue of actions, so calls on several threads "
            "would pop one another's and time no inference. Leave out --concurrency"
        )
    files = {"input_file": plan.input_file, "budget_file": plan.budget_file}

    recorded = recorded_inputs(inputs, workloads)
    recorded |= {"num_envs": plan.num_envs} if plan.num_envs else {}
    if plan.pairing and "by_provider" in recorded:
        raise WorldForgeError(
            "the two providers suggest different inputs, so their times cannot be paired; "
            "give both the same with --input-file"
        )
    header = BenchmarkHeader(
        suite_version=SUITE_VERSION,
        claim_boundary=CLAIM_BOUNDARY,
        metric_semantics=METRIC_SEMANTICS,
        named_operations=plan.operations,
        requested_operations=plan.operations or _all_operations(workloads),
        input_suites=[samples.suite for samples in samples_of(workloads)],
        workloads=[list(workload.key) for workload in workloads],
        iterations=plan.iterations,
        concurrency=plan.concurrency,
        warmup=plan.warmup,
        num_envs=plan.num_envs,
        preset=plan.preset.to_dict() if plan.preset else None,
        pairing=plan.pairing,
        budgets=[budget.to_dict() for budget in plan.budget_file.value] if plan.budget_file else [],
        providers=[session.providers.describe(provider) for provider in providers],
        timeout_seconds=recorder.timeout,
        input_file=plan.input_file.citation() if plan.input_file else None,
        budget_file=plan.budget_file.citation() if plan.budget_file else None,
        # For a bundle that leaves large inputs out.
        input_digest=digest_json(journal.redactor.data(recorded)),
    )
    if plan.resumption:
        header = plan.resumption.continued(header)
    blobs = {"inputs": recorded, **{name: file.content for name, file in files.items() if file}}
    journal.check_names(plan.providers, "the provider")
    with (
        recorder.evaluating(plan.invocation, checks_layers=False),  # The check would be timed.
        journal.run(header, plan.invocation, blobs) as writer,
    ):
        for skip in plan.skips:
            skip.append_to(writer)
        turns = turns_of(plan, workloads)
        blocks = BlockRunner(recorder, writer, plan, sum(t.warmup + t.iterations for t in turns))
        for turn in turns:
            blocks.run(*turn)
        if workloads:
            conclude(writer)
    return writer.run_id


def _all_operations(workloads: Sequence[Workload]) -> list[str]:
    """Return the operations that have default inputs, and any other that a workload uses."""
    used = {workload.operation for workload in workloads}
    return [name for name, one in OPERATIONS.items() if name in used or not one.is_standalone]


def _as_batch(plan: BenchmarkPlan) -> BenchmarkPlan:
    if plan.operations not in ([], [ACT_BATCH.name]):
        raise WorldForgeError("--num-envs times act_batch, and no other operation")
    return attrs.evolve(plan, operations=[ACT_BATCH.name])


def _as_pair(plan: BenchmarkPlan, pairing: Pairing, providers: Sequence[Provider]) -> BenchmarkPlan:
    if len(providers) != 2:
        raise WorldForgeError(
            f"--paired takes two providers, a baseline and then a candidate, not {len(providers)}"
        )
    baseline, candidate = providers
    shared = [operation for operation in baseline.operations if operation in candidate.operations]
    wanted = [
        operation for operation in plan.operations if operation in shared or plan.preset is None
    ]
    if not shared or (plan.operations and not wanted):
        raise WorldForgeError(f"{baseline.name!r} and {candidate.name!r} share no operation")
    pairing = attrs.evolve(pairing, pairs=min(pairing.pairs, plan.iterations))
    if plan.iterations // pairing.pairs < plan.concurrency:
        raise WorldForgeError(
            f"{pairing.pairs} blocks on {plan.concurrency} threads take "
            f"{pairing.pairs * plan.concurrency} iterations at least, not {plan.iterations}"
        )
    return attrs.evolve(plan, operations=wanted or unbatched(shared), pairing=pairing)


class PlannedBlock(NamedTuple):
    workload: Workload
    iterations: int
    warmup: int


def turns_of(plan: BenchmarkPlan, workloads: Sequence[Workload]) -> list[PlannedBlock]:
    turns = [PlannedBlock(workload, plan.iterations, plan.warmup) for workload in workloads]
    if plan.pairing:
        turns = list(_interleaved(plan, plan.pairing, workloads))
    return list(_remaining(turns, plan.resumption.made, plan.warmup)) if plan.resumption else turns


def _remaining(
    turns: Sequence[PlannedBlock], made: Mapping[tuple[str, str], int], warmup: int
) -> Iterator[PlannedBlock]:
    """Drop the calls that were already made. The new process warms up again."""
    to_skip, warmed = dict(made), set()
    for workload, iterations, _ in turns:
        key = workload.key
        skipped = min(iterations, to_skip[key])
        to_skip[key] -= skipped
        if skipped < iterations:
            yield PlannedBlock(workload, iterations - skipped, 0 if key in warmed else warmup)
            warmed.add(key)


def _interleaved(
    plan: BenchmarkPlan, pairing: Pairing, workloads: Sequence[Workload]
) -> Iterator[PlannedBlock]:
    rng = random.Random(pairing.seed)
    size, longer = divmod(plan.iterations, pairing.pairs)
    for operation in dict.fromkeys(workload.operation for workload in workloads):
        both = [workload for workload in workloads if workload.operation == operation]
        # Going second can be an advantage, so each side gets it equally often.
        orders = [both[:: (-1) ** number] for number in range(pairing.pairs)]
        rng.shuffle(orders)
        for number, order in enumerate(orders):
            for workload in order:
                yield PlannedBlock(workload, size + (number < longer), 0 if number else plan.warmup)
