"""Small providers and suites that really work, each wrong in one way."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from worldforge_builtin.mock import MockProvider
from worldforge_host import (
    Action,
    ActionPolicyResult,
    ActionScoreResult,
    EvaluationScenario,
    EvaluationSuite,
    PredictionPayload,
)


def payload(state, claim=1.0):
    return PredictionPayload(state, claim, claim, [], {}, 0.0)


class Exact:
    """A protocol object. It does what the mock does, and claims what it is told to."""

    name = "exact"
    profile = None

    def __init__(self, claim: float = 1.0):
        self.claim = claim

    def predict(self, world_state, action, steps):
        state = MockProvider().predict(world_state, self.distort(action), steps).state
        return payload(self.spoil(state), self.claim)

    def distort(self, action):
        return action

    def spoil(self, state):
        return state


class Frozen(Exact):
    name = "frozen"

    def distort(self, action):
        return Action("noop")


class Overshooting(Exact):
    name = "overshooting"

    def __init__(self, by: float = 35.0):
        super().__init__()
        self.by = by

    def distort(self, action):
        action.parameters.get("target", action.parameters.get("position"))["x"] += self.by
        return action


class Dropping(Exact):
    name = "dropping"

    def spoil(self, state):
        state["scene"]["objects"].popitem()
        return state


class Cloning(Exact):
    name = "cloning"

    def spoil(self, state):
        objects = state["scene"]["objects"]
        objects[f"clone{len(objects)}"] = {
            **next(iter(objects.values())),
            "id": f"clone{len(objects)}",
        }
        return state


class FailsToSpawn(Exact):
    name = "fails-to-spawn"

    def distort(self, action):
        if action.kind == "spawn_object":
            raise RuntimeError("out of cubes")
        return action


class HangsOnSpawn(Exact):
    """Hangs in a thread pool, which Python joins at exit. It makes a file to show that it does."""

    name = "hangs-on-spawn"

    def distort(self, action):
        if action.kind == "spawn_object":
            Path("hanging").touch()
            ThreadPoolExecutor().submit(threading.Event().wait).result()
        return action


class SleepsOnSpawn(Exact):
    name = "sleeps-on-spawn"

    def distort(self, action):
        if action.kind == "spawn_object":
            Path("hanging").touch()
            time.sleep(600)
        return action


class Noisy(Exact):
    name = "noisy"

    def distort(self, action):
        print("from Python")
        os.write(1, b"from native code\n")
        return action


class Leaky(Exact):
    name = "leaky"

    def __init__(self, api_key: str, url: str, weights: str):
        super().__init__()
        self.settings = (api_key, url, weights)

    def distort(self, action):
        if action.kind == "spawn_object":
            raise ConnectionError("{} was refused by {} for {}".format(*self.settings))
        return action

    def spoil(self, state):
        state["metadata"]["settings"] = list(self.settings[:2])
        return state


class Chooser:
    """Scores and proposes the same two candidates whatever it is asked."""

    name = "chooser"
    profile = None

    def __init__(self):
        self.scored = []

    def score_actions(self, *, info, action_candidates):
        self.scored.append(action_candidates)
        return ActionScoreResult(self.name, [0.5, 0.25], 1)

    def select_actions(self, *, info):
        near, far = [Action.move_to(1, 0, 0)], [Action.move_to(2, 0, 0)]
        return ActionPolicyResult(self.name, near, action_candidates=[near, far])


def suite_of(**evaluators):
    scenarios = [
        EvaluationScenario(name, f"About {name}.", (), each) for name, each in evaluators.items()
    ]
    return EvaluationSuite.custom(
        suite_id="made", name="Made", scenarios=scenarios, suite_version="1", claim_boundary="None."
    )


def passing(context):
    return context.outcome(score=1.0, passed=True)


def long_suite(scenarios: int = 50, padding: int = 0):
    def spawn(context):
        context.world.predict(Action.spawn_object(os.urandom(padding).hex() or "cube"))
        return passing(context)

    return suite_of(**{f"s{index}": spawn for index in range(scenarios)})


def leaky_suite(text: str):
    return suite_of(leak=lambda context: {"score": 0, "passed": False, "metrics": {"note": text}})


ODD_NAMES = ["=1+1", "a|b", "<script>alert(1)</script>", "抓取✅", '[x](y) *a* `b` &lt; "q"']


def odd_suite():
    def failing(context):
        name = context.scenario.name
        return context.outcome(score=0.5, passed=False, metrics={name: name})

    return suite_of(**dict.fromkeys(ODD_NAMES, failing))
