"""Rebuilding a run's report from the log. This is also how a run gets its first report."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from event_store import LogReader, StoredRun
from worldforge_host.api.evaluation_report import EvaluationReport
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.files import write_atomically
from worldforge_host.model.json_values import JSONDict, indented_json
from worldforge_host.model.workspace import Workspace
from worldforge_host.projections.evaluation import Evaluation, project_evaluation
from worldforge_host.projections.manifests import FOLDERS, project_manifest
from worldforge_host.projections.runs import RunInfo, checked_run, run_directory_of

Location = str | os.PathLike[str]


class Replay(NamedTuple):
    """All that one run gives, from one reading of the log."""

    run: RunInfo
    projection: Evaluation
    manifest: JSONDict

    @property
    def report(self) -> EvaluationReport:
        return EvaluationReport(self.projection)

    def write_directory(self, directory: Path) -> None:
        """Write the run directory. The manifest comes last, so that one with it is whole."""
        for folder in FOLDERS:
            (directory / folder).mkdir(parents=True, exist_ok=True)
        paths = self.manifest["artifact_paths"]
        files = {paths[key]: text for key, text in self.report.artifacts().items()}
        files["results/summary.json"] = indented_json(self.manifest["result_summary"])
        files["run_manifest.json"] = indented_json(self.manifest)
        for path, text in files.items():
            write_atomically(directory / path, f"{text}\n")


def locate_run(run: Location, workspace: Location | None) -> tuple[Workspace, str]:
    """Return a run's workspace and name. A path into `<workspace>/runs/<run-id>` gives both."""
    name = os.fspath(run)
    is_path = Path(name).name != name
    directory = run_directory_of(Path(name).resolve()) if is_path else None
    if directory is None:
        return Workspace.locate(workspace), name
    return Workspace.locate(
        directory.parent.parent if workspace is None else workspace
    ), directory.name


@contextmanager
def opened_run(run: Location, workspace: Location | None) -> Iterator[StoredRun]:
    """Yield a run whose chain has been checked."""
    place, name = locate_run(run, workspace)
    with LogReader(place.log) as log:
        yield checked_run(log, name)


def replay_run(run: Location, workspace: Location | None) -> Replay:
    with opened_run(run, workspace) as stored:
        info = RunInfo.of(stored)
        if info.kind != "evaluation":
            raise WorldForgeError(f"run {info.run_id} has no report: its kind is {info.kind!r}")
        return Replay(info, project_evaluation(stored), project_manifest(stored))


def replay(run: Location = "latest", *, workspace: Location | None = None) -> EvaluationReport:
    """Rebuild a run's report from the log alone. `run` is an id, a prefix, `latest` or a path.

    Raises `LogError` if there is no such run, and `BrokenChainError` if it was tampered with.
    """
    return replay_run(run, workspace).report
