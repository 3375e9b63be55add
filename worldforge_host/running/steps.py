"""Logs an episode's steps in blocks, so that memory does not grow with their number."""

from typing import Any

from worldforge_host.core.json_values import JSONDict
from worldforge_host.core.stacks import stacked, without_images
from worldforge_host.log.events import EpisodeSteps
from worldforge_host.log.journal import Scope

_STEPS_IN_A_BLOCK = 500


class StepLog:
    """Collects the steps of the episode that `scope` stands for."""

    def __init__(self, scope: Scope, provider: str, action_space: JSONDict) -> None:
        self._scope, self._provider, self._action_space = scope, provider, action_space
        self._first_step = 0
        self._steps: list[tuple[Any, float, int | None]] = []
        self._observations: dict[int, Any] = {}

    def add_step(self, action: Any, reward: float, call: int | None) -> None:
        """`call` is the position, in the scope's writer, of the call that chose the action."""
        if len(self._steps) == _STEPS_IN_A_BLOCK:
            self.write()
        self._steps.append((action, reward, call))

    def add_observation(self, observation: Any) -> None:
        """Keep what the next step begins from, because no call will hold it."""
        if (state := without_images(observation)) is not None:
            self._observations[self._first_step + len(self._steps)] = state

    def write(self, *, terminated: bool = False, truncated: bool = False) -> None:
        """Append the steps so far as a block. The ends are those of its last step."""
        if not self._steps:
            return
        writer, (actions, rewards, calls) = self._scope.writer, zip(*self._steps, strict=True)
        documents = {"actions": stacked(actions)}
        if self._observations:
            documents["observations"] = stacked(list(self._observations.values()))
        blobs = {name: writer.put(one, inline=True, whole=True) for name, one in documents.items()}
        # No other thread may append in between, as the offsets count back from this event.
        with writer.lock:
            here = writer.position + 1
            EpisodeSteps(
                provider=self._provider,
                scenario=self._scope.scenario,
                episode=self._scope.episode,
                first_step=self._first_step,
                rewards=list(rewards),
                call_offsets=[call and here - call for call in calls],
                terminated=terminated,
                truncated=truncated,
                observed_at=list(self._observations),
                action_space=None if self._first_step else self._action_space,
            ).append_to(writer, blobs)
        self._first_step += len(self._steps)
        self._steps, self._observations = [], {}
