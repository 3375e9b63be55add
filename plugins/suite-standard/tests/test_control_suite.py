import json
import shutil
from functools import partial
from importlib.metadata import version
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import worldforge_host
from support import environments
from support.commands import cut_short, wf
from support.environments import SPACES, Line, Mixer, echo, lean, swing
from support.logs import payloads
from worldforge_host import WorldForgeError, describe_space
from worldforge_suite_standard import ControlSuite, RandomPolicy

FILE = environments.__file__


def evaluate(env, policy, *more, expect=0, **options):
    chosen = ["--provider", policy] if policy == "random" else ["--policy", f"{FILE}:{policy}"]
    for name, value in options.items():
        text = value if isinstance(value, str) else json.dumps(value)
        chosen += ["--option", f"control.{name}={text}"]
    return wf("eval", "--env", env, *chosen, "--format", "json", *more, expect=expect)


def column(report, metric):
    return [result["metrics"].get(metric) for result in report["results"]]


def bare_return(environment, policy, seed, max_steps=1000):
    observation, total = environment.reset(seed=seed)[0], 0.0
    for _ in range(max_steps):
        observation, reward, terminated, truncated, _ = environment.step(policy(observation))
        total += reward
        if terminated or truncated:
            break
    return total


class Named:
    name = "policy"

    def __init__(self, act):
        self.act = act


def results_of(suite, forge, act, episodes=3):
    forge.register(Named(act))
    return suite.run_report("policy", forge=forge, episodes=episodes)


@pytest.mark.slow
@pytest.mark.parametrize("kind", SPACES)
def test_each_return_is_a_bare_loops_in_each_kind_of_space(forge, kind):
    forge.register(Named(echo))
    suite, seeds = ControlSuite(Mixer, {"kind": kind}, max_steps=9), [3, 4, 5, 40]
    report = suite.run_report("policy", forge=forge, seeds=seeds).to_dict()
    assert column(report, "return") == [bare_return(Mixer(kind), echo, seed, 9) for seed in seeds]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tuple", "dict"])
def test_a_run_comes_out_the_same_from_its_log(kind):
    shutil.copy(FILE, "mine.py")
    report = evaluate("mine.py:Mixer", "echo", env_kwargs={"kind": kind}, max_steps=9).json
    assert wf("rescore", "latest", "--format", "json").json["results"] == report["results"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "name", "policy"),
    [("Pendulum-v1", "swing", swing), ("CartPole-v1", "lean", lambda seen: int(lean(seen)))],
)
def test_each_return_is_a_bare_loops_with_any_number_of_workers(env, name, policy):
    report = evaluate(env, name, "--seeds", "0-5").json
    bare = gymnasium.make(env)
    assert column(report, "return") == [bare_return(bare, policy, seed) for seed in range(6)]
    assert [result["seed"] for result in report["results"]] == list(range(6))
    assert (
        evaluate(env, name, "--seeds", "0-5", "--workers", 2).json["results"] == report["results"]
    )


def test_the_run_records_the_id_the_arguments_and_the_packages():
    evaluate("gymnasium.envs:Pendulum-v1", "random", "--episodes", 1, env_kwargs={"g": 5})
    suite = payloads("run.started")[0]["suite"]
    assert suite["scenarios"][0]["name"] == "Pendulum-v1"
    assert suite["options"]["env_kwargs"] == {"g": 5}
    assert suite["packages"] == {name: version(name) for name in ("gymnasium", "numpy")}


@pytest.mark.slow
def test_a_file_may_register_the_id():
    Path("mine.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('Mine-v0', 'gymnasium.envs.toy_text:TaxiEnv', max_episode_steps=1)"
    )
    for env in ("mine:Mine-v0", "mine.py:Mine-v0"):
        assert column(evaluate(env, "random", "--episodes", 1).json, "steps") == [1]


@pytest.mark.slow
def test_a_run_is_not_resumed_in_an_environment_whose_code_has_changed():
    shutil.copy(FILE, "mine.py")
    command = ("eval", "--env", "mine.py:Line", "--option", "control.max_steps=2")
    cut_short(*command, "--provider", "random")
    Path("mine.py").write_text(Path(FILE).read_text() + "# changed\n")
    assert "the suite has changed" in wf("resume", "latest", expect=2).errors
    shutil.copy(FILE, "mine.py")
    wf("resume", "latest")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "says"),
    [
        ("Pendulm-v1", "Did you mean: `Pendulum`"),
        (f"{FILE}:Line", "no time limit, so it needs the option max_steps"),
        ("missing.py:make", "there is no file missing.py"),
        (f"{FILE}:make", "has no function 'make'"),
        (FILE, "name the function that makes it"),
        ("builtins:dict", "it gives dict, which lacks reset() or step()"),
    ],
)
def test_a_wrong_environment_is_refused_before_the_run(env, says):
    assert says in " ".join(evaluate(env, "random", expect=2).errors.split())
    assert not Path(".worldforge").exists()


def test_a_vector_of_environments_is_refused():
    with pytest.raises(WorldForgeError, match="vector of environments"):
        ControlSuite(lambda: gymnasium.make_vec("CartPole-v1", 2))


