"""Puts cabinets and stoves where a loop over a task's starts, seeded once, would have them.

A start state does not hold the places of these fixtures: each of LIBERO's resets draws new ones.
Repeating the earlier resets makes an episode the same in any order, worker or shard. LIBERO
rebuilds the model in each reset, which takes seconds. Here only the effects of that are repeated.
"""

from contextlib import suppress
from typing import Any

from robosuite.utils.errors import RandomizationError


class Layouts:
    """The sequence of layouts of a simulator that was built without `hard_reset`."""

    def __init__(self, simulator: Any) -> None:
        self._simulator = simulator
        self._joint_samplers = list(simulator.object_property_initializers)
        self._resets_left = 0
        self._clear_data, simulator.sim.reset = simulator.sim.reset, self._as_if_rebuilt

    def place(self, seed: int, start: int) -> None:
        """Reset the simulator to the layout that the episode with this number has."""
        self._simulator.seed(seed)
        self._simulator.object_property_initializers = list(self._joint_samplers)
        self._resets_left = start + 1
        while self._resets_left:
            # `ControlEnv.reset` also tries again, but it hides every other error and Ctrl-C.
            with suppress(RandomizationError):
                self._simulator.reset()
                self._resets_left -= 1

    def _as_if_rebuilt(self) -> None:
        simulator, sim = self._simulator, self._simulator.sim
        self._clear_data()
        # Each rebuild adds these samplers once more, and so shifts the later draws.
        simulator.object_property_initializers += self._joint_samplers
        if self._resets_left == 1:
            # A new model and its renderer each run the solver once, with the fixtures at the
            # origin. That warm start decides the last bits of the whole episode.
            for fixture in simulator.fixtures_dict.values():
                body = sim.model.body_name2id(fixture.root_body)
                sim.model.body_pos[body], sim.model.body_quat[body] = 0, (1, 0, 0, 0)
            sim.forward()
            sim.forward()
