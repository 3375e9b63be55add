"""A seeded suite, and providers whose behaviour over episodes and processes can be watched."""

import os
import random
import signal
import time
from pathlib import Path

import numpy as np

from worldforge_host import (
    Action,
    ActionPolicyResult,
    EmbeddingResult,
    EvaluationScenario,
    EvaluationSuite,
)


def lottery(threshold: float = 0.5, calls: int = 2):
    """An episode passes if the last answer to a seeded number is over the threshold."""

    def draw(context):
        chance = random.Random(context.seed)
        for _ in range(calls):
            (answer,) = context.forge.embed(context.provider, text=repr(chance.random())).vector
        return context.outcome(score=answer, passed=answer > threshold, metrics={"answer": answer})

    scenarios = [EvaluationScenario(name, "", ["embed"], draw) for name in ("first", "second")]
    return EvaluationSuite("Lottery", scenarios)


class Echo:
    """Answers with the number, less `loss` and a millionth for each call since its last reset."""

    name = "echo"
    profile = None

    def __init__(
        self, loss: float = 0.0, pause: float = 0.0, fatal_above: float = 1.0, api_key: str = ""
    ):
        self.loss, self.pause, self.fatal_above, self.calls = loss, pause, fatal_above, 0
        with Path("built").open("a") as built:
            print(os.getpid(), file=built)

    def reset(self):
        self.calls = 0

    def embed(self, *, text):
        time.sleep(self.pause)
        self.calls += 1
        if float(text) > self.fatal_above:
            os.kill(os.getpid(), signal.SIGKILL)
        return EmbeddingResult(
            self.name, "m", [max(0.0, float(text) - self.loss - self.calls / 1e6)]
        )


class Viewer:
    name = "viewer"
    profile = None

    def select_actions(self, *, info):
        return ActionPolicyResult(self.name, [Action.control([info["frame"].mean()])])


def pictures():
    def look(context):
        frame = np.full((40, 30, 3), context.episode, np.uint8)
        context.forge.select_actions(context.provider, info={"frame": frame, "state": np.ones(2)})
        context.attach_images("<b>seen</b>", {f"frame {context.episode}": frame})
        context.attach_plot("Path", {"<i>": [(0, 0), (1, context.episode)]}, x="a&b", style="map")
        return context.outcome(score=1 - context.episode / 10, passed=True)

    return EvaluationSuite(
        "Pictures", [EvaluationScenario("look", "", ["policy"], look)], episodes=4
    )
