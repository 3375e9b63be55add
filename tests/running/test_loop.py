import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import OrderEnforcing, TimeLimit

from support.environments import Line, Mixer, forward
from support.logs import query
from worldforge_host import (
    Action,
    ActionPolicyResult,
    EvaluationScenario,
    EvaluationSuite,
    Metric,
    WorldForgeError,
    describe_space,
    run_episode,
    step_limit,
)


class Acting:
    name = "policy"

    def __init__(self, act):
        self.act = act


class Selecting:
    name, profile = "policy", None

    def __init__(self, *actions):
        self.actions, self.infos = list(actions), []

    def select_actions(self, *, info):
        self.infos.append(info)
        return ActionPolicyResult(self.name, self.actions)


@pytest.fixture
def run(forge):
    """Run one episode. Return the loop's result and the seed, or the error and whose it is."""

    def run_one(environment, provider, **keywords):
        ended = []

        def evaluate(context):
            ended.append((run_episode(context, environment, **keywords), context.seed))
            return context.outcome(metrics=ended[0][0].metrics)

        forge.register(Acting(provider) if callable(provider) else provider)
        scenario = EvaluationScenario("one", "", ["policy"], evaluate)
        suite = EvaluationSuite("loop", [scenario], metrics=[Metric("return")])
        report = suite.run_report("policy", forge=forge)
        if ended:
            return ended[0]
        ((source,),) = query("SELECT payload ->> 'error_source' FROM events WHERE phase = 'error'")
        return report.results[0].error, source

    return run_one


def test_a_chunk_is_cut_at_chunk_steps_and_at_the_end(run):
    line, chunk = Line(), np.array([[0.25], [0.5], [3.0], [np.nan]])
    result, _ = run(line, lambda observation: chunk, max_steps=8, chunk_steps=3)
    assert np.ravel(line.taken).tolist() == [0.25, 0.5, 3.0] * 2 + [0.25, 0.5]
    assert (result.policy_calls, result.steps, result.total_reward) == (3, 8, 8.25)
    assert result.actions_out_of_bounds == 2


@pytest.mark.parametrize(
    ("environment", "max_steps", "expected"),
    [
        (Line(ends_at=2), 5, (2, True, False)),
        (Line(ends_at=5), 5, (5, True, False)),
        (Line(), 5, (5, False, True)),
        (TimeLimit(Line(), 3), 5, (3, False, True)),
        (OrderEnforcing(TimeLimit(Line(), 3)), None, (3, False, True)),
    ],
)
def test_episode_ends_by_termination_or_truncation(run, environment, max_steps, expected):
    result, _ = run(environment, lambda observation: np.ones((4, 1)), max_steps=max_steps)
    assert (result.steps, result.terminated, result.truncated) == expected


def test_a_limit_comes_from_the_spec_a_wrapper_or_max_steps():
    pendulum = gymnasium.make("Pendulum-v1")
    assert [step_limit(pendulum, most) for most in (None, 7, 999)] == [200, 7, 200]
    bare = Line()
    with pytest.raises(WorldForgeError, match=r"no time limit.*max_steps"):
        step_limit(bare)
    bare.spec = pendulum.spec
    assert step_limit(bare) == 200


@pytest.mark.parametrize(
    ("infos", "last", "any_step"),
    [
        ([], None, None),
        ([{"other": 1}] * 3, None, None),
        ([{"success": 0.0}, {"success": 1.0}, {"success": 0.0}], False, True),
        ([{}, {}, {"is_success": np.True_}], True, True),
        ([{"is_success": True}], False, True),
        ([{"is_success": np.float32(0)}], False, False),
    ],
)
@pytest.mark.parametrize("rule", ["last", "any"])
def test_success_is_measured_at_the_last_step_or_at_any_step(run, infos, last, any_step, rule):
    result, _ = run(Line(infos), forward, max_steps=3, success=rule)
    assert result.success is (last if rule == "last" else any_step)
    assert result.metrics.get("success") == result.success


