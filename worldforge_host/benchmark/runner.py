"""The benchmark runner: one provider and operation after another, every call appended."""

from collections.abc import Callable, Sequence

import attrs

from event_store import RunWriter
from worldforge_host.benchmark.blocks import BlockRunner
from worldforge_host.benchmark.plan import BenchmarkPlan, Pairing
from worldforge_host.benchmark.schedule import turns_of
from worldforge_host.benchmark.workloads import Workload, recorded_inputs, workloads_of
from worldforge_host.model import kinds
from worldforge_host.model.benchmark_inputs import BenchmarkInputs
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.json_values import JSONDict, digest_json
from worldforge_host.model.profiles import OPERATIONS
from worldforge_host.providers.instances import Provider
from worldforge_host.worlds.forge import WorldForge, machinery_of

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
    forge: WorldForge, plan: BenchmarkPlan, conclude: Callable[[RunWriter], None]
) -> str:
    """Check the plan, run it, and return the run's id. `conclude` appends the verdicts."""
    if not plan.providers and not plan.skips:
        raise WorldForgeError("providers must not be empty")
    roster, recorder = machinery_of(forge)
    providers = [roster.get(name) for name in plan.providers]
    if plan.pairing:
        plan = _as_pair(plan, plan.pairing, providers)
    inputs = plan.input_file.value if plan.input_file else plan.inputs or BenchmarkInputs()
    workloads = [each for provider in providers for each in workloads_of(plan, provider, inputs)]
    files = {"input_file": plan.input_file, "budget_file": plan.budget_file}
    header = {
        **_settings(plan, workloads),
        "providers": [roster.describe(provider) for provider in providers],
        "timeout_seconds": recorder.timeout,
        **{name: file.citation() for name, file in files.items() if file},
    }
    recorded = recorded_inputs(inputs, workloads)
    if hidden_paths := recorder.journal.redactor.hidden_paths_digest(recorded):
        recorded["hidden_paths"] = hidden_paths
    if plan.pairing and "by_provider" in recorded:
        raise WorldForgeError(
            "the two providers suggest different inputs, so their times cannot be paired; "
            "give both the same with --input-file"
        )
    # For a bundle that leaves large inputs out.
    header["input_digest"] = digest_json(recorder.journal.redactor.value(recorded))
    if plan.resumption:
        header = plan.resumption.continued(header)
    blobs = {"inputs": recorded, **{name: file.content for name, file in files.items() if file}}
    recorder.journal.check_names(plan.providers, "the provider")
    with recorder.journal.run("benchmark", plan.invocation, header, blobs) as writer:
        for skip in plan.skips:
            payload = {"reason": skip.reason}
            writer.append(kinds.BENCHMARK_SKIPPED, payload, provider=skip.provider, phase=skip.code)
        turns = turns_of(plan, workloads)
        blocks = BlockRunner(recorder, writer, plan, sum(t.warmup + t.iterations for t in turns))
        for turn in turns:
            blocks.run(*turn)
        if workloads:
            conclude(writer)
    return writer.run_id


def _as_pair(plan: BenchmarkPlan, pairing: Pairing, providers: Sequence[Provider]) -> BenchmarkPlan:
    if len(providers) != 2:
        raise WorldForgeError(
            f"--paired takes two providers, a baseline and then a candidate, not {len(providers)}"
        )
    baseline, candidate = providers
    shared = [each for each in baseline.operations if each in candidate.operations]
    wanted = [each for each in plan.operations if each in shared or plan.preset is None]
    if not shared or (plan.operations and not wanted):
        raise WorldForgeError(f"{baseline.name!r} and {candidate.name!r} share no operation")
    pairing = pairing._replace(pairs=min(pairing.pairs, plan.iterations))
    if plan.iterations // pairing.pairs < plan.concurrency:
        raise WorldForgeError(
            f"{pairing.pairs} blocks on {plan.concurrency} threads take "
            f"{pairing.pairs * plan.concurrency} iterations at least, not {plan.iterations}"
        )
    return attrs.evolve(plan, operations=wanted or shared, pairing=pairing)


def _settings(plan: BenchmarkPlan, workloads: Sequence[Workload]) -> JSONDict:
    return {
        "suite_version": SUITE_VERSION,
        "claim_boundary": CLAIM_BOUNDARY,
        "metric_semantics": METRIC_SEMANTICS,
        "named_operations": plan.operations,
        "requested_operations": plan.operations or list(OPERATIONS),
        "workloads": [[each.provider.name, each.request.operation] for each in workloads],
        "iterations": plan.iterations,
        "concurrency": plan.concurrency,
        "warmup": plan.warmup,
        "preset": plan.preset and plan.preset.to_dict(),
        **({"pairing": plan.pairing._asdict()} if plan.pairing else {}),
        "budgets": [each.to_dict() for each in plan.budget_file.value] if plan.budget_file else [],
    }
