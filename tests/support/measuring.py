"""A suite that declares its metrics, and policies that import nothing of the host."""

import numpy as np

from worldforge_host import EvaluationScenario, EvaluationSuite, Metric


def targets(steps: int = 3, reports_hits: bool = True):
    """The policy is shown a number, and should answer with it."""

    def evaluate(context):
        error = 0.0
        for shown in np.random.default_rng(context.seed).random((steps, 1)):
            action = context.forge.act(
                context.provider, shown, instruction="repeat", seed=context.seed
            )
            error += float(abs(action - shown)[0])
        hit = {"hit": error < 0.5} if reports_hits else {}
        return context.outcome(metrics={"error": error, **hit, "calls": steps})

    metrics = [Metric("hit", low=0, high=1), Metric("error", False, "metres", low=0)]
    scenario = EvaluationScenario("repeat", "", ["policy"], evaluate)
    return EvaluationSuite("Targets", [scenario], metrics=metrics, packages=["numpy"], episodes=4)


def act(observation):
    return observation


def half(observation):
    return observation / 2


def crashes_on_odd_seeds(observation, seed):
    return observation if seed % 2 == 0 else 1 / 0


class Scaled:
    def __init__(self, gain: float = 1.0):
        self.gain = gain

    def act(self, observation, *, instruction):
        assert instruction == "repeat"
        return self.gain * observation

    def predict(self):
        """Not the host's `predict`."""
