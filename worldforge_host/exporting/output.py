"""Where a data set goes. It appears whole or not at all, and never replaces anything."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.reports.file_formats import BY_SUFFIX

_FILE_SUFFIXES = {*BY_SUFFIX, ".npz", ".npy", ".h5", ".hdf5", ".parquet", ".zip"}


def check_output(output: Path, data_format: str) -> None:
    """Refuse a name that does not fit the format, or that is taken."""
    suffix, is_file = output.suffix.lower(), data_format == "npz"
    if is_file and suffix != ".npz":
        raise WorldForgeError(
            f"{output} must end in .npz. For a folder, give --format minari or --format lerobot"
        )
    if not is_file and suffix in _FILE_SUFFIXES:
        raise WorldForgeError(f"--format {data_format} writes a folder, and {output} names a file")
    if any(folder.exists() and not folder.is_dir() for folder in output.parents):
        raise WorldForgeError(f"the output {output} is inside a file")
    is_empty = not is_file and output.is_dir() and not any(output.iterdir())
    if output.exists() and (not is_empty or output.samefile(".")):
        raise WorldForgeError(f"{output} exists already. Remove it, or choose another name")


@contextmanager
def staged(output: Path, data_format: str) -> Iterator[Path]:
    """Yield a path in a hidden folder beside `output`, and rename it if the block succeeds."""
    target = output.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", f".{target.name}.", target.parent) as folder:
        yield (path := Path(folder, target.name))
        # A network's file system may report a full disk only now.
        for file in filter(Path.is_file, [path, *path.rglob("*")]):
            with file.open("r+b") as written:
                os.fsync(written.fileno())
        check_output(output, data_format)
        path.replace(target)
