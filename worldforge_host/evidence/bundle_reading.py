"""Reads a bundle: checks its digests and loads its events into a temporary log."""

import base64
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import attrs
import orjson

from event_store import BrokenChainError, LogReader, Row, verify_run
from worldforge_host.core.converter import OpenRecord, structure
from worldforge_host.core.errors import MismatchError, WorldForgeError
from worldforge_host.core.files import digest_file, file_inside
from worldforge_host.core.ids import RUN_ID
from worldforge_host.core.json_files import prefix_errors
from worldforge_host.core.json_values import JSONDict
from worldforge_host.core.workspace import BUNDLE_MANIFEST, Workspace
from worldforge_host.evidence.bundle_contents import blobs_path, events_path
from worldforge_host.evidence.importing import PortableRun, add_runs
from worldforge_host.evidence.saved_runs import read_object
from worldforge_host.log.runs import check_run


@attrs.frozen
class _Run(OpenRecord):
    run_id: str
    log_head: str
    is_parent: bool

    def __attrs_post_init__(self) -> None:
        if not RUN_ID.fullmatch(self.run_id):
            raise WorldForgeError(f"{self.run_id!r} is not a run id")


@attrs.frozen
class _File(OpenRecord):
    path: str
    included: bool
    sha256: str | None


@attrs.frozen
class _OmittedBlob(OpenRecord):
    run_id: str
    digest: str


@attrs.frozen
class BundleIndex(OpenRecord):
    worldforge_version: str
    runs: list[_Run]
    files: list[_File]
    omitted_blobs: list[_OmittedBlob]


class LoadedBundle(NamedTuple):
    """A bundle's manifest, the checked part of that, and a temporary log of its verified runs."""

    manifest: JSONDict
    contents: BundleIndex
    log: LogReader


def load_bundle(folder: Path, cleanup: ExitStack) -> LoadedBundle:
    """Raise `MismatchError` for a changed file, and `BrokenChainError` for a changed event."""
    manifest = read_object(folder / BUNDLE_MANIFEST)
    if "omitted_blobs" not in manifest and not (folder / "events").exists():
        raise WorldForgeError(
            f"{folder} holds no events to check, like any bundle of WorldForge 0.5"
        )
    with prefix_errors(folder / BUNDLE_MANIFEST):
        index = structure(manifest, BundleIndex)
        if not index.runs:
            raise WorldForgeError("$.runs is empty")
    _check_digests(folder, index)
    omitted = defaultdict(list)
    for blob in index.omitted_blobs:
        omitted[blob.run_id].append(blob.digest)
    runs = [
        PortableRun(
            run.run_id,
            run.log_head,
            _rows(folder, run.run_id),
            _blobs(folder, run.run_id),
            omitted[run.run_id],
        )
        for run in index.runs
    ]
    scratch = Workspace(Path(cleanup.enter_context(TemporaryDirectory(prefix="worldforge-"))))
    add_runs(runs, scratch, ())
    log = cleanup.enter_context(LogReader(scratch.log))
    for run in index.runs:
        head = log.run(run.run_id).head if log.has_run(run.run_id) else None
        if head is None or head.hash != run.log_head:
            seq = head.seq + 1 if head else 1
            raise BrokenChainError(run.run_id, seq, "the events do not end at the stated head")
        verify_run(log, run.run_id)
        check_run(log.run(run.run_id))
    return LoadedBundle(manifest, index, log)


def _check_digests(folder: Path, index: BundleIndex) -> None:
    digests = {file.path: file.sha256 for file in index.files if file.included}
    needed = (path(run.run_id) for run in index.runs for path in (events_path, blobs_path))
    for path, digest in (dict.fromkeys(needed) | digests).items():
        file = file_inside(folder, path)
        if file is None or not file.is_file():
            raise MismatchError(f"the bundle {folder} lacks {path}")
        if digest_file(file) != digest:
            raise MismatchError(f"{file} does not match its digest in the bundle's manifest")


def _rows(folder: Path, run_id: str) -> Iterator[Row]:
    for seq, line in enumerate(_lines(folder / events_path(run_id)), 1):
        is_row = isinstance(line, dict) and line.keys() == set(Row._fields)
        if not is_row or any(isinstance(value, list | dict) for value in line.values()):
            raise BrokenChainError(run_id, seq, "the line is not an event")
        yield Row(**line)


def _blobs(folder: Path, run_id: str) -> Iterator[bytes]:
    """Yield a run's blobs. A changed blob gets another digest, so it is later found missing."""
    for line in _lines(folder / blobs_path(run_id)):
        with suppress(TypeError, KeyError, ValueError, AttributeError):
            yield base64.b64decode(line["base64"]) if "base64" in line else line["text"].encode()


def _lines(file: Path) -> Iterator[Any]:
    with file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                yield orjson.loads(line)
            except orjson.JSONDecodeError:
                raise MismatchError(f"{file}: line {number} is not JSON") from None
