"""Putting an exception into the log."""

import traceback
from typing import NamedTuple

from event_store import BlobRef, EventBuffer
from worldforge_host.model.errors import message_of
from worldforge_host.model.json_values import JSONDict

_LONGEST_MESSAGE = 2000
_MOST_FRAMES = 40


class LoggedFailure(NamedTuple):
    payload: JSONDict
    blobs: dict[str, BlobRef]


def log_failure(writer: EventBuffer, error: BaseException) -> LoggedFailure:
    """Store the traceback, and return the payload and blob references for the event."""
    # Cut only after redacting: half of a secret would no longer be recognised.
    message = writer.redactor.text(message_of(error))
    if len(message) > _LONGEST_MESSAGE:
        message = f"{message[:_LONGEST_MESSAGE]}…"
    payload = {"error_type": type(error).__name__, "message": message}
    return LoggedFailure(payload, {"traceback": writer.put(_frames(error.__cause__ or error))})


def _frames(error: BaseException) -> list[str]:
    """Name frames by module. File names are host paths, and source lines can hold secrets."""
    frames = [
        f"{frame.f_globals.get('__name__')}:{line} in {frame.f_code.co_qualname}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    return frames[-_MOST_FRAMES:]
