"""The two streams. Results go to stdout, and nothing else does: not even a plugin's prints."""

import logging
import os
import sys
from contextlib import suppress

from worldforge_host.rendering.text import visible

_results = sys.stdout


def set_up(*, debug: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    log = logging.getLogger("worldforge")
    log.addHandler(handler)
    log.setLevel(logging.DEBUG if debug else logging.WARNING)
    log.propagate = False


def reserve_stdout() -> None:
    """From here on, send what plugins print, from Python or from native code, to stderr."""
    global _results
    sys.stdout.flush()
    _results = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, closefd=False)
    os.dup2(2, 1)
    sys.stdout = sys.stderr


def result(text: str) -> None:
    """Print to a terminal in its own encoding, and to a file or pipe as the exact UTF-8 bytes."""
    encoding = _results.encoding if _results.isatty() else "utf-8"
    # A reader such as `head` may leave early. That must not change the command's exit code.
    with suppress(BrokenPipeError), open(_results.fileno(), "wb", closefd=False) as stream:
        stream.write(f"{text}\n".encode(encoding, errors="backslashreplace"))


def say(message: str) -> None:
    print(visible(message), file=sys.stderr, flush=True)
