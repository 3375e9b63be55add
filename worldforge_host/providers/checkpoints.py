"""Locates a model's files, and records their digests."""

import importlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import attrs

from worldforge_host.core.content import digest_content
from worldforge_host.core.errors import ProviderError, describe
from worldforge_host.core.json_values import JSONDict

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@attrs.frozen
class Checkpoint:
    """A folder of model files. One from the Hugging Face Hub has its commit as its `revision`."""

    name: str
    folder: Path
    revision: str | None = None

    @classmethod
    def find(
        cls,
        source: str | os.PathLike[str],
        files: Sequence[str],
        *,
        revision: str | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Use a local folder, or download the `files` (patterns) of a Hugging Face Hub id."""
        folder, name = Path(source).expanduser(), os.fspath(source)
        if folder.is_dir():
            if revision:
                raise ProviderError(f"{name} is a folder, so it has no revision {revision!r}")
            return cls(folder.resolve().name, folder.resolve())
        if folder.exists() or not _HUB_ID.fullmatch(name):
            raise ProviderError(f"{name} is neither a folder nor a Hugging Face id")
        try:
            hub = importlib.import_module("huggingface_hub")
        except ImportError as error:
            raise ProviderError(
                f"{name} is no folder, and fetching it needs `pip install huggingface-hub`"
            ) from error
        try:
            snapshot = hub.snapshot_download(
                name, revision=revision, cache_dir=cache_dir, allow_patterns=list(files)
            )
        except Exception as error:
            cause = describe(error).splitlines()[0]
            raise ProviderError(
                f"{name} is no folder, and could not be had from Hugging Face ({cause})"
            ) from error
        return cls(name, Path(snapshot), Path(snapshot).name)

    def file(self, name: str) -> Path:
        """Return the path of one of the files, or raise `ProviderError` if it is missing."""
        if not (self.folder / name).is_file():
            raise ProviderError(f"the checkpoint {self.name} has no {name}")
        return self.folder / name

    def manifest(self, *files: Path) -> JSONDict:
        """Return the part of a runtime manifest that identifies the files which were loaded."""
        digests = {
            file.relative_to(self.folder).as_posix(): digest_content(file).digest for file in files
        }
        return {"checkpoint": self.name, "revision": self.revision, "files": digests}
