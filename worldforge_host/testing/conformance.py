"""Running every check on every operation of a provider."""

from collections.abc import Iterator
from tempfile import TemporaryDirectory

import attrs

from worldforge_host.benchmark.plan import BenchmarkPlan
from worldforge_host.benchmark.workloads import Workload, workloads_of
from worldforge_host.log.events import ConformanceResult
from worldforge_host.log.headers import CheckHeader
from worldforge_host.log.journal import Invocation, Scope
from worldforge_host.log.origins import ProviderRecord
from worldforge_host.portable.generators import preserving_rng_state, seed_generators
from worldforge_host.providers.benchmark_inputs import BenchmarkInputs, SampleSource
from worldforge_host.providers.operations import ACT, ACT_BATCH
from worldforge_host.providers.provider import Provider
from worldforge_host.providers.session import Session
from worldforge_host.testing.probes import (
    BATCH_CHECKS,
    CHECKS,
    ROWS,
    FailedError,
    Probe,
    SkippedError,
)

_REMOTE = "the provider is not marked is_local=True, so it is only called with --live (live=True)"


@attrs.frozen
class CheckResult:
    """The result of one check. `status` is passed, failed or skipped. A failure has a `fix`."""

    check: str
    operation: str
    status: str
    detail: str = ""
    fix: str = ""


def check_provider(
    provider: object, *, inputs: BenchmarkInputs | None = None, live: bool = False
) -> list[CheckResult]:
    """Check a provider, given as an object or a registered name. Its calls go to a temporary log.

    `inputs` are for a provider that offers no `benchmark_inputs()` and cannot take the host's.
    """
    with TemporaryDirectory(prefix="worldforge-") as folder:
        session = Session(folder)
        return run_checks(
            session, session.providers.resolve(provider), Invocation(), inputs, live=live
        )


def assert_conforms(
    provider: object, *, inputs: BenchmarkInputs | None = None, live: bool = False
) -> None:
    """Raise `AssertionError` with each failure and its fix, or if nothing was checked."""
    __tracebackhide__ = True
    results = check_provider(provider, inputs=inputs, live=live)
    if failures := [result for result in results if result.status == "failed"]:
        lines = (f"{f.check} ({f.operation}): {f.detail}. {f.fix}" for f in failures)
        raise AssertionError("\n".join(lines))
    if all(result.status == "skipped" for result in results):
        raise AssertionError(f"nothing was checked: {_REMOTE}")


def run_checks(
    session: Session,
    provider: Provider,
    invocation: Invocation,
    inputs: BenchmarkInputs | None,
    *,
    live: bool,
    samples: SampleSource | None = None,
) -> list[CheckResult]:
    if not provider.operations:
        fix = "Pass capabilities=ProviderCapabilities(...) with those that it implements."
        return [CheckResult("capabilities", "", "failed", "it declares no capability", fix)]
    if not (live or provider.spec.is_local):
        return [
            CheckResult(name, op, "skipped", _REMOTE)
            for op in provider.operations
            for name in CHECKS
        ]
    workloads = _workloads(provider, inputs or BenchmarkInputs(), samples)
    header, recorder = CheckHeader(providers=[ProviderRecord(name=provider.name)]), session.recorder
    with (
        preserving_rng_state(),
        recorder.evaluating(invocation),
        session.journal.run(header, invocation) as writer,
    ):
        seed_generators(0)
        probes = [
            Probe(recorder, Scope(writer), provider, workload.requests[0]) for workload in workloads
        ]
        results = [result for probe in probes for result in _results(probe)]
        for result in results:
            ConformanceResult(
                provider=provider.name,
                operation=result.operation,
                phase=result.status,
                check=result.check,
                detail=result.detail,
            ).append_to(writer)
    return results


def _workloads(
    provider: Provider, inputs: BenchmarkInputs, samples: SampleSource | None
) -> list[Workload]:
    """Return a benchmark's workloads, but with several rows for `act_batch`, also beside `act`."""
    plan = BenchmarkPlan(providers=[provider.name], samples=samples)
    found = {one.operation: one for one in workloads_of(plan, provider, inputs)}
    if ACT_BATCH.name in provider.operations and found.keys() & {ACT.name, ACT_BATCH.name}:
        batches = attrs.evolve(plan, operations=[ACT_BATCH.name], num_envs=ROWS)
        (found[ACT_BATCH.name],) = workloads_of(batches, provider, inputs)
    return list(found.values())


def _results(probe: Probe) -> Iterator[CheckResult]:
    is_callable = True
    for name, (check, fix) in (BATCH_CHECKS if probe.operation is ACT_BATCH else CHECKS).items():
        try:
            if not is_callable:
                raise SkippedError("it needs a call that works")
            check(probe)
            yield CheckResult(name, probe.operation.name, "passed")
        except SkippedError as reason:
            yield CheckResult(name, probe.operation.name, "skipped", str(reason))
        except FailedError as fault:
            yield CheckResult(name, probe.operation.name, "failed", probe.redacted(str(fault)), fix)
            is_callable = name not in ("capabilities", "results")