@pytest.mark.parametrize(
    ("environment", "says"),
    [
        (Line(fault="reset"), "failed in reset(): OSError: no licence"),
        (Line(fault="old reset"), "must return (observation, info)"),
        (Line(fault="step"), "failed in step 1: RuntimeError: unstable"),
        (Line(fault="old step"), "expected 5, got 4"),
        (Line(fault="reward"), "the reward must be finite"),
        (Line(fault="observation"), "the observation for step 1 holds a NaN"),
        (Line([{"success": "no"}]), "success must be true or false, not 'no'"),
    ],
)
def test_a_failing_environment_is_not_blamed_on_the_policy(run, environment, says):
    error, source = run(environment, lambda seen: seen * 0, max_steps=3)
    assert says in error
    assert source == "environment"


def test_a_bad_action_is_the_providers_error_and_is_not_taken(run):
    line, answers = Line(), iter([[1.0], [np.nan]])
    error, source = run(line, lambda observation: next(answers), max_steps=3)
    assert "step 1: the action must be finite" in error
    assert (source, len(line.taken)) == ("provider", 1)


def test_a_policy_gets_the_keywords_it_names_and_not_the_environments_seed(run):
    seen = []

    def act(observation, instruction, seed, action_space):
        seen.append(seed)
        assert (instruction, action_space) == ("go", describe_space(Line.action_space))
        return [0.0]

    _, seed = run(Line(), act, max_steps=3, instruction="go")
    assert len({seed, *seen}) == 4


def test_an_observation_is_made_only_when_the_policy_is_asked(run):
    observed = []

    def observe(place):
        observed.append(place[0])
        return {"twice": 2 * place}

    def act(observation):
        return np.full((4, 1), observation["twice"] / 10)

    run(Line(), act, max_steps=8, observe=observe, reset_options={"start": 5})
    assert observed == [5, 9]


@pytest.mark.parametrize(
    ("kind", "action", "arrives"),
    [
        ("matrix", Action.control([0, 0.5, 1, 0]), [[0, 0.5], [1, 0]]),
        ("discrete", Action.control([2]), 2),
        ("multi-binary", Action.control([1, 0, 1]), [1, 0, 1]),
        ("text", Action("control", {"values": "ab"}), "ab"),
    ],
)
def test_select_actions_runs_in_the_same_loop(run, kind, action, arrives):
    taken, mixer, provider = [], Mixer(kind), Selecting(action, action)
    mixer.step = lambda action: (taken.append(action), 0, False, False, {})
    result, seed = run(mixer, provider, max_steps=3, instruction="go")
    assert [np.asarray(action).tolist() for action in taken] == [arrives] * 3
    assert result.policy_calls == 2
    assert provider.infos[0].keys() == {"observation", "instruction", "seed", "action_space"}
    assert np.array_equal(provider.infos[0]["observation"], mixer.reset(seed=seed)[0])


@pytest.mark.parametrize(
    ("action", "says"),
    [(Action.move_to(0, 0, 0), "Action.control"), (Action.control([0.5]), "an integer from")],
)
def test_a_selected_action_of_another_kind_is_refused(run, action, says):
    error, source = run(Mixer("discrete"), Selecting(action), max_steps=1)
    assert says in error
    assert source == "provider"


def test_any_object_with_reset_and_step_works_without_gymnasium():
    program = """
import sys
from worldforge_host import *

class Counter:
    def reset(self, seed): return 0, {}
    def step(self, action): return action, action, False, False, {}

class Next:
    name = "next"
    def act(self, observation): return observation + 1

def evaluate(context):
    return context.outcome(metrics=run_episode(context, Counter(), max_steps=4).metrics)

forge = WorldForge()
forge.register(Next())
scenario = EvaluationScenario("s", "", [], evaluate)
suite = EvaluationSuite("s", [scenario], metrics=[Metric("return")])
(result,) = suite.run_report("next", forge=forge).results
print(result.metrics["return"], "gymnasium" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "10.0 False\n"


def test_a_suite_with_numbered_starts_counts_its_seeds(forge):
    scenario = EvaluationScenario("one", "", [], lambda c: c.outcome(metrics={"seed": c.seed}))
    suite = EvaluationSuite(
        "s", [scenario], metrics=[Metric("seed")], episodes=3, counts_seeds=True
    )

    def seeds(**plan):
        return [
            one.metrics["seed"] for one in suite.run_report("mock", forge=forge, **plan).results
        ]

    assert [seeds(), seeds(episodes=2, seed=2), seeds(seeds=[9])] == [[0, 1, 2], [6, 7], [9]]
