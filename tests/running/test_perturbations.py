"""`--perturb`, against bare loops that are written from the manual."""

import shutil
from hashlib import sha256
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from support import imagined, world_models
from support.commands import FAKES, wf
from support.environments import Line, swing
from support.logs import query, tamper
from worldforge_host import (
    EvaluationScenario,
    EvaluationSuite,
    Metric,
    WorldForgeError,
    agreement,
    evaluate,
    replay,
    run_episode,
)
from worldforge_host.reading import Log

STEPS = 25
PENDULUM = {"env": "Pendulum-v1", "options": {"control.max_steps": STEPS}, "seeds": [3, 4, 5]}


def noise_of(seed):
    return np.random.default_rng(
        int.from_bytes(sha256(f"perturbation:{seed}".encode()).digest()[:8])
    )


def bare_loop(factor, level, seed):
    environment, noise = gymnasium.make("Pendulum-v1"), noise_of(seed)
    history, total, seen, last = [environment.reset(seed=seed)[0]], 0.0, None, None
    for step in range(STEPS):
        if not (factor == "dropped_frames" and step and noise.random() < level):
            seen = history[max(0, step - level) if factor == "delay" else step]
        if factor == "observation_noise":
            seen = (seen + noise.normal(0, level, 3)).astype(np.float32)
        action = swing(seen)
        if factor == "sticky_actions" and step and noise.random() < level:
            action = last
        if factor == "action_noise":
            action = np.clip(action + 2 * noise.normal(0, level, 1), -2, 2).astype(np.float32)
        if factor == "action_gain":
            action = (level * action.astype(float)).astype(np.float32)
        observation, reward, *_ = environment.step(last := action)
        history.append(observation)
        total += reward
    return total


class Swinger:
    def act(self, observation):
        return np.clip(-4 * observation[..., 1:2] - observation[..., 2:3], -2, 2)

    act_batch = act


def returns(report):
    return [result.metrics["return"] for result in report.results]


def recording(report):
    run = Log().run(report.run_id)
    return run.recording(run.episodes[0])


LEVELS = {
    "delay": 3,
    "observation_noise": 0.2,
    "dropped_frames": 0.5,
    "sticky_actions": 0.5,
    "action_noise": 0.3,
    "action_gain": 0.5,
}


@pytest.mark.parametrize("num_envs", [1, 2])
def test_each_factor_equals_a_bare_loop_and_all_share_one_clean_run(num_envs):
    perturb = {factor: [level] for factor, level in LEVELS.items()}
    clean, *others = evaluate(
        policy=Swinger, perturb=perturb, num_envs=num_envs, **PENDULUM
    ).reports
    assert returns(clean) == returns(evaluate(policy=Swinger, **PENDULUM))
    assert clean.provenance.tags == dict.fromkeys(LEVELS, "0") | {"action_gain": "1"}
    for (factor, level), report in zip(LEVELS.items(), others, strict=True):
        assert returns(report) == [bare_loop(factor, level, seed) for seed in PENDULUM["seeds"]]
        assert returns(report) != returns(clean)
        assert report.provenance.tags == {factor: str(level)}
        for text in (report.to_markdown(), report.to_html(), report.to_csv(), report.to_junit()):
            assert f"{factor}={level}" in text


def test_the_log_holds_what_the_policy_saw_and_what_was_applied():
    done = evaluate(
        env=Line,
        policy=lambda _: np.ones(1),
        options={"control.max_steps": 4},
        seeds=[0],
        perturb={"delay": [2], "action_gain": [0.25]},
    )
    _, late, weak = map(recording, done.reports)
    # The environment moves its one array in place.
    assert [call.request["observation"][0] for call in late.calls()] == [0, 0, 0, 1]
    assert weak.steps().actions.ravel().tolist() == weak.steps().rewards.tolist() == [0.25] * 4


@pytest.mark.parametrize(
    ("delay", "chunk_steps", "applied"),
    [
        (2, None, [1, 2, 3, 4, 3, 4, 3, 4]),
        (9, None, [1, 2, 3, 4, 4, 4, 4, 4]),
        (1, 2, [1, 2, 2, 3] + [2, 3] * 2),
    ],
)
def test_a_late_chunk_loses_the_actions_whose_time_has_passed(delay, chunk_steps, applied):
    done = evaluate(
        env=Line,
        policy=lambda _: np.array([[1.0], [2], [3], [4]]) / 4,
        options={"control.max_steps": 8, "control.chunk_steps": chunk_steps},
        seeds=[0],
        perturb={"delay": [delay]},
    )
    assert (4 * recording(done.reports[1]).steps().rewards).tolist() == applied


