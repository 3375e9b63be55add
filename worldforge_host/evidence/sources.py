"""Finds a run by its id, name, run directory, report or bundle.

A run that is in no log is loaded into a temporary log. All runs are then read from events by the
same code, and the workspace is never written.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from event_store import (
    DamagedLogError,
    LogReader,
    StoredRun,
    UnknownRunError,
    UnreadableLogError,
    log_exists,
    removed_runs,
)
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.workspace import BUNDLE_MANIFEST, Workspace
from worldforge_host.log.headers import (
    GATES,
    AdhocHeader,
    ImportHeader,
    RunHeader,
    SignatureHeader,
)
from worldforge_host.log.runs import (
    LATEST,
    Location,
    check_kind,
    check_starts,
    checked_run,
    citers_of,
    header_of,
    locate_run,
    runs_named,
    signatures_of,
)

if TYPE_CHECKING:
    from worldforge_host.evidence.saved_runs import SavedRun


class FoundRun(NamedTuple):
    """A run with a verified chain. `workspace` is `None` if its log is temporary."""

    run: StoredRun
    log: LogReader
    workspace: Workspace | None
    saved: "SavedRun | None" = None

    def ancestors(self) -> Iterator[StoredRun]:
        """Yield the runs that this one cites, and so on, as far as its log has them."""
        waiting, seen = [self.run], {self.run.run_id}
        while waiting:
            for cited in header_of(waiting.pop(), RunHeader).citations:
                if cited.run_id not in seen and self.log.has_run(cited.run_id):
                    seen.add(cited.run_id)
                    waiting.append(checked_run(self.log, cited.run_id))
                    yield waiting[-1]

    def judgements(self) -> Iterator[StoredRun]:
        """Yield the gates that judged this run, so that none is left behind."""
        citers = (citer for citer, _ in citers_of(self.run))
        return (checked_run(self.log, one.run_id) for one in citers if one.start.operation in GATES)

    def signatures(self) -> Iterator[StoredRun]:
        """Yield the signatures of this run and of those that come with it."""
        for run in (self.run, *self.ancestors(), *self.judgements()):
            yield from (checked_run(self.log, signing.run_id) for signing in signatures_of(run))


class RunSources(ExitStack):
    """Finds runs. As a context manager, it keeps their logs open until it exits."""

    def __init__(self, workspace: Location | None) -> None:
        super().__init__()
        self.workspace = Workspace.locate(workspace)
        self._given = workspace
        self._logs: dict[Path, LogReader] = {}
        self._shared_scratch: list[Workspace] = []
        self._times_transcribed: Counter[str] = Counter()

    def find(self, name: Location, kind: str | None = None) -> FoundRun:
        """Find exactly one run. `kind` restricts `latest`, and rejects a run of another kind."""
        found = self.find_all(name, kind)
        if len(found) != 1:
            raise WorldForgeError(
                f"{name} holds {len(found)} runs; name one of its run directories"
            )
        check_kind(found[0].run, kind)
        return found[0]

    def find_all(self, name: Location, kind: str | None = None) -> list[FoundRun]:
        """Like `find`, where a bundle or a folder of run directories stands for all its runs."""
        path = Path(name)
        # A run is often named like the folder of its checkpoints.
        if name and name != LATEST and path.exists() and not self._named(str(name)):
            return self._at(path)
        place, run_name = locate_run(name, self._given)
        if path.suffix == ".json" and run_name == str(name) and not self._named(run_name):
            raise WorldForgeError(f"there is no file {name}")
        try:
            log = self.log_of(place)
            return [FoundRun(checked_run(log, run_name, kind), log, place)]
        except (UnknownRunError, UnreadableLogError):
            if not run_name or not place.run_directory(run_name).is_dir():
                raise
        return self._at(place.run_directory(run_name))

    def find_each(self, name: str, kind: str) -> list[FoundRun]:
        """Like `find_all`, where a name stands for all runs of that kind which have it."""
        named = [self.find(run_id) for run_id in self._named(name)]
        if named:
            check_starts(self.log_of(self.workspace))
        of_kind = [source for source in named if source.run.start.operation == kind]
        found = of_kind or named or self.find_all(name, kind)
        for source in found:
            check_kind(source.run, kind)
        return found

    def _named(self, name: str) -> list[str]:
        if Path(name).name != name or not log_exists(self.workspace.log):
            return []
        return runs_named(self.log_of(self.workspace), name)

    def everything(self) -> list[FoundRun]:
        """Return the workspace's runs: those in its log, and any that 0.5 left in `runs/`."""
        names = {folder.name for folder in self.workspace.run_directories()}
        if log_exists(self.workspace.log):
            left_out = (AdhocHeader.kind, ImportHeader.kind, SignatureHeader.kind)
            runs = self.log_of(self.workspace).runs()
            names |= {run.run_id for run in runs if run.start.operation not in left_out}
        return [self.find(name) for name in sorted(names)]

    def find_every(self, path: Path) -> list[FoundRun]:
        """Like `find_all`, where a workspace or a backup stands for all the runs in its log."""
        file = Workspace(path).log if path.is_dir() else path
        if not file.is_file() or not _is_sqlite(file):
            return self.find_all(path)
        log = self._opened(file)
        runs = [run for run in log.runs() if run.start.operation != ImportHeader.kind]
        if removed := removed_runs(log):  # No check of the copies could show that.
            raise DamagedLogError(
                f"the event log {file} is damaged: run {min(removed)} was removed without a record"
            )
        unlogged = [one for one in Workspace(path).run_directories() if not log.has_run(one.name)]
        found = [FoundRun(checked_run(log, run.run_id), log, None) for run in runs]
        return found + list(map(self._saved, unlogged))

    def release(self) -> None:
        for log in self._logs.values():
            log.release()

    def scratch(self) -> Workspace:
        return Workspace(Path(self.enter_context(TemporaryDirectory(prefix="worldforge-"))))

    def _at(self, path: Path) -> list[FoundRun]:
        here = path.resolve()
        for folder in (here, *here.parents[:4]):
            if (folder / BUNDLE_MANIFEST).exists() and (folder / "events").is_dir():
                match here.relative_to(folder).parts:
                    case ("runs", run_id, *_):
                        return self._in_bundle(folder, run_id)
                return self._in_bundle(folder, None)
        if path.is_dir() and not (path / "run_manifest.json").exists():
            folders = Workspace(here.parent if here.name == "runs" else path).run_directories()
            if not folders:
                raise WorldForgeError(f"{path} is not a run directory or bundle, and contains none")
            return [self._saved(folder) for folder in folders]
        return [self._saved(path)]

    def _in_bundle(self, folder: Path, run_id: str | None) -> list[FoundRun]:
        from worldforge_host.evidence.bundle_reading import load_bundle

        _, index, log = load_bundle(folder, self)
        wanted = [run_id] if run_id else [run.run_id for run in index.runs if not run.is_parent]
        found = [FoundRun(checked_run(log, name), log, None) for name in wanted]
        # Signatures come along with what they sign, and do not make a bundle one of several runs.
        return [item for item in found if item.run.start.operation != SignatureHeader.kind] or found

    def _saved(self, path: Path) -> FoundRun:
        # Imported here, so that finding a run by its id does not pay for them.
        from worldforge_host.evidence.report_checks import check_against_import, check_against_log
        from worldforge_host.evidence.saved_runs import read_saved_run

        saved = read_saved_run(path)
        for place in self.workspaces_around(saved):
            log = self.log_of(place)
            if saved.logged_as and log.has_run(saved.logged_as):
                run = checked_run(log, saved.logged_as)
                check_against_log(saved, run)
                return FoundRun(run, log, place, saved)
            if log.has_run(run_id := str(saved.manifest.get("run_id"))):
                run = checked_run(log, run_id)
                check_against_import(saved, run)
                return FoundRun(run, log, place, saved)
        from worldforge_host.evidence.transcripts import transcribe

        scratch, run_id = transcribe(saved, self._scratch_without)
        log = self.log_of(scratch)
        log.release()  # Its snapshot may be older than this run.
        return FoundRun(log.run(run_id), log, None, saved)

    def _scratch_without(self, run_id: str) -> Workspace:
        """Return a temporary workspace without this id. They are shared to limit open files."""
        place = self._times_transcribed[run_id]
        self._times_transcribed[run_id] += 1
        if place == len(self._shared_scratch):
            self._shared_scratch.append(self.scratch())
        return self._shared_scratch[place]

    def workspaces_around(self, saved: "SavedRun") -> list[Workspace]:
        """Return the workspaces that may hold a file's run: the current one and the file's own."""
        around = [Workspace(folder) for folder in saved.file.resolve().parents[1:4]]
        places = (self.workspace, *around)
        return [place for place in places if place.log in self._logs or log_exists(place.log)]

    def log_of(self, workspace: Workspace) -> LogReader:
        return self._opened(workspace.log)

    def _opened(self, file: Path) -> LogReader:
        if file not in self._logs:
            self._logs[file] = self.enter_context(LogReader(file))
        return self._logs[file]


def _is_sqlite(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(15) == b"SQLite format 3"
