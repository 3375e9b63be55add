"""Writes an output folder without touching files that the command did not write."""

import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.files import file_inside
from worldforge_host.core.workspace import Workspace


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
    if not overwrite and directory.exists() and any(directory.iterdir()):
        raise WorldForgeError(
            f"the output {directory} is not empty; give --overwrite or another folder"
        )
    with TemporaryDirectory(prefix="worldforge-") as name:
        staging = Path(name)
        yield staging
        new = [
            path.relative_to(staging).as_posix() for path in staging.rglob("*") if path.is_file()
        ]
        off_limits = [path.resolve() for path in protected]
        for file in {*new, *earlier}:
            _check_target(directory, file, off_limits, is_ours=file in earlier)
        for file in set(earlier) - set(new):
            _remove(directory, file)
        for file in new:
            (directory / file).parent.mkdir(parents=True, exist_ok=True)
            (directory / file).unlink(missing_ok=True)
            shutil.move(staging / file, directory / file)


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
