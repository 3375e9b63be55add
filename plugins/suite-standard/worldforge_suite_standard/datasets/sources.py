"""Finds what `--dataset` names: at a path, in a library's own folder, or on the Hub."""

import os
import re
from pathlib import Path

from worldforge_host import Checkpoint
from worldforge_suite_standard.datasets import hub
from worldforge_suite_standard.datasets.reader import DatasetError

_MINARI_ID = re.compile(r"([\w-]+/)*[\w-]+-v\d+")


def find_source(source: str, revision: str | None) -> tuple[Path, Checkpoint]:
    """Return the data set's path, and the folder from which its files are named."""
    path = Path(source).expanduser()
    if source and os.path.exists(path):  # noqa: PTH110 (Path's raises for a long name)
        if revision:
            raise DatasetError(f"{source} is a file or folder, so it has no revision {revision!r}")
        if path.is_dir():
            return path, Checkpoint(path.resolve().name, path)
        return path, Checkpoint(path.name, path.parent)
    if not revision and (folder := _minari_folder(source) or _lerobot_folder(source)):
        return folder, Checkpoint(source, folder)
    is_minari_id = _MINARI_ID.fullmatch(source)
    advice = f". For a Minari id, run `minari download {source}` first" if is_minari_id else ""
    if not hub.is_hub_id(source):
        raise DatasetError(f"the data set {source!r} is no file, folder or Hugging Face id{advice}")
    try:
        origin = hub.download_index(source, revision)
    except DatasetError as error:
        raise DatasetError(f"{error}{advice}") from error
    return origin.folder, origin


def _minari_folder(source: str) -> Path | None:
    folder = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets"), source).expanduser()
    is_there = _MINARI_ID.fullmatch(source) and os.path.isdir(folder / "data")  # noqa: PTH112
    return folder if is_there else None


def _lerobot_folder(source: str) -> Path | None:
    """LeRobot reads a data set that was recorded on this machine before it asks the Hub."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "huggingface")
    home = os.environ.get("HF_LEROBOT_HOME", Path(os.environ.get("HF_HOME", cache), "lerobot"))
    folder = Path(home, source).expanduser()
    if not hub.is_hub_id(source) or not os.path.isfile(folder / "meta/info.json"):  # noqa: PTH113
        return None
    # Older releases downloaded into the same folder. Such a copy may be stale or partial.
    return None if (folder / ".cache/huggingface/download").exists() else folder
