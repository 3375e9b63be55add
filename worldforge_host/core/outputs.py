"""Writes an output folder without touching files that the command did not write."""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.files import file_inside
from worldforge_host.core.workspace import Workspace

_STAGING = ".partial"


@contextmanager
def output_folder(
    directory: Path, *, overwrite: bool, earlier: Collection[str], protected: Iterable[Path]
) -> Iterator[Path]:
    """Yield a staging folder, and move its files to `directory` if the block succeeds.

    `earlier` names the files that the same command wrote there before. No other existing file is
    touched, and nothing is written to or under a `protected` path.
    """
    if any(folder.exists() and not folder.is_dir() for folder in (directory, *directory.parents)):
        raise WorldForgeError(f"the output {directory} is a file, or is inside one")
    if Workspace(directory).log.exists():
        raise WorldForgeError(f"the output {directory} is a workspace; choose another folder")
    target = directory.resolve()
    aside = target.with_name(f".{target.name}.replaced")
    if aside.is_dir() and not target.exists():  # A kill came between the two renames below.
        aside.rename(target)
    shutil.rmtree(target / _STAGING, ignore_errors=True)
    present = _files_in(target)
    if not overwrite and target.exists() and any(target.iterdir()):
        raise WorldForgeError(
            f"the output {directory} is not empty; give --overwrite or another folder"
        )

    # On the target's own disk, so that a full one shows before anything is replaced.
    is_swapped = present <= {*earlier} and _can_be_renamed(target)
    staging = target.with_name(f".{target.name}{_STAGING}") if is_swapped else target / _STAGING
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging
        new, off_limits = _files_in(staging), [path.resolve() for path in protected]
        for file in {*new, *earlier}:
            _check_target(directory, file, off_limits, is_ours=file in earlier)
        if is_swapped:
            _swap(staging, target, aside)
        else:
            _move_files(staging, target, new, set(earlier) - new)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _files_in(folder: Path) -> set[str]:
    files = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path.relative_to(folder).as_posix() for path in files}


def _can_be_renamed(folder: Path) -> bool:
    is_in_use = Path.cwd().is_relative_to(folder) or folder.is_mount()
    return not folder.exists() or (not is_in_use and os.access(folder.parent, os.W_OK))


def _swap(staging: Path, target: Path, aside: Path) -> None:
    shutil.rmtree(aside, ignore_errors=True)
    if target.exists():
        shutil.copymode(target, staging)
        target.rename(aside)
    staging.rename(target)
    shutil.rmtree(aside, ignore_errors=True)


def _move_files(staging: Path, target: Path, new: set[str], stale: set[str]) -> None:
    for file in new:
        (target / file).parent.mkdir(parents=True, exist_ok=True)
    for file in new:
        (staging / file).replace(target / file)
    for file in stale:
        _remove(target, file)


def _check_target(directory: Path, file: str, protected: list[Path], *, is_ours: bool) -> None:
    target = file_inside(directory, file)
    if target is None:
        raise WorldForgeError(f"{directory / file} leads out of the output folder")
    for path in protected:
        if target.resolve().is_relative_to(path):
            raise WorldForgeError(f"the output would change {path}; choose another folder")
    if target.exists() and not (is_ours and target.is_file()):
        raise WorldForgeError(f"{target} was not written by this command, so it is not replaced")


def _remove(directory: Path, file: str) -> None:
    (directory / file).unlink(missing_ok=True)
    with suppress(OSError):  # A folder that holds anything else stays.
        for folder in Path(file).parents[:-1]:
            (directory / folder).rmdir()
