"""`Replay`: all that one run gives, from one reading of the log."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from event_store import StoredRun
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.files import write_atomically
from worldforge_host.core.json_values import indented_json
from worldforge_host.core.workspace import Workspace
from worldforge_host.reports.manifests import FOLDERS, Summary


class Replay:
    """Each kind of run that has a report has a subclass, which is built from the stored run."""

    # What Python users get: it has a method `to_<format>` for each format, and `artifacts`.
    report: Any

    def __init__(self, summary: Summary) -> None:
        self.run, self.outcome, self.manifest = summary.run, summary.outcome, summary.manifest()

    def printed(self, report_format: str) -> str:
        """Return what the run's command prints."""
        if not hasattr(self.report, f"to_{report_format}"):
            raise WorldForgeError(
                f"the report of a {self.run.kind} run has no {report_format} form"
            )
        return str(getattr(self.report, f"to_{report_format}")())

    def json_forms(self) -> list[str]:
        """Return every JSON text that a user may have saved as this run's report."""
        return [self.printed("json"), self.report.to_json()]

    def remarks(self) -> Iterator[str]:
        """Yield what the run's command says on stderr, as not every format has a place for it."""
        return iter(())

    def failures(self) -> Iterator[str]:
        """Yield a line for each thing that went wrong, for a bug report."""
        return iter(())

    def needed_blobs(self, stored: StoredRun) -> Iterator[str]:
        """Yield the digests of the blobs that a bundle must hold, however large they are."""
        return iter(())

    def artifacts(self) -> dict[str, str]:
        """Return the text of each file that the manifest lists, by label."""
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
        """Write the files that this kind of run saves in its workspace by default."""
