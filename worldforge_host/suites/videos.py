"""Filming an episode, and encoding its frames as MP4 or GIF."""

import functools
import importlib.util
import io
import math
import os
import sys
from collections.abc import Iterator
from typing import Any, BinaryIO, Literal

from worldforge_host.core.errors import WorldForgeError, describe
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import ScenarioOutcome

VideoFormat = Literal["mp4", "gif"]

NOTHING_TO_FILM = "the episode started no environment"

_USUAL_RATE = 30.0
_FASTEST_RATE = 50  # Browsers play a faster GIF slowly.
_SLOWEST_RATE = 10
_MOST_FRAMES = 256
_LONGEST_SIDE = 480


@functools.cache
def prepare_rendering() -> None:
    """Let pygame and MuJoCo draw without a display. Call it before they are imported.

    Variables that are already set stay as they are.
    """
    from ctypes.util import find_library

    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        # MuJoCo cannot even be imported with a backend whose library is missing.
        if backend := next(filter(find_library, ("OSMesa", "EGL")), None):
            os.environ.setdefault("MUJOCO_GL", backend.lower())


def prepare_video() -> None:
    """Prepare for rendering videos, or raise if PyAV is not installed."""
    if importlib.util.find_spec("av") is None:
        raise WorldForgeError("videos need PyAV: pip install av")
    prepare_rendering()


def is_failure(outcome: ScenarioOutcome) -> bool:
    """Tell whether an episode failed, ended in an error, or reported that it had no success."""
    return outcome.phase in ("failed", "error") or outcome.metrics.get("success") == 0


class Camera:
    """Base class for capturing an episode's frames. `run_episode` calls `film`.

    A capture failure changes no result: capturing stops, and `problem` says why.
    """

    def __init__(self) -> None:
        self.problem: str | None = None
        self.steps = -1
        self._stride = 1
        self._rate = _USUAL_RATE

    def film(self, environment: Any, *, is_last: bool = False) -> None:
        """Call this after `reset` and after each `step`. It renders only the frames it keeps."""
        self.steps += 1
        if self.problem or (self.steps % self._stride and not is_last):
            return
        if not hasattr(environment, "render"):
            self.problem = "there is nothing to film: the episode's source has no render()"
            return
        try:
            if self.steps == 0:
                metadata = getattr(environment, "metadata", {})
                self._rate = float(metadata.get("render_fps") or _USUAL_RATE)
            self._keep(_frame_of(environment))
        except Exception as error:
            self.problem = describe(error)

    def _keep(self, frame: Any) -> None:
        raise NotImplementedError


class ClipCamera(Camera):
    """Makes a small clip for the log. It skips more steps as the episode gets longer."""

    def __init__(self) -> None:
        super().__init__()
        self._frames: list[Any] = []

    def to_dict(self) -> JSONDict:
        """Return the clip as the log keeps it, or why there is none."""
        try:
            if self._frames and not self.problem:
                return {"mp4": self._mp4(), "steps": self.steps}
        except Exception as error:
            self.problem = describe(error)
        return {"problem": self.problem or NOTHING_TO_FILM}

    def _mp4(self) -> bytes:
        file = io.BytesIO()
        rate = max(self._rate / self._stride, min(self._rate, _SLOWEST_RATE))
        encoder = _Encoder(file, "mp4", rate, self._frames[0])
        for frame in self._frames:
            encoder.add(frame)
        encoder.close()
        return file.getvalue()

    def _keep(self, frame: Any) -> None:
        if not self._frames:
            self._stride = math.ceil(self._rate / _FASTEST_RATE)
        elif len(self._frames) == _MOST_FRAMES:
            self._frames, self._stride = self._frames[::2], self._stride * 2
        scale = min(1, _LONGEST_SIDE / max(frame.width, frame.height))
        width, height = _even(frame.width * scale), _even(frame.height * scale)
        self._frames.append(frame.reformat(width, height, "yuv420p"))


class FileCamera(Camera):
    """Writes every frame to a file as it comes, at its full size."""

    def __init__(self, file: BinaryIO, video_format: VideoFormat) -> None:
        super().__init__()
        self._file, self._format = file, video_format
        self._encoder: _Encoder | None = None

    def close(self) -> None:
        """Finish the file."""
        if self._encoder is not None:
            self._encoder.close()

    def _keep(self, frame: Any) -> None:
        if self._encoder is None:
            self._encoder = _Encoder(self._file, self._format, self._rate, frame)
        self._encoder.add(frame)


class _Encoder:
    def __init__(self, file: BinaryIO, video_format: VideoFormat, rate: float, first: Any) -> None:
        from fractions import Fraction

        import av

        self._container: Any = av.open(file, "w", format=video_format)
        self._is_gif, self._count = video_format == "gif", 0
        ratio = Fraction(min(rate, _FASTEST_RATE) if self._is_gif else rate).limit_denominator(100)
        if self._is_gif:
            stream = self._container.add_stream("gif", ratio)
            stream.width, stream.height, stream.pix_fmt = first.width, first.height, "pal8"
        else:
            stream = self._container.add_stream("libx264", ratio, {"preset": "veryfast"})
            stream.width, stream.height = _even(first.width), _even(first.height)
            stream.pix_fmt = "yuv420p"
        self._stream, self._frame_time = stream, 1 / ratio
        self._palette = _palette_filter(first, self._frame_time) if self._is_gif else None

    def add(self, frame: Any) -> None:
        frame.pts, frame.time_base = self._count, self._frame_time
        self._count += 1
        for ready in self._through_palette(frame) if self._is_gif else [frame]:
            self._container.mux(self._stream.encode(ready))

    def close(self) -> None:
        for ready in self._through_palette(None) if self._is_gif else []:
            self._container.mux(self._stream.encode(ready))
        self._container.mux(self._stream.encode(None))
        self._container.close()

    def _through_palette(self, frame: Any) -> Iterator[Any]:
        assert self._palette is not None
        self._palette.push(frame)
        try:
            while True:
                yield self._palette.pull()
        except (BlockingIOError, EOFError):  # It wants more frames, or has given all.
            return


def _palette_filter(first: Any, frame_time: Any) -> Any:
    """Build a filter that gives each frame its own palette. A shared one needs all frames first."""
    from av.filter import Graph

    graph = Graph()
    source = graph.add_buffer(None, first.width, first.height, first.format, time_base=frame_time)
    split, choose = graph.add("split"), graph.add("palettegen", "stats_mode=single")
    use = graph.add("paletteuse", "new=1:dither=none")
    graph.link_nodes(source, split, use, graph.add("buffersink"))
    split.link_to(choose, 1, 0)
    choose.link_to(use, 0, 1)
    graph.configure()
    return graph


def _frame_of(environment: Any) -> Any:
    import av

    from worldforge_host.core.arrays import checked_array

    name = 'what render() returns in the mode "rgb_array"'
    pixels = checked_array(environment.render(), name, ("height", "width", 3), dtype="uint8")
    return av.VideoFrame.from_ndarray(pixels, "rgb24")


def _even(size: float) -> int:
    """Round a size to an even number, as H.264's 2 x 2 chroma subsampling requires."""
    return 2 * math.ceil(round(size) / 2) or 2
