"""Suites and policies whose truth is known: a policy's skill is its rate of success."""

import os
import random

from worldforge_host import EvaluationScenario, EvaluationSuite, Metric

SUCCESS, LOSS = Metric("success", low=0, high=1), Metric("loss", False, low=0)


def _scenarios(evaluate, count):
    return [EvaluationScenario(f"task-{n}", "", ["policy"], evaluate) for n in range(count)]


def _played(context):
    luck = random.Random(context.seed).random()
    skill = float(context.forge.act(context.provider, luck))
    return {"success": luck < skill, "loss": luck**-4 / skill}


def tasks(count: int = 1, has_success: bool = True, horizons: int = 0):
    names = [f"{kind}@{n}" for kind in "abcde" for n in range(horizons)]

    def evaluate(context):
        metrics = _played(context)
        if not has_success:
            del metrics["success"]
        return context.outcome(metrics=metrics | dict.fromkeys(names, metrics["loss"]))

    declared = [SUCCESS, LOSS, *map(Metric, names)]
    return EvaluationSuite("Tasks", _scenarios(evaluate, count), metrics=declared, episodes=20)


def scored():
    """Declares nothing, and always passes."""

    def evaluate(context):
        loss = _played(context)["loss"]
        return context.outcome(score=1 / (1 + loss), passed=True, metrics={"loss": loss})

    return EvaluationSuite("Scored", _scenarios(evaluate, 1), episodes=20)


def passing():
    """Declares nothing, and passes as often as the policy succeeds."""

    def evaluate(context):
        success = _played(context)["success"]
        return context.outcome(score=float(success), passed=success)

    return EvaluationSuite("Passing", _scenarios(evaluate, 1), episodes=10)


def random_starts():
    """No seed repeats a start, as on a real robot."""

    def evaluate(context):
        context.mark_start(os.urandom(8))
        return context.outcome(metrics=_played(context))

    return EvaluationSuite("Random", _scenarios(evaluate, 1), metrics=[SUCCESS], episodes=40)


class Skilled:
    def __init__(self, skill: float = 0.5, crashes_above: float = 1.0):
        self.skill, self.crashes_above = skill, crashes_above

    def act(self, observation):
        return self.skill if observation <= self.crashes_above else 1 / 0


def flags(suite="tasks", **skills):
    """The flags of `wf eval` for a copy of this file named c.py."""
    found = ["eval", "--suite", f"c.py:{suite}"]
    for name, skill in skills.items():
        found += ["--policy", f"{name}=c.py:Skilled", "--option", f"{name}.skill={skill}"]
    return found
