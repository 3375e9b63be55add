"""Putting an exception into the log, and making one like it from there."""

import builtins
import traceback
from typing import NamedTuple

from event_store import BlobRef, EventBuffer
from worldforge_host.model import errors
from worldforge_host.model.errors import message_of
from worldforge_host.model.json_values import JSONDict

_LONGEST_MESSAGE = 2000
_MOST_FRAMES = 40
# Those that a suite can catch without importing the provider. A group cannot be made from a text.
_COMMON_ERRORS = {
    each.__name__: each
    for each in (*vars(builtins).values(), *vars(errors).values())
    if isinstance(each, type) and issubclass(each, Exception) and each is not ExceptionGroup
}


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


def common_types_of(error: BaseException) -> list[str]:
    """Name the classes of Python and of the host that an error is an instance of."""
    classes = type(error).__mro__
    return [each.__name__ for each in classes if _COMMON_ERRORS.get(each.__name__) is each]


def error_like(payload: JSONDict) -> Exception:
    """Return an error that reads as the logged one did, and is caught by the same common types."""
    names = payload.get("raised_as", ())
    bases = [_COMMON_ERRORS[name] for name in names if name in _COMMON_ERRORS] or [Exception]
    # Some of the bases take other arguments, or quote their message.
    methods = {"__init__": Exception.__init__, "__str__": Exception.__str__}
    error: Exception = type(payload["error_type"], tuple(bases), methods)(payload["message"])
    return error


def _frames(error: BaseException) -> list[str]:
    """Name frames by module. File names are host paths, and source lines can hold secrets."""
    frames = [
        f"{frame.f_globals.get('__name__')}:{line} in {frame.f_code.co_qualname}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    return frames[-_MOST_FRAMES:]
