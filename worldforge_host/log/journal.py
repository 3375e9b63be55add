"""Starting and ending runs, and finding the run that a call belongs to."""

import os
import platform
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from event_store import EventBuffer, LogError, Redactor, RunWriter, claimed
from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.version import __version__
from worldforge_host.core.workspace import Workspace
from worldforge_host.log.converter import to_stored
from worldforge_host.log.events import PHASES
from worldforge_host.log.failures import describe_safely
from worldforge_host.log.git import git_state
from worldforge_host.log.headers import (
    AdhocHeader,
    BenchmarkHeader,
    EvaluationHeader,
    Host,
    RunHeader,
)
from worldforge_host.log.labels import Labels
from worldforge_host.log.local import LOCAL, local_part
from worldforge_host.log.observers import Observers, ProviderEvent
from worldforge_host.log.perturbations import Perturbation
from worldforge_host.log.views import VIEWS
from worldforge_host.portable.libraries import imported_versions

_VOCABULARY = (*PHASES, "provider", "suite", "outcome", "mock")
# Payload keys that hold data, from which only unmistakable secrets are removed.
_DATA_FIELDS = ("metrics", "positions", "first", "largest", "action_space")
# Lists of names. `["api_key", "checkpoint"]` would otherwise look like a header and its secret.
_NAME_LISTS = ("redacted_options", "required_env_vars", "imports", "packages", "outputs")

# The active scopes, innermost first.
_entered: ContextVar[tuple["Scope", ...]] = ContextVar("entered_scopes", default=())


@attrs.define(eq=False, on_setattr=attrs.setters.NO_OP)
class Scope:
    """The run that calls are recorded in, and the labels that those calls get."""

    writer: EventBuffer
    scenario: str | None = None
    episode: int | None = None
    is_adhoc: bool = False
    is_warmup: bool = False
    last_provider_error: BaseException | None = None
    # An error that ends the episode even if the evaluator catches it.
    fault: Exception | None = None
    # The (provider, input mapping) pairs that this scope has already logged.
    mappings: set[object] = attrs.Factory(set)
    # The position in `writer` of the latest call.
    last_call: int | None = None
    # For a call of a batch, the episode of each row.
    episodes: list[int] | None = None
    # In a wave: the provider that only the episode loop may call, and this episode's generators.
    batched_provider: str | None = None
    random_state: Any = None
    # The generators of the world model that stands in for the environment, while it draws.
    simulator_state: Any = None
    # What the episode loop must apply, and whether it has. A rehearsal ends before any step.
    perturbation: Perturbation | None = None
    is_perturbed: bool = False
    is_rehearsal: bool = False


class Invocation(NamedTuple):
    """How a run was started: its command line, its labels and its progress callbacks.

    `on_progress` gets a label, the steps done and the steps planned.
    """

    command: Sequence[str] = ()
    on_start: Callable[[str], None] = lambda run_id: None
    on_progress: Callable[[str, int, int], None] | None = None
    labels: Labels = Labels()


