"""Two providers that mark the ends of the suites' scales. Neither is a model."""

import threading
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from worldforge_host import (
    Action,
    ActionPolicyResult,
    ActionScoreResult,
    BaseProvider,
    BenchmarkInputs,
    ProviderCapabilities,
    ProviderProfileSpec,
    WorldForgeError,
    checked_array,
)
from worldforge_suite_pusht.ranking import cost
from worldforge_suite_pusht.simulator import ARENA, BOUNDS, GOAL_POSE, Floats, Simulator


class _Reference(BaseProvider):
    def __init__(self, name: str, description: str) -> None:
        profile = ProviderProfileSpec(
            description, "worldforge-suite-pusht", deterministic=True, is_local=True
        )
        super().__init__(
            name, capabilities=ProviderCapabilities(score=True, policy=True), profile=profile
        )

    def benchmark_inputs(self) -> BenchmarkInputs:
        simulator = Simulator()
        start, goal = (
            simulator.keypoints(pose).ravel().tolist() for pose in (GOAL_POSE + 30, GOAL_POSE)
        )
        info = {"state": [100.0, 100.0], "environment_state": start, "action_bounds": BOUNDS}
        return BenchmarkInputs(
            policy_info=info,
            score_info=info | {"goal_state": [200.0, 200.0], "goal_environment_state": goal},
            score_action_candidates=np.random.default_rng(0).uniform(0, ARENA, (8, 10, 2)),
        )


class RandomProvider(_Reference):
    """Scores and targets by chance, `chunk` targets at a time."""

    def __init__(self, chunk: int = 8) -> None:
        if chunk < 1:
            raise WorldForgeError("chunk must be 1 or more")
        super().__init__("pusht-random", "Random costs and targets.")
        self._chunk = chunk

    def score_actions(
        self, *, info: Mapping[str, Any], action_candidates: Any
    ) -> ActionScoreResult:
        scores = _chance(info).random(len(_candidates(action_candidates))).tolist()
        return ActionScoreResult(self.name, scores, scores.index(min(scores)))

    def select_actions(self, *, info: Mapping[str, Any]) -> ActionPolicyResult:
        targets = _chance(info).uniform(0, ARENA, (self._chunk, 2)).tolist()
        return ActionPolicyResult(self.name, [Action.control(target) for target in targets])


class Planner(_Reference):
    """Knows the simulator itself. It needs `environment_state`, and a pusher at rest."""

    required_packages: ClassVar = {"gym_pusht": "gym-pusht", "pymunk": "pymunk"}

    def __init__(self) -> None:
        super().__init__("pusht-planner", "Costs and pushes from the simulator itself.")
        self._local = threading.local()

    @property
    def _simulator(self) -> Simulator:
        if not hasattr(self._local, "simulator"):
            self._local.simulator = Simulator()
        simulator: Simulator = self._local.simulator
        return simulator

    def score_actions(
        self, *, info: Mapping[str, Any], action_candidates: Any
    ) -> ActionScoreResult:
        (pusher, keypoints), goal = _state(info), _state(info, "goal_")
        pose = self._simulator.pose(keypoints)
        ends = (
            self._simulator.outcome(pusher, pose, each) for each in _candidates(action_candidates)
        )
        costs = [cost(end, goal) for end in ends]
        return ActionScoreResult(self.name, costs, costs.index(min(costs)))

    def select_actions(self, *, info: Mapping[str, Any]) -> ActionPolicyResult:
        from worldforge_suite_pusht.pushing import Pushing

        targets = Pushing(self._simulator).next_targets(*_state(info), info.get("seed", 0))
        return ActionPolicyResult(self.name, [Action.control(target) for target in targets])


def _chance(info: Mapping[str, Any]) -> np.random.Generator:
    """Draw by what is seen, so that equal requests get equal answers."""
    state = checked_array(info.get("state"), "state", (2,))
    return np.random.default_rng([info.get("seed", 0), *state.view(np.uint32).tolist()])


def _candidates(value: object) -> Floats:
    return checked_array(value, "action_candidates", ("candidates", "steps", 2), dtype="float64")


def _state(info: Mapping[str, Any], prefix: str = "") -> tuple[Floats, Floats]:
    pusher, keypoints = (
        checked_array(info.get(prefix + name), prefix + name, (size,), dtype="float64")
        for name, size in (("state", 2), ("environment_state", 16))
    )
    return pusher, keypoints.reshape(8, 2)
