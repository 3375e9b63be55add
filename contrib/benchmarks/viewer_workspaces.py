"""The workspaces that viewer_scale.py browses. They differ only in their number of runs."""

import random
from pathlib import Path

from cameras import Still, cameras
from worldforge_host import (
    EvaluationContext,
    EvaluationScenario,
    EvaluationScenarioOutcome,
    EvaluationSuite,
    Metric,
    evaluate,
)


def fill(workspace: Path, runs: int, long_calls: int) -> None:
    """Make runs of 20 episodes and 1,000 calls, then `long` and `short`, with frames."""
    scenario = EvaluationScenario("settle", "Return to zero.", ["policy"], _settle)
    suite = EvaluationSuite("Settling", [scenario], metrics=[Metric("return")], episodes=20)
    for number in range(runs):
        tags = {"step": number // 5 % 20, "seed": number % 5}
        name = f"sweep-{10 * number // runs}"
        evaluate(suite=suite, policy=damp, seed=number, name=name, tags=tags, workspace=workspace)
    evaluate(suite=cameras(long_calls), provider=Still(), name="long", workspace=workspace)
    evaluate(suite=cameras(50), provider=Still(), episodes=20, name="short", workspace=workspace)


def damp(observation: float) -> float:
    return -observation / 10


def _settle(context: EvaluationContext) -> EvaluationScenarioOutcome:
    position, total = random.Random(context.seed).uniform(-1, 1), 0.0
    for _ in range(50):
        position += context.forge.act(context.provider, position)
        total -= abs(position)
    return context.outcome(metrics={"return": total})
