"""One Rerun recording, opened on first use."""

import importlib
import os
from pathlib import Path
from typing import Any, Self

import attrs

from worldforge_host import WorldForgeError


@attrs.frozen(kw_only=True)
class RerunRecordingConfig:
    application_id: str = "worldforge"
    recording_id: str | None = None
    save_path: str | os.PathLike[str] | None = None


@attrs.define(eq=False)
class RerunSession:
    """`sdk` is the module `rerun`, which is imported if it is not given."""

    config: RerunRecordingConfig = attrs.Factory(RerunRecordingConfig)
    sdk: Any = None
    _recording: Any = attrs.field(default=None, init=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def recording(self) -> Any:
        if self._recording is None:
            self._recording = self._open()
        return self._recording

    def close(self) -> None:
        """Finish the file. A recording that the caller set up stays open."""
        if self._recording is not None and self.config.save_path is not None:
            self._recording.disconnect()
        self._recording = None

    def _open(self) -> Any:
        try:
            self.sdk = self.sdk or importlib.import_module("rerun")
        except ImportError as error:
            raise WorldForgeError("the Rerun SDK is missing: pip install rerun-sdk") from error
        config = self.config
        if config.save_path is None:
            if (current := self.sdk.get_data_recording()) is None:
                raise WorldForgeError(
                    "the report has nowhere to go: set save_path, or call rerun.init() first"
                )
            return current
        recording = self.sdk.RecordingStream(
            config.application_id, recording_id=config.recording_id
        )
        Path(config.save_path).parent.mkdir(parents=True, exist_ok=True)
        recording.save(os.fspath(config.save_path))
        return recording
