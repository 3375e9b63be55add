"""A suite that sends two 224 px frames with every call, all different, and a policy for it."""

import numpy as np
from numpy.typing import NDArray

from worldforge_host import (
    Action,
    ActionPolicyResult,
    EvaluationContext,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
    JSONDict,
)

_SIDE = 224


class Still:
    name = "still"
    profile = None

    def select_actions(self, *, info: JSONDict) -> ActionPolicyResult:
        return ActionPolicyResult(self.name, [Action.control([float(info["step"]), 0.0])])


def _panorama() -> NDArray[np.uint8]:
    """Shaded tiles with a little grain, which compress about as a rendered scene does."""
    generator = np.random.default_rng(0)
    tiles = generator.integers(0, 200, (32, 32, 3)).repeat(32, axis=0).repeat(32, axis=1)
    shade = np.add.outer(np.arange(1024), np.arange(1024)) // 6 % 48
    grain = generator.random((1024, 1024)) < 0.1
    panorama: NDArray[np.uint8] = (tiles + (shade + grain)[..., None]).astype(np.uint8)
    return panorama


def cameras(calls: int) -> EvaluationSuite:
    panorama = _panorama()

    def frame(number: int) -> NDArray[np.uint8]:
        top, left = divmod(number, 1024 - _SIDE)
        return panorama[top : top + _SIDE, left : left + _SIDE].copy()

    def watch(context: EvaluationContext) -> EvaluationScenarioOutcome:
        for step in range(calls):
            info = {"step": step, "front": frame(2 * step), "wrist": frame(2 * step + 1)}
            context.forge.select_actions(context.provider, info=info)
        return context.outcome(score=1.0, passed=True)

    return EvaluationSuite("Cameras", [EvaluationScenario("watch", "Look.", ["policy"], watch)])
