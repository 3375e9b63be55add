"""What a run keeps for its own machine only: real paths, the working directory and the diff.

They lie in blobs named `local`, which bundles leave out. A salt keeps their digests from being
guessed.
"""

import os
from pathlib import Path
from typing import NamedTuple, Self

from event_store import Row, StoredRun
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import InputsObserved
from worldforge_host.log.headers import RunHeader
from worldforge_host.log.runs import attempts_of, header_of

LOCAL = "local"


def salted(content: JSONDict) -> JSONDict:
    return {"salt": os.urandom(16).hex(), **content}


def local_part(header: RunHeader, log: Path, diff: str) -> JSONDict:
    origins = [origin.local for origin in header.origins]
    return salted({"directory": str(Path.cwd()), "log": str(log), "origins": origins, "diff": diff})


def local_digests(run: StoredRun) -> set[str]:
    return {digest for row in _rows(run) if (digest := row.blobs().get(LOCAL))}


class LocalPart(NamedTuple):
    """A run's local blobs. `origins` has each `Origin.local`, and `paths` those of all attempts.

    A run that came from elsewhere is not `is_own`, and has nothing else here.
    """

    is_own: bool
    directory: str | None = None
    origins: list[JSONDict] = []  # noqa: RUF012
    paths: dict[str, str] = {}  # noqa: RUF012

    def origin(self, place: int) -> JSONDict:
        """Return what was kept for one of the header's `origins`."""
        return self.origins[place] if self.origins else {}

    @classmethod
    def of(cls, run: StoredRun) -> Self:
        if run.copy_note is not None or header_of(run, RunHeader).imported:
            return cls(is_own=False)
        if shards := header_of(run, RunHeader).merged_from:
            return cls.of(run.sibling(shards[0].run_id))
        if (start := run.document(run.start, LOCAL)) is None:
            return cls(is_own=True)
        if Path(start["log"]).resolve() != run.log_path.resolve():  # The whole log was handed on.
            return cls(is_own=False)
        paths: dict[str, str] = {}
        for attempt in attempts_of(run):
            for row in _rows(attempt) if attempt.copy_note is None else ():
                blob = attempt.document(row, LOCAL) or {}
                for origin in blob.get("origins", [blob]):
                    paths |= dict(origin.get("paths", ()))
        return cls(True, start["directory"], start["origins"], paths)


def _rows(run: StoredRun) -> list[Row]:
    return [run.start, *run.events_of(InputsObserved.kind)]
