"""The host's errors, sorted by whose fault they are."""

from collections.abc import Iterator


class WorldForgeError(ValueError):
    """The caller's input is wrong."""


class WorldStateError(WorldForgeError):
    """A world state is malformed."""


class InvalidOutcomeError(WorldForgeError):
    """An evaluator produced something that cannot be recorded as a result."""


class MismatchError(WorldForgeError):
    """A report or a bundle is not what its digests, or the log, say that it is."""


class EnvironmentFailedError(RuntimeError):
    """An environment raised, or gave what its interface forbids. The policy is not to blame."""


class ProviderError(RuntimeError):
    """A provider failed, or is not there to be called."""


class ProviderBudgetExceededError(ProviderError):
    """A provider gave up because a call used up its time or cost budget."""


class ProviderTimeoutError(ProviderError):
    """A call outlasted the timeout, and the instance that was serving it is retired."""


class ProviderUnavailableError(ProviderError):
    """A provider is unknown, not configured or broken. Found before any call is made."""


def message_of(error: BaseException) -> str:
    """Return an exception's text, which may be empty, even if its `__str__` is broken."""
    try:
        return str(error).strip()
    except Exception:
        return ""


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error, then the one that it was raised from, and so on."""
    for _ in range(20):  # Causes can form a cycle.
        if error is None:
            return
        yield error
        error = error.__cause__


def describe(error: BaseException) -> str:
    """Format an exception as Python's tracebacks end: its type, then its text if it has any."""
    message = message_of(error)
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
