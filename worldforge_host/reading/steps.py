"""An episode's steps as arrays."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from worldforge_host.core.stacks import rows_of, stacked
from worldforge_host.log.events import EpisodeSteps


class Block(NamedTuple):
    """A block of steps with its documents. `calls` has the `seq` of each step's call."""

    event: EpisodeSteps
    calls: Sequence[int | None]
    actions: Any = None
    observations: Any = None


class Steps:
    """The steps that `run_episode` took, also as one row of a batch. `len()` counts them.

    `rewards`, `terminated`, `truncated` and `actions` have a row for each step. A dict or tuple
    space gives a dict or tuple of arrays. `asked_at` lists the steps that follow a new call.

    `call_steps` has, for each of the recording's calls, the step that it was made before. That is
    `None` where the log does not tell, as for the last calls of an episode that was killed.
    """

    def __init__(
        self,
        blocks: Sequence[Block],
        call_steps: Sequence[int | None],
        observed_by: Callable[[Iterable[int]], Mapping[int, Any]],
    ) -> None:
        import numpy as np

        self._blocks, self._observed_by = blocks, observed_by
        self.call_steps = call_steps
        self._calls = calls = [call for block in blocks for call in block.calls]
        self.rewards = np.array([one for block in blocks for one in block.event.rewards], float)
        is_last = np.arange(len(self.rewards)) == len(self.rewards) - 1
        self.terminated = is_last & blocks[-1].event.terminated
        self.truncated = is_last & blocks[-1].event.truncated
        self.asked_at = [n for n, call in enumerate(calls) if not n or call != calls[n - 1]]
        self.action_space = blocks[0].event.action_space

    def __len__(self) -> int:
        return len(self.rewards)

    @cached_property
    def actions(self) -> Any:
        """The actions that the environment was given. A run of 0.7 has `None`."""
        if any(block.actions is None for block in self._blocks):
            return None
        return stacked([row for block in self._blocks for row in rows_of(block.actions)])

    @property
    def observed_at(self) -> list[int]:
        """The step that each row of `observations` came before. The last row came after all."""
        return sorted(self.observations_by_step)

    @cached_property
    def observations(self) -> Any:
        """The observations without their images, which the calls have; or else `None`."""
        rows = [self.observations_by_step[step] for step in self.observed_at]
        return stacked(rows) if rows else None

    @cached_property
    def observations_by_step(self) -> dict[int, Any]:
        """Each row of `observations`, by the step that it came before."""
        steps = {call: step for step in self.asked_at if (call := self._calls[step])}
        observed = {steps[call]: seen for call, seen in self._observed_by(steps).items()}
        for block in self._blocks:
            if block.observations is not None:
                observed |= zip(block.event.observed_at, rows_of(block.observations), strict=True)
        return observed