@pytest.mark.slow
def test_the_global_generators_are_seeded_and_reset_gets_its_options():
    options = {"env_kwargs": {"fault": "global"}, "reset_options": {"start": 100}, "max_steps": 1}
    first, again = (
        column(evaluate(f"{FILE}:Line", "echo", "--seeds", seeds, **options).json, "return")
        for seeds in ("1,2", "2,1")
    )
    assert first == again[::-1]
    assert 99 < min(first) < max(first) < 103


def test_a_reused_environment_is_kept_until_it_fails_and_closed_at_the_end(forge):
    made, closed = [], []

    def make():
        made.append(line := Line(fault=None if made else "step"))
        line.close = lambda: closed.append(line)
        return line

    report = results_of(
        ControlSuite(make, max_steps=3, reuse_env=True), forge, lambda observation: [1.0]
    )
    assert [result.metrics.get("return") for result in report.results] == [None, 3, 3]
    assert len(made) == 2
    assert closed == made


@pytest.mark.parametrize("kind", SPACES)
def test_random_draws_from_the_whole_space(kind):
    space, described = SPACES[kind], describe_space(SPACES[kind])
    drawn = [RandomPolicy().act(None, action_space=described, seed=seed) for seed in range(200)]
    assert all(map(space.contains, drawn))
    space.seed(0)
    ours, theirs = (
        np.array([gymnasium.spaces.flatten(space, action) for action in actions], float)
        for actions in (drawn, [space.sample() for _ in range(200)])
    )
    assert ours.mean(axis=0) == pytest.approx(theirs.mean(axis=0), abs=0.45)
    assert ours.std(axis=0) == pytest.approx(theirs.std(axis=0), rel=0.4)


@pytest.mark.slow
def test_random_repeats_itself_and_does_not_drift():
    first, again = (evaluate("CartPole-v1", "random", "--episodes", 4).json for _ in range(2))
    assert first["results"] == again["results"]
    assert len(set(column(first, "return"))) > 1
    wf("drift", "latest", "--provider", "random")


def test_sample_requests_are_real_steps_that_all_differ(forge):
    requests = ControlSuite("CartPole-v1", instruction="balance").sample_requests(100)
    assert len({request["observation"].tobytes() for request in requests}) == 100
    assert (requests[0]["observation"] == gymnasium.make("CartPole-v1").reset(seed=0)[0]).all()
    assert {forge.act("random", **request) for request in requests} == {0, 1}


def test_success_is_the_headline_once_any_step_reports_it(forge):
    class SilentUnlessItWins(Line):
        def reset(self, *, seed, options=None):
            self.infos = [{"is_success": True}] if seed == 2 else []
            return super().reset(seed=seed)

    def report(seeds):
        suite = ControlSuite(SilentUnlessItWins, max_steps=1)
        return suite.run_report("random", forge=forge, seeds=seeds).to_dict()

    assert report([0, 1])["headline"] == "return"
    mixed = report(range(4))
    assert (mixed["headline"], column(mixed, "success")) == ("success", [0, 0, 1, 0])
    assert mixed["provider_summaries"][0]["metrics"]["success"]["mean"] == 0.25
    assert "Mean success: random 0.25" in wf("replay", "latest").text


@pytest.mark.slow
def test_benchmark_and_plugins_check_draw_their_inputs_from_the_environment():
    policy = ("--env", "Pendulum-v1", "--policy", f"{FILE}:swing")
    (result,) = wf("benchmark", *policy, "--iterations", 5, "--format", "json").json["results"]
    assert (result["operation"], result["success_count"]) == ("act", 5)
    wf("plugins", "check", "random", "--env", "CartPole-v1")


def test_a_policy_that_draws_from_the_global_generators_does_not_drift_from_itself():
    Path("my.py").write_text("import numpy\nact = lambda observation: numpy.random.rand(1)")
    wf("eval", "--env", "Pendulum-v1", "--policy", "my.py:act", "--episodes", 2)
    wf("drift", "latest", "--policy", "my.py:act", "--check")


def test_the_callers_environment_is_left_open_and_told_apart_by_its_arguments(monkeypatch):
    for gravity in (10.0, 2.0):
        environment, closed = gymnasium.make("Pendulum-v1", g=gravity), []
        monkeypatch.setattr(environment, "close", partial(closed.append, True))
        labels = {"name": "swing", "tags": {"g": gravity}, "seeds": [0]}
        live = worldforge_host.evaluate(env=environment, policy=swing, **labels)
        options = {"control.env_kwargs": {"g": gravity}}
        made = worldforge_host.evaluate(env="Pendulum-v1", options=options, policy=swing, seeds=[0])
        assert (live.results[0].metrics, closed) == (made.results[0].metrics, [])
    assert "did other work" in wf("table", "swing", expect=2).errors


def test_a_lost_success_and_actions_out_of_bounds_can_be_required():
    class Passing(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.steps = 0
            return np.zeros(1, "f"), {}

        def step(self, action):
            self.steps += 1
            return np.zeros(1, "f"), 0.0, False, False, {"success": self.steps == 1}

    report = worldforge_host.evaluate(
        env=Passing,
        policy=lambda observation: [10.0],
        options={"control.max_steps": 2},
        require=["success >= 1", "success_once >= 1", "actions_out_of_bounds <= 0"],
    )
    assert len(report.results) == 50
    observed = [one["observed"] for one in payloads("requirement.verdict")]
    assert observed == [0, 1, 2]
