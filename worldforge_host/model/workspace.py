"""Where a workspace is, and what lies where inside it."""

import os
from pathlib import Path
from typing import NamedTuple, Self

from worldforge_host.model.errors import WorldForgeError

WORKSPACE_VARIABLE = "WORLDFORGE_WORKSPACE"


class Workspace(NamedTuple):
    root: Path

    @classmethod
    def locate(cls, given: str | os.PathLike[str] | None = None) -> Self:
        """Use the given folder, else `$WORLDFORGE_WORKSPACE`, else `.worldforge`."""
        if given == "":
            raise WorldForgeError("the workspace is named by an empty text; give a folder")
        root = given or os.environ.get(WORKSPACE_VARIABLE, "").strip() or ".worldforge"
        return cls(Path(root).expanduser())

    @property
    def log(self) -> Path:
        return self.root / "events.sqlite3"

    def benchmark_report(self, run_id: str) -> Path:
        stamp = run_id.partition("-")[0]
        return self.root / "reports" / f"benchmark-{stamp}-{run_id}.json"

    def run_directory(self, run_id: str) -> Path:
        return self.root / "runs" / run_id
