"""Digests the content of a file or folder, independently of its name and location."""

import hashlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from worldforge_host.core.json_values import digest_json
from worldforge_host.core.workspace import Workspace

UNREADABLE = "unreadable"

_CHUNK_BYTES = 1 << 20
_SECONDS_BEFORE_PROGRESS = 1.0
_SECONDS_BETWEEN_PROGRESS = 5.0
# A file that was written more recently could be written again within the same timestamp.
_SETTLED_NS = 2 * 10**9
_LOG = Workspace(Path()).log.name
# A folder with one of these is a workspace or a virtual environment.
_NOT_CONTENT = {_LOG, "pyvenv.cfg"}
_WORKSPACE_FOLDERS = {"runs", "reports", "worlds", "evidence-bundles", "issue-bundles"}

# Cached digests of large files, keyed by the `stat` fields that a write would change.
_known: dict[tuple[int, ...], str] = {}


class Content(NamedTuple):
    """A file's or folder's digest. `members` maps each file in a folder to its digest."""

    digest: str
    members: dict[str, str]


def digest_content(path: Path) -> Content:
    """Digest a file or folder in constant memory, and show progress on stderr if it takes long.

    A file's digest is its SHA-256. A folder's covers the names and content of its files.
    """
    if not path.is_dir():
        return Content(_digest(path, _progress(path, [path])), {})
    files = {printable(file.relative_to(path).as_posix()): file for file in _files_in(path)}
    advance = _progress(path, list(files.values()))
    members = {name: _digest(files[name], advance) for name in sorted(files)}
    return Content(digest_json(members), members)


def printable(name: str) -> str:
    """Return a file's name as text that JSON can hold, also if it is not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _files_in(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield a folder's files, skipping hidden files, caches, workspaces and environments.

    Symbolic links are followed, because a Hugging Face snapshot consists of links.
    """
    if (real := folder.resolve()) in above or not os.access(folder, os.R_OK | os.X_OK):
        return
    names = {path.name for path in folder.iterdir()}
    if not above:  # The folder that was named may be the workspace, or become it with this run.
        names = {name for name in names if not name.startswith(_LOG)}
        names -= _WORKSPACE_FOLDERS if os.path.isfile(folder / _LOG) else set()  # noqa: PTH113
    for name in () if names & _NOT_CONTENT else names - {"__pycache__"}:
        if name.startswith("."):
            continue
        if os.path.isdir(path := folder / name):  # noqa: PTH112 (Path's raises on some errors)
            yield from _files_in(path, (*above, real))
        elif os.path.isfile(path):  # noqa: PTH113
            yield path


def _digest(file: Path, advance: Callable[[int], None]) -> str:
    try:
        stream = file.open("rb", buffering=0)
    except PermissionError:
        return UNREADABLE  # Then the model cannot depend on it either.
    with stream:
        status = os.fstat(stream.fileno())
        key = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if key in _known:
            advance(status.st_size)
            return _known[key]
        is_settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
        sha256 = hashlib.sha256()
        while chunk := stream.read(_CHUNK_BYTES):
            sha256.update(chunk)
            advance(len(chunk))
    digest = f"sha256:{sha256.hexdigest()}"
    if is_settled and status.st_size > _CHUNK_BYTES:
        _known[key] = digest
    return digest


def _progress(path: Path, files: list[Path]) -> Callable[[int], None]:
    total, done = sum(file.stat().st_size for file in files), 0
    due = time.monotonic() + _SECONDS_BEFORE_PROGRESS

    def advance(count: int) -> None:
        nonlocal done, due
        done += count
        if time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_PROGRESS
            share = f"{done / max(total, done, 1):.0%} of {total / 1e6:,.0f} MB"
            print(f"hashing {os.fspath(path)!r}: {share}", file=sys.stderr, flush=True)

    return advance