class Robot(gymnasium.Env):
    action_space = spaces.Dict({"arm": spaces.Box(2, 4, (2,)), "grip": spaces.Discrete(2)})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        cameras = {
            "top": np.full((32, 32, 3), 100, np.uint8),
            "wrist": np.full((3, 32, 32), 0.5, np.float32),
        }
        self.observation = {"pixels": cameras, "state": np.ones(3000, np.float32), "count": 7}
        return self.observation, {}

    def step(self, action):
        return self.observation, action["arm"][0] + action["grip"], True, False, {}


def test_a_factor_changes_only_its_own_parts_of_a_dict():
    seen = []

    def policy(observation, instruction):
        seen.append(
            (observation["pixels"], observation["state"], observation["count"], instruction)
        )
        return {"arm": np.full(2, 4.0), "grip": 1}

    perturb = {"pixel_noise": [10], "observation_noise": [2], "blank": ["top", "instruction"]}
    options = {"control.max_steps": 1, "control.instruction": "lift"}
    done = evaluate(
        env=Robot,
        policy=policy,
        options=options,
        episodes=1,
        perturb=perturb | {"action_gain": [0.5]},
    )
    spreads = [[one["top"].std(), 255 * one["wrist"].std(), state.std()] for one, state, *_ in seen]
    assert np.array(spreads[:3]) == pytest.approx(
        np.array([[0, 0, 0], [10, 10, 0], [0, 0, 2]]), rel=0.05
    )
    assert [(one["top"].dtype.name, state.dtype.name, count) for one, state, count, _ in seen] == [
        ("uint8", "float32", 7)
    ] * 6
    assert [(one["top"].any(), one["wrist"].all(), text) for one, *_, text in seen[3:5]] == [
        (False, True, "lift"),
        (True, True, ""),
    ]
    assert (returns(done.reports[0]), returns(done.reports[-1])) == ([5], [4.5])


@pytest.mark.parametrize(
    ("env", "perturb", "message"),
    [
        ("Pendulum-v1", {"pixel_noise": [1]}, "needs an image"),
        ("FrozenLake-v1", {"observation_noise": [1]}, "needs a state of floats"),
        ("CartPole-v1", {"delay": [1], "action_noise": [1]}, "not continuous"),
        ("Pendulum-v1", {"blank": ["instruction"]}, "has no instruction"),
        ("Pendulum-v1", {"blank": ["wrist"]}, "needs the key 'wrist'"),
        ("Pendulum-v1", {"delay": [1.5]}, "a whole number"),
        ("Pendulum-v1", {"delay": [1, 1.0]}, "more than once"),
        ("Pendulum-v1", {"sticky_actions": [25]}, "a chance from 0 to 1"),
        ("Pendulum-v1", {"action_noise": ["nan"]}, "a number from 0"),
        ("Pendulum-v1", {"dealy": [1]}, "one of delay"),
        ("Pendulum-v1", {"missing.py:wrap": [1]}, "no file"),
        (None, {"delay": [1]}, "run_episode"),
    ],
)
def test_what_cannot_apply_is_refused_before_any_run(env, perturb, message):
    with pytest.raises(WorldForgeError, match=message):
        evaluate(env=env, perturb=perturb)
    assert not Path(".worldforge/events.sqlite3").exists() or not query("SELECT * FROM runs")


def heavier(environment, level):
    environment.unwrapped.g *= 1 + level
    return environment


@pytest.mark.parametrize("reuse_env", [False, True])
def test_the_users_function_changes_each_simulator_once(reuse_env):
    settings = PENDULUM | {"options": {"control.max_steps": STEPS, "control.reuse_env": reuse_env}}
    done = evaluate(policy=swing, perturb={heavier: [0.5]}, **settings)
    settings["options"]["control.env_kwargs.g"] = 15
    assert returns(done.reports[1]) == returns(evaluate(policy=swing, **settings))
    assert done.reports[1].provenance.tags == {"heavier": "0.5"}


