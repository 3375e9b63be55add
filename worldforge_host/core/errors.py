"""The host's exception classes, grouped by who is at fault."""

from __future__ import annotations

from collections.abc import Iterator


class WorldForgeError(ValueError):
    """The caller's input is wrong."""


class WorldStateError(WorldForgeError):
    """A world state is malformed."""


class InvalidOutcomeError(WorldForgeError):
    """An evaluator produced something that cannot be recorded as a result."""


class MismatchError(WorldForgeError):
    """A report or a bundle does not match its digests or the log."""


class InputChangedError(WorldForgeError):
    """A file that a run had read was read again with other content. It ends the run."""


class EnvironmentFailedError(RuntimeError):
    """An environment raised an error or violated its interface. The policy is not at fault."""


class CannotRunError(WorldForgeError):
    """A setting cannot be honoured. This ends the run, since every episode would fail alike."""


class CannotBatchError(CannotRunError):
    """Episodes cannot be batched."""

    def __str__(self) -> str:
        return f"--num-envs cannot be used here: {super().__str__()}"


class CannotPerturbError(WorldForgeError):
    """A perturbation does not fit the suite or its spaces."""

    def __str__(self) -> str:
        return f"--perturb cannot be used here: {super().__str__()}"


class ProviderError(RuntimeError):
    """A provider failed or is unavailable."""


class ProviderBudgetExceededError(ProviderError):
    """A provider gave up because a call used up its time or cost budget."""


class ProviderTimeoutError(ProviderError):
    """A call timed out. The provider instance that was serving it is not used again."""


class ProviderUnavailableError(ProviderError):
    """A provider is unknown, not configured or broken. This is raised before any call."""


# These come from what the user asked for, so another try would fail in the same way.
SETUP_ERRORS = (WorldForgeError, ProviderUnavailableError)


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
    """Format an exception like the last line of a traceback: its type, then any message."""
    message = message_of(error)
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
