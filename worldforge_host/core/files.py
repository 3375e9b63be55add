"""Atomic writes, file digests, and paths that do not reveal the local machine."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_SAFE_NAME = r"(?!\.\.?(?:/|$))[^\x00-\x1f/\\:<>?\[\]]{1,120}"
_SAFE_PATH = re.compile(rf"(?!~)(?:{_SAFE_NAME}/){{0,20}}{_SAFE_NAME}")


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write so that a crash leaves the old content or the new, never half of either."""
    with replacing(path) as partial:
        partial.write_bytes(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"


def shareable_path(path: Path, *, follows_links: bool = True) -> str:
    """Format a path for a shared document: relative if possible, else only its last name."""
    here, there = Path.cwd().resolve(), path.resolve() if follows_links else path
    is_inside = there.is_relative_to(here) and here not in Path("/home/_").parents
    return there.relative_to(here).as_posix() if is_inside else f"<host-local:{there.name}>"


def is_safe_path(reference: object) -> bool:
    """Tell whether a reference is a plain relative path that cannot lead out of its folder."""
    return isinstance(reference, str) and _SAFE_PATH.fullmatch(reference) is not None


def file_inside(folder: Path, reference: object) -> Path | None:
    """Return `folder / reference`, or `None` if the path or a link escapes the folder."""
    path = folder / str(reference)
    return (
        path
        if is_safe_path(reference) and path.resolve().is_relative_to(folder.resolve())
        else None
    )
