"""A suite that sends one value in each scenario, and a provider that answers with its `repr`."""

import enum

import numpy as np

from worldforge_host import ActionScoreResult, EvaluationScenario, EvaluationSuite

Mode = enum.Enum("Mode", {"FAST": "fast"})


class Describer:
    name, profile = "describer", None

    def score_actions(self, *, info, action_candidates):
        return ActionScoreResult(self.name, [1.0], 0, metadata={"saw": repr(info["value"])})


def asking(values):
    def ask(context):
        info = {"value": values[context.scenario.name]}
        result = context.forge.score_actions(context.provider, info=info, action_candidates=[0])
        return context.outcome(score=1.0, passed=True, metrics=result.metadata)

    scenarios = [EvaluationScenario(name, "", ["score"], ask) for name in values]
    return EvaluationSuite("Asking", scenarios)


def look_alikes(other: bool = False):
    pairs = {
        "keys": ({0: 1.0}, {0: 2.0}),
        "path": ("/data/demo_0/obs", "/data/demo_1/obs"),
        "tuple": ((1, (2, 3)), [1, [2, 3]]),
        "scalar": (np.float32(0.5), 0.5),
        "words": ({"cookie_box": "on_table"}, {"cookie_box": "in_hand"}),
        "frame": (b"/tmp/a token=1abc", b"/tmp/b token=2abc"),
        "enum": (Mode.FAST, "fast"),
    }
    return asking({name: pair[other] for name, pair in pairs.items()})


class Unknown:
    def __repr__(self):
        return "unknown"


def unmatchable():
    return asking({"object": Unknown(), "secret": {"password": "sesame"}})


def tensors(other: bool = False):
    import torch

    ones = torch.full((2,), 1.0 + other)
    return asking(
        {
            "float32": ones,
            "bfloat16": ones.bfloat16(),
            "float16": ones.half(),
            "in a graph": {"state": (ones.clone().requires_grad_() * 1,)},
            "or an array": np.ones(2, "f4") if other else ones,
        }
    )
