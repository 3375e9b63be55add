"""The location and layout of a workspace."""

import itertools
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Self

from worldforge_host.core.errors import WorldForgeError

WORKSPACE_VARIABLE = "WORLDFORGE_WORKSPACE"

BUNDLE_MANIFEST = "evidence_manifest.json"


class Workspace(NamedTuple):
    root: Path

    @classmethod
    def locate(cls, given: str | os.PathLike[str] | None = None) -> Self:
        """Use the given folder, else `$WORLDFORGE_WORKSPACE`, else `.worldforge`."""
        if given == "":
            raise WorldForgeError("the workspace path is empty; give a folder")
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

    def run_directories(self) -> list[Path]:
        return sorted(manifest.parent for manifest in self.root.glob("runs/*/run_manifest.json"))

    def stamped_folder(self, parent: str) -> Path:
        """Return an unused folder path named for the current second, numbered if necessary."""
        stamp = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
        names = itertools.chain([stamp], (f"{stamp}-{number}" for number in itertools.count(2)))
        return next(path for name in names if not (path := self.root / parent / name).exists())
