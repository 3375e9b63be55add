"""Frames of a video, by their time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
from av.video.reformatter import VideoReformatter

from worldforge_suite_standard.datasets.reader import Array, DatasetError, reading

# Up to this far ahead, decoding on is quicker than starting again at a key frame.
_MOST_FRAMES_SKIPPED = 8


class Video:
    """An open video. Reading in order decodes each frame once."""

    def __init__(self, path: Path, fps: float) -> None:
        self.path, self._period = path, 1 / fps
        with reading(path):
            self._container = av.open(str(path), format="mp4")
            self._stream = self._container.streams.video[0]
        self._frames: Iterator[Any] = iter(())
        self._time = float("inf")
        # Each frame would otherwise build a converter of its own, with threads and buffers.
        self._to_rgb = VideoReformatter()

    def frame_at(self, time: float) -> Array:
        """Return the frame within half a period of `time`, as uint8 (height, width, 3)."""
        earliest, latest = time - self._period / 2, time + self._period / 2
        is_near = self._time < earliest < self._time + _MOST_FRAMES_SKIPPED * self._period
        self._time = float("inf")  # After an error, the next call seeks.
        with reading(self.path):
            if not is_near:
                self._seek(earliest)
            frame = next((frame for frame in self._frames if frame.time >= earliest), None)
            if frame is None or frame.time > latest:
                raise DatasetError(f"{self.path} has no frame at {time:.3f} s. It may be cut")
            self._time = frame.time
            pixels: Array = self._to_rgb.reformat(frame, format="rgb24").to_ndarray()
        return pixels.copy()

    def close(self) -> None:
        """Close the file."""
        self._frames = iter(())
        self._container.close()

    def _seek(self, time: float) -> None:
        assert self._stream.time_base is not None
        self._container.seek(max(0, int(time / self._stream.time_base)), stream=self._stream)
        self._frames = self._container.decode(self._stream)
