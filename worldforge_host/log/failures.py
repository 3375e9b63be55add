"""Logs exceptions, and rebuilds equivalent exceptions from the log."""

import builtins
from typing import NamedTuple

from event_store import BlobRef, EventBuffer, Redactor
from worldforge_host.core import errors
from worldforge_host.core.errors import describe, message_of
from worldforge_host.log.events import CallPayload
from worldforge_host.portable.plugin_errors import frames_of

_LONGEST_MESSAGE = 2000
# The exception classes that a suite can catch without importing the provider. `ExceptionGroup`
# cannot be built from a message alone.
_COMMON_ERRORS = {
    kind.__name__: kind
    for kind in (*vars(builtins).values(), *vars(errors).values())
    if isinstance(kind, type) and issubclass(kind, Exception) and kind is not ExceptionGroup
}


class LoggedFailure(NamedTuple):
    error_type: str
    message: str
    blobs: dict[str, BlobRef]


def log_failure(writer: EventBuffer, error: BaseException) -> LoggedFailure:
    """Store the traceback, and return the error's fields for its event."""
    message = writer.redactor.excerpt(message_of(error), _LONGEST_MESSAGE)
    blobs = {"traceback": writer.put(_frames(error.__cause__ or error))}
    return LoggedFailure(type(error).__name__, message, blobs)


def describe_safely(error: BaseException, redactor: Redactor) -> str:
    """Return an error's type and the start of its message, without secrets."""
    return redactor.excerpt(describe(error), _LONGEST_MESSAGE)


def common_types_of(error: BaseException) -> list[str]:
    """Return the names of the error's base classes that belong to Python or to the host."""
    classes = type(error).__mro__
    return [kind.__name__ for kind in classes if _COMMON_ERRORS.get(kind.__name__) is kind]


def rebuild_error(payload: CallPayload) -> Exception:
    """Rebuild a logged error, with the same message and the same built-in and host bases."""
    names = payload.get("raised_as", ())
    bases = [_COMMON_ERRORS[name] for name in names if name in _COMMON_ERRORS] or [Exception]
    # Some of the bases take other arguments, or quote their message.
    methods = {"__init__": Exception.__init__, "__str__": Exception.__str__}
    error: Exception = type(payload["error_type"], tuple(bases), methods)(payload["message"])
    return error


def _frames(error: BaseException) -> list[str]:
    """Format a stack trace by module. File names are host paths, and source can hold secrets."""
    return [f"{module}:{line} in {function}" for _, module, line, function in frames_of(error)]
