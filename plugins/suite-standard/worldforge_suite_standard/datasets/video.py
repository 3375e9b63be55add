"""Frames of a video, by their time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from worldforge_suite_standard.datasets.limits import check_row_size
from worldforge_suite_standard.datasets.reader import Array, DatasetError, reading

# Up to this far ahead, decoding on is quicker than starting again at a key frame.
_MOST_FRAMES_SKIPPED = 8


class Video:
    """An open video, whose rows come `fps` times a second. Reading in order decodes once."""

    def __init__(self, path: Path, fps: float, pixel_format: str = "rgb24") -> None:
        self.path, self._period, self._pixel_format = path, 1 / fps, pixel_format
        with reading(path):
            self._container = av.open(str(path), format="mp4")
            self._stream = stream = self._container.streams.video[0]
        check_row_size((stream.height, stream.width, 3), np.dtype(np.uint8), str(path))
        self._frames: Iterator[Any] = iter(())
        self._last_two: list[Any] = []
        self._time = float("inf")
        # Each frame would otherwise build a converter of its own, with threads and buffers.
        self._converter = VideoReformatter()

    def frame_times(self) -> list[float]:
        """List the time of every frame, without decoding any."""
        self._time = float("inf")
        with reading(self.path):
            self._seek(0)
            packets = self._container.demux(self._stream)
            return sorted(
                float(packet.pts * packet.time_base)
                for packet in packets
                if packet.pts is not None and not packet.is_discard
            )

    def frame_at(self, time: float) -> Array:
        """Return the frame nearest to `time`. It must lie within half a period of it."""
        is_near = self._time <= time < self._time + _MOST_FRAMES_SKIPPED * self._period
        self._time = float("inf")  # After an error, the next call seeks.
        with reading(self.path):
            if not is_near:
                self._seek(time - self._period / 2)
            while not self._last_two or self._last_two[-1].time < time:
                if (decoded := next(self._frames, None)) is None:
                    break
                self._last_two = [*self._last_two[-1:], decoded]
            frame = min(self._last_two, key=lambda frame: abs(frame.time - time), default=None)
            if frame is None or abs(frame.time - time) > self._period / 2:
                raise DatasetError(f"{self.path} has no frame at {time:.3f} s. It may be cut")
            self._time = time
            pixels: Array = self._converter.reformat(frame, format=self._pixel_format).to_ndarray()
        return pixels.copy()

    def close(self) -> None:
        """Close the file."""
        self._frames, self._last_two = iter(()), []
        self._container.close()

    def _seek(self, time: float) -> None:
        assert self._stream.time_base is not None
        self._container.seek(max(0, int(time / self._stream.time_base)), stream=self._stream)
        self._frames, self._last_two = self._container.decode(self._stream), []
