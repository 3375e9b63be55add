"""Keeping a fault of the environment or the data from being charged to a provider."""

from collections.abc import Iterator
from contextlib import contextmanager

from worldforge_host import EnvironmentFailedError, WorldForgeError


@contextmanager
def blaming_the_source() -> Iterator[None]:
    """Raise any error of a block that does not call the provider as `EnvironmentFailedError`."""
    try:
        yield
    except WorldForgeError as error:
        if isinstance(error, EnvironmentFailedError):
            raise
        raise EnvironmentFailedError(str(error)) from error
    except Exception as error:
        raise EnvironmentFailedError(f"{type(error).__name__}: {error}") from error
