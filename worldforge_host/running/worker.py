"""The worker's side: builds the suite and providers once, runs episodes and returns events."""

import multiprocessing
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.core.version import __version__
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.identity import (
    file_changes,
    first_change,
    provider_identity,
    suite_identity,
    version_changes,
    versions,
)
from worldforge_host.log.origins import Observed, ProviderRecord, SuiteRecord
from worldforge_host.log.perturbations import Perturbation
from worldforge_host.plugins.selection import Selection
from worldforge_host.portable.generators import preserving_rng_state
from worldforge_host.portable.process import line_buffer_stdout
from worldforge_host.portable.time_limits import TimeLimits
from worldforge_host.portable.torch_modules import EvalMode
from worldforge_host.providers.behaviour import Behaviour, Sample, check_behaviour
from worldforge_host.providers.late_inputs import LateInputs
from worldforge_host.providers.provider import Provider
from worldforge_host.providers.registry import unavailable
from worldforge_host.providers.session import Session
from worldforge_host.running.episodes import EpisodeRunner, EpisodeStart, Wave
from worldforge_host.running.runner import describe_suite
from worldforge_host.running.shipping import Destination, Shipment
from worldforge_host.suites.suite import load_definition

# Each of a worker's threads has its own providers, as runtimes tie their state to a thread.
_local = threading.local()
# One thread runs at a time, because the global generators and working directory are shared.
_process_lock = threading.Lock()


class Job(NamedTuple):
    """What a worker needs to build its setup. `key` separates jobs on long-lived workers."""

    key: str
    directory: str
    suite: Selection
    providers: Sequence[Selection]
    limits: TimeLimits
    is_parallel: bool


class Assignment(NamedTuple):
    """The run that episodes belong to. A worker refuses it unless its software is `expected`."""

    destination: Destination
    start: EpisodeStart
    expected: JSONDict


class _Setup:
    """The suite and providers of one job, as this worker built them."""

    def __init__(self, job: Job) -> None:
        with suppress(OSError):  # Relative paths then work wherever the folder is shared.
            os.chdir(job.directory)
        line_buffer_stdout()
        # Reset the start method, so that a provider's own processes do not inherit "spawn".
        multiprocessing.set_start_method(None, force=True)
        self.key = job.key
        self.session = session = Session(timeout=job.limits.call, load_timeout=job.limits.load)
        self.suite = load_definition(session.catalog, job.suite)
        # The providers are the worker's own, so nothing is given back.
        session.recorder.eval_mode = EvalMode(keeps_values=False, checks_layers=True)
        registry = session.providers
        self.providers = registry.ready_for_episodes(registry.select(job.providers))
        for record in self.providers if job.is_parallel else ():
            with unavailable(record.name):
                _refuse_shared_state(registry.get(record.name))
        self.described_suite = describe_suite(self.suite, session.journal)
        self.software = software_of(self.described_suite, self.providers)
        self.late_inputs = LateInputs(is_worker=True)
        self.runner: EpisodeRunner | None = None

    def changed_input(self, header: EvaluationHeader) -> str | None:
        """Describe an input of the run that differs on this worker, or return `None`."""
        names = ["the suite", *(f"the provider {name!r}" for name in header.built_names)]
        here = [self.described_suite, *self.providers]
        outputs = Observed(outputs=self.late_inputs.found.outputs)
        for name, theirs, ours in zip(names, header.origins, here, strict=True):
            # A resumed run has the first attempt's digests, and its plugins may open files later.
            old, new = theirs.with_inputs(outputs).digests, ours.digests
            old = {key: old[key] for key in old if key in new or not header.resumes}
            for change in (
                *file_changes(old, new),
                *version_changes(theirs, versions(ours.imports)),
            ):
                return f"for {name}, {change}"
        return None


def _refuse_shared_state(provider: Provider) -> None:
    if provider.shares_state:
        raise WorldForgeError(
            f"the server of {provider.name!r} may keep one state for all connections, so workers "
            "would mix their episodes. Leave out --workers or, if its policy remembers nothing "
            f"between calls, add --option {provider.name}.stateless=true"
        )


def software_of(suite: SuiteRecord, providers: Sequence[ProviderRecord]) -> JSONDict:
    """Return what must be equal on every worker, as a flat dict. Options are sent, not checked."""
    identities = {provider.name: provider_identity(provider) for provider in providers}
    return {
        "host version": __version__,
        **{
            f"{name} {key}": value
            for name, identity in {"suite": suite_identity(suite), **identities}.items()
            for key, value in identity.items()
            if key != "options"
        },
    }


def describe_providers(job: Job) -> list[ProviderRecord]:
    with _process_lock:
        return _setup_for(job).providers


def check_provider(job: Job, sample: Sample) -> Behaviour:
    with _process_lock:
        return check_behaviour(_setup_for(job).session, sample)


def rehearse(job: Job, start: EpisodeStart, perturbations: Sequence[Perturbation]) -> None:
    with _process_lock, preserving_rng_state():
        setup = _setup_for(job)
        EpisodeRunner(setup.session, setup.suite, start).rehearse(perturbations)


def run_wave(job: Job, assignment: Assignment, wave: Wave) -> Shipment:
    with _process_lock:
        setup, start = _setup_for(job), assignment.start
        _require_same(first_change(assignment.expected, setup.software))
        shipment, redactor = Shipment(assignment.destination), setup.session.journal.redactor
        packing = shipment.packing(redactor, keeps_arrays=start.header.keeps_arrays)
        with packing as events, preserving_rng_state():
            setup.runner = setup.runner or EpisodeRunner(
                setup.session, setup.suite, start, None, setup.late_inputs
            )
            shipment.outcomes = setup.runner.run(events, wave)
            # Only a wave shows which of the named files are outputs.
            _require_same(setup.changed_input(start.header))
        found = setup.late_inputs.found
        shipment.late_inputs = {
            file["path"]: file["digest"] for file in found.files + found.modules
        }
        shipment.late_inputs |= versions(found.imports)
        return shipment


def _require_same(change: str | None) -> None:
    if change:
        raise WorldForgeError(f"a worker differs from the rest of the run: {change}")


def _setup_for(job: Job) -> _Setup:
    setup: _Setup | None = getattr(_local, "setup", None)
    if setup is None or setup.key != job.key:
        setup = _local.setup = _Setup(job)
    return setup
