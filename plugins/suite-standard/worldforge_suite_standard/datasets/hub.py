"""Downloading a data set from Hugging Face, file by file as needed, at one commit."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from worldforge_host import Checkpoint
from worldforge_suite_standard.datasets.reader import DatasetError


def is_hub_id(source: str) -> bool:
    is_file_name = source.endswith((".npz", ".h5", ".hdf5"))
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source)) and not is_file_name


def download_index(hub_id: str, revision: str | None) -> Checkpoint:
    """Download the folder `meta`, and settle the commit that all other files come from."""
    folder = _download(hub_id, revision, ["meta/*"])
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
        _download(origin.name, origin.revision, list(map(glob.escape, missing)))


def _download(hub_id: str, revision: str | None, patterns: list[str]) -> Path:
    import huggingface_hub

    try:
        folder = huggingface_hub.snapshot_download(
            hub_id, repo_type="dataset", revision=revision, allow_patterns=patterns
        )
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise DatasetError(
            f"{hub_id} is no file or folder, and could not be had from Hugging Face ({cause})"
        ) from error
    return Path(str(folder))
