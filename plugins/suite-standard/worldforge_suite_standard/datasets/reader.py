"""What the reader of each format provides, and how it reports a bad file."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from numpy.typing import NDArray

from worldforge_host import EnvironmentFailedError, WorldForgeError

Array = NDArray[Any]


class DatasetError(WorldForgeError, EnvironmentFailedError):
    """A data set cannot be read as asked. The text names the file, key or episode.

    Within an episode the host records it as the environment's fault, and not the provider's.
    """


class Reader(ABC):
    """The arrays of one data set, by episode and key. A `/` in a key marks a group of keys.

    An episode of T steps has T + 1 observations. Action t leads from observation t to the next.
    """

    format: str
    numbers: Sequence[int]
    keys: Collection[str]
    default_observation_keys = "observations"
    default_action_key = "actions"
    # Whether the last observation has an action too, whose result was not recorded.
    acts_last: ClassVar[bool] = False
    # Whether an episode without actions is mere padding, and not a fault.
    may_hold_empty_episodes: ClassVar[bool] = False
    # The distributions whose versions can change a value that is read.
    packages: ClassVar[Sequence[str]] = ()
    # What `wf export` recorded, if it wrote the data set.
    provenance: Mapping[str, Any] = {}

    @abstractmethod
    def steps(
        self, numbers: Sequence[int], observation_keys: Sequence[str], action_key: str
    ) -> Array:
        """Check these episodes and keys as far as is quick, and return each episode's T."""

    @abstractmethod
    def files(self, numbers: Sequence[int], keys: Sequence[str]) -> list[Path]:
        """List the files that these episodes and keys are read from."""

    @abstractmethod
    def read(self, number: int, key: str, start: int, stop: int) -> Array:
        """Return one or more rows of an episode, in a new array."""

    @abstractmethod
    def close(self) -> None:
        """Close the files. A later read opens them again."""

    def episode_numbers(self, observation_keys: Sequence[str], action_key: str) -> Sequence[int]:
        """Return the numbers of all episodes. This is called once, before `steps`."""
        return self.numbers

    def action_counts(self, numbers: Sequence[int], steps: Array) -> Array:
        """Count the actions of these episodes, which have these `steps`."""
        return steps + self.acts_last

    def read_actions(self, number: int, key: str, start: int, stop: int) -> Array:
        """Like `read`, for a format in which actions may lie in other rows than observations."""
        return self.read(number, key, start, stop)

    def instruction(self, number: int, step: int) -> str | None:
        """Return the task in words, if the format records one."""
        listed = self.provenance.get("episodes", ())
        return listed[number].get("instruction") if number < len(listed) else None

    def dimension_names(self, key: str) -> list[str] | None:
        """Return what each number in a row stands for, if the format records that."""
        return None


@contextmanager
def reading(what: object) -> Iterator[None]:
    """Name the file in whatever its format's library raises."""
    try:
        yield
    except (DatasetError, ImportError):
        raise
    except FileNotFoundError as error:
        raise DatasetError(f"{what} is missing") from error
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise DatasetError(f"{what} cannot be read. It may be cut or damaged ({cause})") from error


def require_numbers(dtype: Any, what: str) -> None:
    if dtype.kind not in "biuf":
        raise DatasetError(f"{what} must hold numbers, not {dtype}")
