"""From a control task's targets to the model's actions, and back.

stable-worldmodel's PushT adds an action to where the pusher is, not to where it was last sent. The
pusher lags behind its target, but nothing can stop it, so its path follows from the targets alone.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from worldforge_host import WorldForgeError, checked_array
from worldforge_provider_leworldmodel.settings import PUSHT_STATISTICS, Conventions, Statistics

_PUSHT_TABLE = [[0, 0], [512, 512]]
# In one step, PushT's PD controller ticks ten times.
_STIFFNESS, _DAMPING, _TICK, _TICKS = 100, 20, 0.01, 10
_KEPT = 1 - _DAMPING * _TICK
# What one step makes of the robot's offset from its target, and of its velocity.
_RESPONSES = {
    "instant": torch.zeros(2, 2, dtype=torch.float64),
    "pusht": torch.tensor(
        [[1 - _STIFFNESS * _TICK**2, _KEPT * _TICK], [-_STIFFNESS * _TICK, _KEPT]],
        dtype=torch.float64,
    ).matrix_power(_TICKS),
}


class Moves:
    """The robot of one call. Targets and standardised moves are (sequences, steps, axes)."""

    def __init__(self, info: Mapping[str, Any], conventions: Conventions) -> None:
        self._position = _doubles(info.get("state"), "state", "width")
        self.axes = axes = len(self._position)
        self._velocity = _doubles(info.get("velocity", [0] * axes), "velocity", axes)
        self._bounds = _doubles(info.get("action_bounds"), "action_bounds", 2, axes)
        controller, self._unit = conventions.controller, conventions.unit
        if controller == "auto":
            controller = "pusht" if self._bounds.tolist() == _PUSHT_TABLE else "instant"
        self._response = _RESPONSES[controller]
        usual = PUSHT_STATISTICS if controller == "pusht" else Statistics([0], [1])
        self._mean, self._std = statistics_for(conventions.statistics or usual, axes)

    def toward(self, targets: torch.Tensor) -> torch.Tensor:
        """Return the moves that send the robot to these targets."""
        robot, moves = self._robots(len(targets)), []
        for target in targets.unbind(dim=1):
            moves.append((target - robot[0]) / self._unit)
            robot = self._stepped(robot, target)
        return ((torch.stack(moves, dim=1) - self._mean) / self._std).float()

    def targets(self, moves: torch.Tensor) -> torch.Tensor:
        """Return where these moves send the robot, within the task's bounds."""
        return torch.stack([target for target, _ in self._follow(moves)], dim=1)

    def bounded(self, moves: torch.Tensor) -> torch.Tensor:
        """Shorten the moves whose targets are out of bounds. The others stay bit for bit."""
        excess = torch.stack([beyond for _, beyond in self._follow(moves)], dim=1)
        return (moves - excess / self._unit / self._std).float()

    def _follow(self, moves: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Yield each step's target, and how far beyond the bounds its move aimed."""
        robot = self._robots(len(moves))
        for move in moves.unbind(dim=1):
            aim = robot[0] + (move * self._std + self._mean) * self._unit
            target = aim.clamp(*self._bounds)
            yield target, aim - target
            robot = self._stepped(robot, target)

    def _robots(self, count: int) -> torch.Tensor:
        """Return positions and velocities, as (2, count, axes)."""
        return torch.stack([self._position, self._velocity])[:, None].expand(-1, count, -1)

    def _stepped(self, robot: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        at_rest = torch.stack([target, torch.zeros_like(target)])
        return at_rest + torch.tensordot(self._response, robot - at_rest, dims=1)


def statistics_for(statistics: Statistics, axes: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the mean and the standard deviation, if they fit actions of so many values."""
    mean, std = (torch.tensor(values, dtype=torch.float64) for values in statistics)
    if {len(mean), len(std)} - {1, axes}:
        raise WorldForgeError(
            f"an action has {axes} values, but move_mean has {len(mean)} and move_std {len(std)}"
        )
    return mean, std


def _doubles(value: object, name: str, *shape: int | str) -> torch.Tensor:
    return torch.from_numpy(checked_array(value, name, shape, dtype="float64"))