class Journal:
    """Writes the runs of one workspace."""

    def __init__(
        self,
        workspace: Workspace,
        operations: Iterable[str],
        observers: Callable[[], Iterable[tuple[str, Callable[[ProviderEvent], object]]]] = tuple,
    ) -> None:
        """Redaction keeps the names in `operations`. `observers` is called once for each run."""
        self.workspace = workspace
        self.redactor = Redactor.for_this_host(
            (*operations, *_VOCABULARY), _DATA_FIELDS, _NAME_LISTS
        )
        self._log = workspace.log.absolute()
        self._observers = observers
        self._open_scopes: list[Scope] = []
        self._adhoc: RunWriter | None = None
        self._finish_adhoc: Callable[[], object] = lambda: None
        self._lock = threading.RLock()

    @contextmanager
    def run(
        self, header: RunHeader, invocation: Invocation, inputs: Mapping[str, object] | None = None
    ) -> Iterator[RunWriter]:
        """Start a run with `inputs` as its blobs, and finish it however the block ends."""
        writer = self._start(header, invocation, inputs or {})
        try:
            with claimed(self._log, writer.run_id):
                invocation.on_start(writer.run_id)
                yield writer
                writer.finish("completed")
        except BaseException as error:
            phase = "interrupted" if isinstance(error, KeyboardInterrupt) else "aborted"
            with suppress(LogError):
                writer.finish(phase, {"message": describe_safely(error, self.redactor)})
            raise

    @contextmanager
    def entered(self, scope: Scope) -> Iterator[None]:
        """Send the calls made in this block to `scope`."""
        token = _entered.set((scope, *_entered.get()))
        self._open_scopes.append(scope)
        try:
            yield
        finally:
            self._open_scopes.remove(scope)
            _entered.reset(token)

    def check_names(self, names: Sequence[str], what: str) -> None:
        """Raise if any names are duplicates, before or after redaction."""
        checks.unique(list(names), what)
        checks.unique([self.redactor.text(name) for name in names], f"once redacted, {what}")

    def current_scope(self) -> Scope:
        for scope in _entered.get():
            if scope in self._open_scopes and scope.writer.belongs_to_this_process:
                return scope
        open_scopes = list(self._open_scopes)
        # A thread that an evaluator starts inherits no context, but belongs to its scenario.
        if len(open_scopes) == 1 and open_scopes[0].writer.belongs_to_this_process:
            return open_scopes[0]
        return self._adhoc_scope()

    def close(self) -> None:
        """Finish the ad hoc run, which holds calls outside other runs. A later call reopens one."""
        with self._lock:
            self._adhoc = None
            self._finish_adhoc()

    def _adhoc_scope(self) -> Scope:
        with self._lock:
            if self._adhoc is None or not self._adhoc.is_usable:
                self._adhoc = self._start(AdhocHeader(), Invocation(), {})
                self._finish_adhoc = weakref.finalize(self, _finish_if_usable, self._adhoc)
            return Scope(self._adhoc, is_adhoc=True)

    def _start(
        self, header: RunHeader, invocation: Invocation, inputs: Mapping[str, object]
    ) -> RunWriter:
        if any(labels := invocation.labels):
            given = [labels.name, dict(labels.tags)]
            if self.redactor.value(given) != given:
                raise WorldForgeError("a run's name and tags must hold no secret and no host path")
            header = attrs.evolve(header, name=labels.name, tags=dict(labels.tags))
        observers = list(self._observers())
        writer = RunWriter(
            self._log,
            self.redactor,
            Observers(observers) if observers else None,
            views=VIEWS,
            keeps_arrays=header.keeps_arrays,
            compresses_aside=isinstance(header, EvaluationHeader),  # A benchmark needs every core.
        )
        # A merged run took place where its shards did.
        host = header.host if header.merged_from else describe_host()
        command = list(invocation.command)
        header = attrs.evolve(header, worldforge_version=__version__, command=command, host=host)
        try:
            if isinstance(header, EvaluationHeader | BenchmarkHeader) and not header.merged_from:
                git, diff = git_state()
                header = attrs.evolve(header, git=git, packages=imported_versions())
                diff = diff and self.redactor.keeping_paths().text(diff)
                inputs = {**inputs, LOCAL: local_part(header, self._log, diff)}
            writer.start(header.kind, to_stored(header), writer.put_inputs(inputs))
        except BaseException:
            writer.close()
            raise
        return writer


def _finish_if_usable(writer: RunWriter) -> None:
    if writer.is_usable:
        with suppress(LogError):
            writer.finish("completed")


def describe_host() -> Host:
    return {
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        # platform.platform() would start a subprocess to ask for the processor.
        "platform": f"{platform.system()}-{platform.release()}-{platform.machine()}",
        "processor": _processor(),
        "cores": os.cpu_count(),
    }


def _processor() -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open(encoding="utf-8") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
