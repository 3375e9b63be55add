"""The command's stdout and stderr. Only results go to stdout, never a plugin's prints."""

import logging
import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.files import write_atomically
from worldforge_host.core.workspace import Workspace
from worldforge_host.portable.process import line_buffer_stdout
from worldforge_host.reports.text import visible_message

if TYPE_CHECKING:
    from worldforge_host.reports.replay import Replay

_results = sys.stdout
messages = sys.stderr
_arguments = sys.argv[1:]


class _WarningFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return visible_message(super().format(record))


def set_up(*, debug: bool) -> None:
    """Duplicate stderr for the host, so that no plugin can replace, close or reconfigure it."""
    global messages
    if sys.stderr:  # It is None after `2>&-`.
        messages = _own_copy(sys.stderr)
    handler = logging.StreamHandler(messages)
    handler.setFormatter(_WarningFormatter("warning: %(message)s"))
    log = logging.getLogger("worldforge")
    log.addHandler(handler)
    log.setLevel(logging.DEBUG if debug else logging.WARNING)
    log.propagate = False


def reserve_stdout() -> None:
    """From here on, send what plugins print, from Python or from native code, to stderr."""
    global _results
    line_buffer_stdout()
    _results = _own_copy(sys.stdout)
    os.dup2(2, 1)


def _own_copy(stream: TextIO) -> TextIO:
    descriptor = os.dup(stream.fileno())
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=partial(_disconnect, descriptor))
    return os.fdopen(descriptor, "w", 1, stream.encoding, "backslashreplace", closefd=False)


def _disconnect(descriptor: int) -> None:
    """Point a descriptor at the null device, so that a forked child cannot hold our pipe open."""
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), descriptor, inheritable=False)


def drop_broken_streams() -> None:
    """Flush stdout and stderr, and drop a broken one. Python would exit with 120 over it."""
    for name in ("stdout", "stderr"):
        try:
            getattr(sys, name).flush()
        except Exception:
            setattr(sys, name, None)


def result(text: str) -> None:
    results([text])


def results(lines: Iterable[str], ending: str = "\n") -> None:
    """Print to a terminal in its own encoding, and to a file or pipe as the exact UTF-8 bytes."""
    encoding = _results.encoding if _results.isatty() else "utf-8"
    # A reader such as `head` may leave early. That must not change the command's exit code.
    with suppress(BrokenPipeError), open(_results.fileno(), "wb", closefd=False) as stream:
        for line in lines:
            stream.write(f"{line}{ending}".encode(encoding, errors="backslashreplace"))


class Spool(ExitStack):
    """If it `is_on`, it prints only when its block ends, so that a pager keeps no lock alive."""

    is_on = False

    def results(self, lines: Iterable[str], ending: str = "\n") -> None:
        if not self.is_on:
            results(lines, ending)
            return
        from tempfile import TemporaryFile

        text: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
        file = self.enter_context(TemporaryFile("w+", **text))  # noqa: SIM115
        self.callback(results, file, "")
        self.callback(file.seek, 0)
        file.writelines(line + ending for line in lines)


def result_to(file: Path | None, content: str | bytes, inputs: Iterable[Path | None] = ()) -> None:
    """Print, or else write a file that the user named."""
    if file is None:
        return result(str(content))
    require_free(file, inputs)
    return write_atomically(file, content if isinstance(content, bytes) else f"{content}\n")


def require_free(file: Path, inputs: Iterable[Path | None]) -> None:
    if file.resolve().name.startswith(Workspace(Path()).log.name):
        raise WorldForgeError(f"the output {file} would replace an event log")
    if any(path and file.resolve() == path.resolve() for path in inputs):
        raise WorldForgeError(f"the output {file} would replace one of the command's inputs")


def command_line() -> list[str]:
    return ["worldforge", *_arguments]


def say(message: str) -> None:
    print(visible_message(message), file=messages, flush=True)


def print_report(replay: "Replay", report_format: str) -> None:
    result(replay.printed(report_format))
    warn_if_incomplete(replay)


def warn_if_incomplete(replay: "Replay") -> None:
    if not replay.run.is_complete:
        say(f"run {replay.run.run_id} is incomplete: {replay.run.why_incomplete}")
