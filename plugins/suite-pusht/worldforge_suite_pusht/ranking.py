"""`pusht-ranking`: do a provider's costs order action sequences as their real outcomes do?"""

from functools import cached_property
from typing import Literal

import numpy as np

from worldforge_host import (
    EvaluationContext,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
    JSONDict,
    ProviderError,
    WorldForgeError,
)
from worldforge_suite_pusht.simulator import (
    ARENA,
    BOUNDS,
    Floats,
    Simulator,
    centre_of,
    distance,
    rotation,
)

_LEAST_CORRELATION = 0.5
_MOST_REGRET = 0.5
# Just clear of the block's corners.
_START_DISTANCE = 95.0
# The pusher lags behind its target, and needs these steps to catch up with the last one.
_SETTLING_STEPS = 5
_SPARE_SEQUENCES = 4


def ranking_suite(
    observation: Literal["state", "pixels", "both"] = "both",
    candidates: int = 64,
    steps: int = 20,
    frame_size: int = 96,
) -> EvaluationSuite:
    if not (8 <= candidates <= 2000 and 10 <= steps <= 10_000 and 16 <= frame_size <= 512):
        raise WorldForgeError(
            "candidates must be 8 to 2000, steps 10 to 10,000, frame_size 16 to 512"
        )
    description = (
        f"Scores have a rank correlation of {_LEAST_CORRELATION} or more with the simulated costs, "
        f"and the best candidate has a regret of {_MOST_REGRET} at most."
    )
    evaluator = _Ranking(observation, candidates, steps, frame_size)
    return EvaluationSuite.custom(
        suite_id="pusht-ranking",
        name="PushT Ranking Suite",
        suite_version="pusht-ranking:1",
        episodes=10,
        claim_boundary=(
            "This suite checks the order of short pushes in one 2-D simulator. It says nothing of "
            "long plans, physical fidelity, media quality, safety or performance on a real robot."
        ),
        metric_semantics=(
            "All candidates take the pusher to one place. A candidate's true cost is the mean "
            "distance in pixels of the block's corners from the goal. The score is Spearman's "
            "correlation, or 0 if that is negative. Constant scores have a correlation of 0. "
            "Regret is the chosen candidate's excess cost: 0 for the best, 1 for an average one."
        ),
        scenarios=[EvaluationScenario("reach-goal", description, ["score"], evaluator)],
    )


class _Ranking:
    def __init__(self, observation: str, candidates: int, steps: int, frame_size: int) -> None:
        self._observation, self._frame_size = observation, frame_size
        self._candidates, self._steps = candidates, steps

    @cached_property
    def _simulator(self) -> Simulator:
        return Simulator(self._frame_size)

    def __call__(self, context: EvaluationContext) -> EvaluationScenarioOutcome:
        chance, simulator = np.random.default_rng(context.seed), self._simulator
        pose = np.array([*chance.uniform(200, 312, 2), chance.uniform(-np.pi, np.pi)])
        pusher = centre_of(pose) + rotation(chance.uniform(-np.pi, np.pi))[0] * _START_DISTANCE
        sequences = self._sequences(chance, pusher, centre_of(pose))
        outcomes = [simulator.outcome(pusher, pose, each) for each in sequences]
        targets, ends = sequences[: self._candidates], outcomes[: self._candidates]
        # The goal is the end of a spare sequence, so it can be reached and is no candidate's.
        # With a typical one, liking the most ordinary path would pass for knowing the block.
        spare = max(outcomes[self._candidates :], key=lambda each: _costs(ends, each).mean())
        # What is left of the pusher's lag would hint at the goal's path.
        goal = (targets[0, -1].copy(), spare[1])
        info = self._info((pusher, simulator.keypoints(pose)), goal)
        context.mark_start([pusher, pose, targets])
        result = context.forge.score_actions(context.provider, info=info, action_candidates=targets)
        if len(result.scores) != len(targets):
            raise ProviderError(
                f"{len(result.scores)} scores came back for {len(targets)} candidates"
            )
        true = _costs(ends, goal)
        predicted = np.array(result.scores) * (1 if result.lower_is_better else -1)
        points = {"candidates": np.column_stack([true, predicted])}
        points["chosen"] = points["candidates"][[result.best_index]]
        labels = {"x": "true cost (px)", "y": "predicted cost"}
        context.attach_plot("Predicted against true cost", points, style="points", **labels)
        frames = {
            "start": simulator.frame(pusher, pose),
            "goal": self._frame(goal),
            "chosen": self._frame(ends[result.best_index]),
        }
        context.attach_images("Start, goal, and the end of the chosen candidate", frames)
        correlation, excess = spearman(predicted, true), true[result.best_index] - true.min()
        regret = excess / (true.mean() - true.min())
        return context.outcome(
            score=max(0.0, correlation),
            passed=correlation >= _LEAST_CORRELATION and regret <= _MOST_REGRET,
            metrics={
                "rank_correlation": correlation,
                "top1_regret": regret,
                "top1_regret_px": excess,
            },
        )

    def _sequences(self, chance: np.random.Generator, pusher: Floats, centre: Floats) -> Floats:
        """Curves through the block that share their end, so that only contact tells them apart."""
        way = (centre - pusher) * chance.uniform(1.2, 1.6)
        shape = (self._candidates + _SPARE_SEQUENCES, 1, 2)
        bends, wiggles = chance.normal(0, 45, shape), chance.normal(0, 25, shape)
        moving = self._steps - _SETTLING_STEPS
        share = np.minimum(np.arange(1, self._steps + 1) / moving, 1)[:, None]
        detours = np.sin(np.pi * share) * bends + np.sin(2 * np.pi * share) * wiggles
        # Rounding leaves no trace of a detour in the last target.
        curves = pusher + share * way + detours.round(9)
        return np.asarray(curves.clip(0, ARENA))

    def _info(self, start: tuple[Floats, Floats], goal: tuple[Floats, Floats]) -> JSONDict:
        info: JSONDict = {"state": start[0].tolist(), "action_bounds": BOUNDS}
        if self._observation != "pixels":
            info["environment_state"] = start[1].ravel().tolist()
            info["goal_state"] = goal[0].tolist()
            info["goal_environment_state"] = goal[1].ravel().tolist()
        if self._observation != "state":
            info |= {"frame": self._frame(start), "goal_frame": self._frame(goal)}
        return info

    def _frame(self, state: tuple[Floats, Floats]) -> object:
        return self._simulator.frame(state[0], self._simulator.pose(state[1]))


def cost(end: tuple[Floats, Floats], goal: tuple[Floats, Floats]) -> float:
    """The pusher does not count: where it ends can be told without a model of the block."""
    return distance(end[1], goal[1])


def _costs(ends: list[tuple[Floats, Floats]], goal: tuple[Floats, Floats]) -> Floats:
    return np.array([cost(end, goal) for end in ends])


def spearman(one: Floats, other: Floats) -> float:
    """Tied values share their mean rank. With a constant side the correlation is 0."""
    ranks = []
    for values in (one, other):
        _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
        ranks.append((sizes.cumsum() - (sizes - 1) / 2)[group])
    return float(np.corrcoef(ranks)[0, 1]) if all(map(np.ptp, ranks)) else 0.0
