"""Continuing a benchmark that was cut short, or making it again, as a new run."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import attrs

from event_store import StoredRun
from worldforge_host.benchmark.files import (
    SourceFile,
    load_benchmark_budgets,
    load_benchmark_inputs,
    read_budget_file,
    read_inputs_file,
)
from worldforge_host.benchmark.plan import BenchmarkPlan, Resumption
from worldforge_host.benchmark.tallies import tallies_of
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.files import digest_file
from worldforge_host.core.json_files import parse_json
from worldforge_host.core.json_values import JSONDict
from worldforge_host.core.version import __version__
from worldforge_host.log.events import BenchmarkSkipped
from worldforge_host.log.headers import BenchmarkHeader, Citation
from worldforge_host.log.identity import placement_of
from worldforge_host.log.journal import describe_host
from worldforge_host.log.runs import attempts_of, citing, header_of
from worldforge_host.plugins.selection import Selection
from worldforge_host.providers.behaviour import check_behaviour
from worldforge_host.providers.recorded_setup import (
    require_same,
    require_unchanged,
    with_original_digests,
)
from worldforge_host.providers.session import Session

T = TypeVar("T")


def rest_of_benchmark(
    run: StoredRun, session: Session, providers: Sequence[Selection]
) -> BenchmarkPlan:
    old = header_of(run, BenchmarkHeader)
    made = dict.fromkeys(old.workload_keys, 0)
    made |= {workload: tally["calls"] for workload, tally in tallies_of(run).items()}

    def continued(planned: BenchmarkHeader) -> BenchmarkHeader:
        new = session.as_stored(attrs.evolve(planned, host=describe_host()))
        unconfirmed = require_unchanged(run, new, partial(check_behaviour, session))
        # Pooling timings from two machines or devices would describe neither.
        require_same("the machine", old.host or {}, new.host or {})
        # Throughput includes the host's own work for each call, which differs between versions.
        require_same("the host", {"version": old.worldforge_version}, {"version": __version__})
        for before, now in zip(old.providers, new.providers, strict=True):
            require_same(f"the provider {now.name!r}", placement_of(before), placement_of(now))
        require_same("the benchmark", _work(old), _work(new))
        described = list(map(with_original_digests, old.providers, planned.providers))
        return attrs.evolve(
            old,
            providers=described,
            input_suites=planned.input_suites,
            resumes=True,
            parent=citing(run),
            unconfirmed=unconfirmed,
        )

    for cited, read in ((old.input_file, read_inputs_file), (old.budget_file, read_budget_file)):
        if cited and Path(cited["path"]).is_file():
            now = read(cited["path"]).citation()["sha256"]
            require_same(cited["path"], {"digest": cited["sha256"]}, {"digest": now})
    return _plan_of(run, session, providers, Resumption(made, continued))


def repeated_benchmark(
    run: StoredRun,
    session: Session,
    providers: Sequence[Selection],
    on_planned: Callable[[BenchmarkHeader], None],
) -> BenchmarkPlan:
    """Plan all of a run's calls again. `on_planned` gets the header before the first of them."""
    old = header_of(run, BenchmarkHeader)

    def continued(planned: BenchmarkHeader) -> BenchmarkHeader:
        on_planned(planned)
        kept = ("named_operations", "requested_operations", "preset")
        return attrs.evolve(
            planned, rerun_of=run.run_id, **{key: getattr(old, key) for key in kept}
        )

    return _plan_of(
        run, session, providers, Resumption(dict.fromkeys(old.workload_keys, 0), continued)
    )


def answer_differences(old: StoredRun, new: StoredRun) -> Iterator[str | None]:
    """For each provider and operation of both runs, say whether it gave other answers."""
    before, now = _answers_by_workload(old), _answers_by_workload(new)
    for provider, operation in sorted(before.keys() & now.keys()):
        is_same = before[provider, operation] == now[provider, operation]
        yield None if is_same else f"{provider} gave other answers to {operation}"


def _answers_by_workload(run: StoredRun) -> dict[tuple[Any, Any], set[tuple[Any, Any]]]:
    answers = defaultdict(set)
    for attempt in attempts_of(run):
        for call in attempt.events("kind = 'provider.call'"):
            digests = call.digests()
            answers[call.provider, call.operation].add(
                (digests["request"], digests.get("response"))
            )
    return answers


def _plan_of(
    run: StoredRun, session: Session, providers: Sequence[Selection], resumption: Resumption
) -> BenchmarkPlan:
    old = header_of(run, BenchmarkHeader)
    return BenchmarkPlan(
        input_file=_file_as_used(run, "input_file", old.input_file, load_benchmark_inputs),
        budget_file=_file_as_used(run, "budget_file", old.budget_file, load_benchmark_budgets),
        providers=session.providers.select(providers),
        iterations=old.iterations,
        concurrency=old.concurrency,
        warmup=old.warmup,
        num_envs=old.num_envs,
        pairing=old.pairing,
        skips=list(BenchmarkSkipped.all_in(run)),
        resumption=resumption,
    )


def _work(header: BenchmarkHeader) -> JSONDict:
    return {
        "suite_version": header.suite_version,
        "input_digest": header.input_digest,
        "workloads": header.workloads,
    }


def _file_as_used(
    run: StoredRun, name: str, cited: Citation | None, load: Callable[[Any], T]
) -> SourceFile[T] | None:
    """Return a cited file as the run used it. If it is gone or has changed, use the log's copy."""
    if cited is None:
        return None
    file = Path(cited["path"])
    if file.is_file() and digest_file(file).endswith(cited["sha256"]):
        content = file.read_bytes()
    elif run.start.is_redacted(name):
        raise WorldForgeError(
            f"{cited['path']} is gone or has changed, and the log's copy of it is redacted"
        )
    else:
        content = run.document(run.start, name)
    return SourceFile(load(parse_json(content.decode())), cited["path"], content, cited["metadata"])