def test_a_simulator_that_the_users_function_has_changed_serves_no_other_factor():
    one, settings = gymnasium.make("Pendulum-v1"), PENDULUM | {"policy": swing}
    perturb = {heavier: [1], "delay": [1]}
    with pytest.raises(WorldForgeError, match="could change your environment"):
        evaluate(perturb=perturb, **settings | {"env": one})
    assert one.unwrapped.g == 10

    late = evaluate(perturb=perturb, **settings | {"env": lambda: one}).reports[-1]
    assert all("heavier=1 has changed this" in result.error for result in late.results)


def test_a_planner_sees_only_what_the_perturbation_lets_through():
    histories = []

    def model(observations, actions):
        histories.append(observations[-1].tolist())
        return world_models.swing(observations, actions)

    options = {"mpc.cost": world_models.swing_cost, "mpc.max_steps": 3, "mpc.rounds": 1}
    evaluate(
        suite="mpc",
        env="Pendulum-v1",
        model=model,
        options=options,
        episodes=1,
        perturb={"delay": [2]},
    )
    clean, late = histories[-6:-3], histories[-3:]
    assert (clean[0] != clean[1], late) == (True, [clean[0]] * 3)


def test_an_exact_world_model_gives_the_real_returns_under_each_factor():
    shared = {
        "env": "Pendulum-v1",
        "policy": Swinger,
        "seeds": [3, 4],
        "perturb": {factor: [level] for factor, level in LEVELS.items()},
    }
    options = {"imagined.judge": imagined.swing_judge, "imagined.max_steps": STEPS}
    dreamt = evaluate(model=imagined.Swing, options=options, num_envs=2, **shared)
    for (factor, level), report in zip(LEVELS.items(), dreamt.reports[1:], strict=True):
        assert returns(report) == pytest.approx(
            [bare_loop(factor, level, seed) for seed in (3, 4)], rel=1e-3
        )
    real = evaluate(policy=Swinger, **PENDULUM)
    with pytest.raises(WorldForgeError, match="perturbed by delay=3"):
        agreement(real.run_id, dreamt.run_ids[1])


def test_a_delay_leaves_the_baseline_of_imitation_as_it_was():
    steps = np.arange(1.0, 8)[None, :, None]
    np.savez("data.npz", observations=steps, actions=steps[:, :-1] ** 2)
    done = evaluate(dataset="data.npz", policy=lambda seen: seen**2, perturb={"delay": [1]})
    clean, late = (report.results[0].metrics for report in done.reports)
    assert (clean["action_l1"], late["action_l1"]) == (0, pytest.approx(35 / 6))
    assert clean["copy_action_l1"] == late["copy_action_l1"] == 7


def test_the_answer_names_the_first_worse_level_and_the_change_of_places():
    class Bold:
        def act(self, observation):
            return np.array([1.0 if observation[0] % 1 == 0 else -1.0])

    def timid(observation):
        return np.array([0.5])

    options = {"control.max_steps": 2}
    perturb = {"action_gain": [1.1, 0.2, 0.5], "delay": [1]}
    done = evaluate(
        env=Line, policy=[Bold, timid], options=options, seeds=range(12), perturb=perturb
    )
    for sentence in (
        "Bold is first surely worse than clean at action_gain=0.5, by 2.00",
        "timid overtakes Bold at action_gain=0.5, surely.",
        "timid is not surely worse than clean at delay=1.",
        "No two providers change places under delay.",
    ):
        assert sentence in done.answer
    assert "best" not in done.to_html().lower().partition("</style>")[2]
    drops = done.to_dataframe().set_index(["provider", "action_gain", "delay"])["drop"]
    assert drops["timid", "0.2", "0"] == pytest.approx(0.8)


def test_a_provider_that_always_fails_is_not_said_to_withstand_anything():
    answer = evaluate(
        policy={"a": swing, "b": lambda _: 1 / 0}, perturb={"delay": [1]}, **PENDULUM
    ).answer
    assert ("b has no verdict at delay=1" in answer, "No two" in answer) == (True, False)


