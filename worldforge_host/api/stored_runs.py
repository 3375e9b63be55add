"""Opening a stored run by whatever names it, and what replaying one gives."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from event_store import LogReader, StoredRun
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.files import write_atomically
from worldforge_host.model.json_values import indented_json
from worldforge_host.model.workspace import Workspace
from worldforge_host.projections.manifests import FOLDERS, project_manifest
from worldforge_host.projections.runs import RunInfo, checked_run, run_directory_of

Location = str | os.PathLike[str]


class Replay:
    """All that one run gives, from one reading of the log. Each kind of run has a subclass."""

    report: Any
    # The projection that the report renders.
    subject: Any

    def __init__(self, stored: StoredRun) -> None:
        self.run = RunInfo.of(stored)
        self.manifest = project_manifest(stored)

    def printed(self, report_format: str) -> str:
        """Return what the run's command prints."""
        if not hasattr(self.report, f"to_{report_format}"):
            raise WorldForgeError(
                f"the report of a {self.run.kind} run has no {report_format} form"
            )
        return str(getattr(self.report, f"to_{report_format}")())

    def artifacts(self) -> dict[str, str]:
        return dict(self.report.artifacts())

    def files(self) -> dict[str, str]:
        """Return the run directory. The manifest comes last, so that one with it is whole."""
        paths = self.manifest["artifact_paths"]
        files = {paths[key]: text for key, text in self.artifacts().items()}
        files["results/summary.json"] = indented_json(self.manifest["result_summary"])
        files["run_manifest.json"] = indented_json(self.manifest)
        return {path: f"{text}\n" for path, text in files.items()}

    def write_directory(self, directory: Path) -> None:
        for folder in FOLDERS:
            (directory / folder).mkdir(parents=True, exist_ok=True)
        for path, text in self.files().items():
            write_atomically(directory / path, text)

    def keep_in(self, workspace: Workspace) -> None:
        """Write what this kind of run leaves in its workspace unasked."""


def locate_run(run: Location, workspace: Location | None) -> tuple[Workspace, str]:
    """Return a run's workspace and name. A path into `<workspace>/runs/<run-id>` gives both."""
    name = os.fspath(run)
    is_path = Path(name).name != name
    directory = run_directory_of(Path(name).resolve()) if is_path else None
    if directory is None:
        return Workspace.locate(workspace), name
    root = directory.parent.parent if workspace is None else workspace
    return Workspace.locate(root), directory.name


@contextmanager
def opened_run(
    run: Location, workspace: Location | None, kind: str | None = None
) -> Iterator[StoredRun]:
    """Yield a run whose chain has been checked. With a `kind`, `latest` is the latest of those."""
    place, name = locate_run(run, workspace)
    with LogReader(place.log) as log:
        yield checked_run(log, name, kind)
