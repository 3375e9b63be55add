"""Downloading a data set from Hugging Face, file by file as needed, at one commit."""

import glob
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from worldforge_host import Checkpoint
from worldforge_suite_standard.datasets.reader import DatasetError

# LeRobot reads the tag of its format, and `main` may hold another format or unfinished work.
_DEFAULT_REVISIONS = ("v3.0", "v2.1", "v2.0", "main")


def is_hub_id(source: str) -> bool:
    is_file_name = source.endswith((".npz", ".h5", ".hdf5"))
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source)) and not is_file_name


def download_index(hub_id: str, revision: str | None) -> Checkpoint:
    """Download the folder `meta`, and settle the commit that all other files come from."""
    folder = _download(hub_id, [revision] if revision else _DEFAULT_REVISIONS, ["meta/*"])
    if not (folder / "meta/info.json").is_file():
        raise DatasetError(
            f"{hub_id} on Hugging Face has no meta/info.json, so it is no LeRobot data set. "
            "Download one of another format yourself, and give its path"
        )
    return Checkpoint(hub_id, folder, folder.name)


def download_files(origin: Checkpoint, files: Iterable[Path]) -> None:
    """Download those of the files that the cache lacks."""
    missing = [file.relative_to(origin.folder).as_posix() for file in files if not file.exists()]
    if missing:
        _download(origin.name, [origin.revision], list(map(glob.escape, missing)))


def download_data(origin: Checkpoint) -> None:
    """Download the whole folder `data`, if the data set comes from the Hub."""
    if origin.revision:
        _download(origin.name, [origin.revision], ["data/*"])


def _download(hub_id: str, revisions: Sequence[str | None], patterns: list[str]) -> Path:
    """Download from the first of the revisions that exists, or offline, that the cache has."""
    import huggingface_hub
    from huggingface_hub.errors import LocalEntryNotFoundError, RevisionNotFoundError

    download = partial(
        huggingface_hub.snapshot_download, hub_id, repo_type="dataset", allow_patterns=patterns
    )
    try:
        for revision in revisions[:-1]:
            with suppress(LocalEntryNotFoundError, RevisionNotFoundError):
                return Path(str(download(revision=revision)))
        return Path(str(download(revision=revisions[-1])))
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise DatasetError(
            f"{hub_id} is no file or folder, and could not be had from Hugging Face ({cause})"
        ) from error