WRAP = """
import gymnasium

def offset(env, level):
    return gymnasium.wrappers.TransformObservation(env, lambda seen: seen + level, None)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "perturbation", ["action_noise=0.3", "delay=measured@200000", "wrap.py:offset=0.5"]
)
def test_workers_resume_rerun_rescore_and_render_repeat_the_perturbation(perturbation):
    shutil.copy(FAKES.with_name("environments.py"), "e.py")
    Path("wrap.py").write_text(WRAP)
    command = [
        "eval",
        "--env",
        "Pendulum-v1",
        "--policy",
        "e.py:swing",
        "--episodes",
        3,
        "--name",
        "rob",
    ]
    command += ["--option", "control.max_steps=20", "--perturb", perturbation, "--format", "json"]
    clean, row = wf(*command, "--workers", 1).json["rows"]
    assert row["drop"] == pytest.approx(clean["mean"] - row["mean"]) != 0
    (run_id,), whole = row["run_ids"], returns(replay("rob"))
    assert wf(*command).errors.count("skipped") == 2
    wf("rerun", run_id, "--check")
    wf("render", run_id, "--output", "episode.gif")
    wf("rescore", run_id)
    assert returns(replay("latest")) == whole
    assert (
        "--vary perturbed_by" in wf("runs", "compare", *clean["run_ids"], run_id, expect=2).errors
    )

    wf("rerun", run_id, "--name", "again")
    tamper(f"DELETE FROM events WHERE run_id = '{replay('again').run_id}' AND seq > 30")
    wf("resume", "again")
    assert returns(replay("again")) == whole


@pytest.mark.slow
def test_a_run_from_elsewhere_does_not_load_its_wrapper():
    Path("wrap.py").write_text(WRAP)
    wf("eval", "--env", "Pendulum-v1", "--episodes", 1, "--perturb", "wrap.py:offset=1")
    shutil.copytree(".worldforge", "received")
    assert "loads no code" in wf("rescore", "latest", "--workspace", "received", expect=2).errors


def shifted(environment, level):
    return gymnasium.wrappers.TransformObservation(environment, lambda seen: seen + level, None)


def test_the_users_wrapper_gets_the_observations_that_a_suite_makes_for_the_policy():
    observations = np.arange(8.0).reshape(2, 4, 1)
    np.savez("data.npz", observations=observations, actions=observations)
    given = {"dataset": "data.npz", "options": {"imitation.action_alignment": "same_row"}}
    sweep = evaluate(**given, policy=lambda seen: seen, perturb={shifted: [3]})
    errors = [[one.metrics["action_l1"] for one in report.results] for report in sweep.reports]
    assert errors == [[0, 0], [3, 3]]


class Motor:
    """No `gymnasium.Env`. Its one step earns the action times `power`."""

    action_space, power = spaces.Box(-1, 1, (1,)), 1.0

    def reset(self, *, seed):
        return np.zeros(1), {}

    def step(self, action):
        return np.zeros(1), self.power * float(action[0]), True, False, {}


def driven(wrapper, level):
    given = {"env": Motor, "options": {"control.max_steps": 1}, "seeds": [3, 4]}
    sweep = evaluate(**given, policy=np.ones_like, perturb={wrapper: [level]})
    return list(map(returns, sweep.reports))


def test_an_attribute_that_the_users_function_sets_reaches_the_simulator():
    def weakened(environment, level):
        environment.power = level
        return environment

    assert driven(weakened, 0.25) == [[1, 1], [0.25, 0.25]]


def test_the_users_wrapper_has_a_generator_that_follows_the_seed():
    class Shaken(gymnasium.ActionWrapper):
        def __init__(self, environment, level):
            super().__init__(environment)

        def action(self, action):
            return action * self.np_random.random()

    first, second = (driven(Shaken, 1)[1] for _ in range(2))
    assert first == second
    assert len({1, *first}) == 3


def test_the_users_wrapper_reaches_the_environment_of_a_suite_that_observes():
    def remove_gravity(environment, level):
        environment.set_wrapper_attr("g", 0.0)
        assert environment.np_random is environment.unwrapped.np_random
        assert environment.spec.id == "Pendulum-v1"
        environment.reset()
        return environment

    def play(context):
        environment = gymnasium.make("Pendulum-v1")
        run_episode(context, environment, max_steps=1, observe=lambda seen: seen[:1])
        return context.outcome(metrics={"g": environment.unwrapped.g})

    scenarios = [EvaluationScenario("swing", "One step.", ["policy"], play)]
    suite = EvaluationSuite("Own", scenarios, metrics=[Metric("g")])
    sweep = evaluate(suite=suite, policy=np.ones_like, perturb={remove_gravity: [1]})
    assert [report.results[0].metrics for report in sweep.reports] == [{"g": 10}, {"g": 0}]
