import shutil
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

from support import world_models as models
from support.commands import new_run, wf
from support.logs import query
from support.model_runs import means as all_means, run
from worldforge_host import WorldForgeError, evaluate
from worldforge_suite_standard import MpcSuite

FILE, JSON = "models.py", ("--format", "json")
SMALL = {"samples": 32, "elites": 4, "rounds": 2}
COMMAND = (
    *("eval", "--suite", "mpc", "--env", "Pendulum-v1", "--model", f"{FILE}:exact", "--seeds", 4),
    *("--option", f"mpc.cost={FILE}:swing_cost", "--option", "mpc.max_steps=6"),
)


@pytest.fixture(autouse=True)
def _users_file():
    shutil.copy(models.__file__, FILE)


def means(report, metric):
    return [found[metric] for found in all_means(report).values()]


def ignoring(model):
    return lambda observations, actions: model(observations, 0 * actions)


@pytest.mark.slow
def test_the_exact_model_swings_the_pendulum_up_and_faulty_ones_do_not(forge):
    suite = MpcSuite("Pendulum-v1", models.swing_cost, chunk_steps=2)
    chosen = {name: getattr(models, name) for name in ("exact", "ignores", "wrong_sign")}
    exact, ignores, wrong_sign = means(run(suite, forge, 2, **chosen), "return")
    assert exact > -300
    assert max(ignores, wrong_sign) < -700


def test_discrete_actions_balance_a_pole(forge):
    suite = MpcSuite("CartPole-v1", models.cart_cost, max_steps=100, horizon=10, **SMALL)
    report = run(suite, forge, exact=models.cart, ignores=ignoring(models.cart))
    exact, ignores = means(report, "return")
    assert (exact, ignores < 60) == (100, True)


@pytest.mark.parametrize("as_dict", [False, True])
def test_a_goal_is_reached_in_pixels_or_in_one_key(forge, as_dict):
    place = np.array([30.0, 30.0])
    goal = {"place": place.tolist()} if as_dict else lambda first: models.draw(place)
    options = {"max_steps": 30, "horizon": 8, "env_kwargs": {"as_dict": as_dict}, **SMALL}
    suite = MpcSuite(models.Blob, goal=goal, **options)
    report = run(suite, forge, exact=models.blob, ignores=ignoring(models.blob))
    assert means(report, "success") == [1, 0]


def test_an_episode_that_never_reports_success_has_failed(forge):
    class SilentUnlessSolved(models.Blob):
        def step(self, action):
            *returned, _ = super().step(action)
            return *returned, {"success": True} if self.np_random_seed == 1 else {}

    suite = MpcSuite(SilentUnlessSolved, goal=lambda first: first, max_steps=1, horizon=1, **SMALL)
    forge.register(SimpleNamespace(name="blob", rollout=models.blob))
    report = suite.run_report("blob", forge=forge, seeds=[0, 1, 2, 3])
    assert means(report, "success") == [0.25]


def test_a_goal_is_encoded_for_a_model_of_latents(forge):
    class Places:
        def __init__(self, scale, heeds=1):
            self.scale, self.heeds = scale, heeds

        def encode(self, observations):
            return self.scale * observations[:, 0, 0, :2].astype(float)

        def rollout(self, observations, actions):
            start = observations[-1, 0, 0, :2].astype(float)
            return {"latent": self.scale * models.slide(start, self.heeds * actions)}

    goal = models.draw(np.array([30.0, 30.0])).tolist()
    suite = MpcSuite(models.Blob, goal=goal, max_steps=30, horizon=4, **SMALL)
    report = run(suite, forge, exact=Places(0.1), ignores=Places(0.1, 0), collapsed=Places(0))
    assert means(report, "success") == [1, 0, 0]


def test_without_a_cost_the_models_own_reward_counts(forge):
    def rewarding(observations, actions):
        path = models.exact(observations, actions)
        return {"observation": path, "reward": -models.swing_cost(path, actions)}

    options = {"max_steps": 10, **SMALL}
    own, lacking = run(
        MpcSuite("Pendulum-v1", **options), forge, a=rewarding, b=models.exact
    ).results
    (costed,) = run(
        MpcSuite("Pendulum-v1", models.swing_cost, **options), forge, c=rewarding
    ).results
    assert own.metrics == costed.metrics
    assert "mpc.cost" in lacking.error


def test_the_context_and_past_actions_are_the_episodes_own(forge):
    calls = []

    def strided(observations, actions, past_actions):
        calls.append((observations, past_actions))
        return models.exact(observations, actions)[:, 1::2]

    strided.context, strided.stride = 2, 2
    suite = MpcSuite("Pendulum-v1", goal=[1, 0, 0], max_steps=6, samples=8, elites=2, rounds=1)
    assert means(run(suite, forge, strided=strided), "steps") == [6]
    assert len(calls) == 3
    assert calls[0][0][0].tolist() == calls[0][0][1].tolist()
    for observations, past in calls[1:]:
        reached = models.exact(observations[:1], past[None])[0, -1]
        assert reached == pytest.approx(observations[1], abs=1e-5)


def test_the_past_actions_leave_out_those_that_a_delay_dropped():
    applied, remembered = [], {}

    def noting(action):
        applied.append(action.tolist())
        return action

    def model(observations, actions, past_actions):
        remembered[len(applied)] = past_actions.tolist()
        return models.exact(observations, actions)

    def make():
        return gymnasium.wrappers.TransformAction(gymnasium.make("Pendulum-v1"), noting, None)

    model.context = 5
    suite = MpcSuite(make, models.swing_cost, chunk_steps=3, max_steps=9, **SMALL)
    evaluate(suite=suite, model=model, episodes=1, perturb={"delay": [2]})
    applied = applied[9:]  # The clean run comes first.
    for step in range(4, 9):
        assert remembered[9 + step] == applied[step - 4 : step]


def test_candidates_that_diverge_are_counted_and_never_chosen(forge):
    taken = []

    def shaky(observations, actions, past_actions):
        taken.append(past_actions.item())
        return np.where(actions[:, :1] > 0, np.nan, models.exact(observations, actions))

    shaky.context = 2
    suite = MpcSuite("Pendulum-v1", models.swing_cost, max_steps=10, **SMALL)
    report = run(suite, forge, shaky=shaky, lost=lambda *given: np.nan * models.exact(*given))
    some, whole = means(report, "diverged")
    assert (0 < some < 0.6, whole) == (True, 1)
    assert max(taken) <= 0


def test_each_decision_can_be_checked_from_the_log():
    result = wf(*COMMAND, *JSON).json["results"][0]
    ((seq,),) = query("SELECT seq FROM events WHERE kind = 'scenario.outcome'")
    decisions = wf("events", "latest", "--seq", seq, "--blobs").json["blobs"]["data"]["decisions"]
    environment, total = gymnasium.make("Pendulum-v1"), 0.0
    observation, _ = environment.reset(seed=4)
    for decision in decisions:
        plan = np.array([decision["plan"]], np.float32)
        cost = models.swing_cost(models.exact(observation[None], plan), plan).sum()
        assert cost == pytest.approx(min(decision["lowest_costs"]))
        observation, reward, *_ = environment.step(plan[0, 0])
        total += reward
    assert (len(decisions), total) == (6, result["metrics"]["return"])


@pytest.mark.slow
def test_candidates_are_kept_as_digests_unless_a_rescore_is_wanted():
    run_id = new_run(*COMMAND)
    assert query("SELECT sum(size) FROM blobs")[0][0] < 40_000
    assert "--record full" in wf("rescore", run_id, expect=3).errors
    assert "--record full" in wf("drift", run_id, "--model", f"{FILE}:exact", expect=3).text
    errors = wf("render", run_id, "--output", "a.gif", expect=2).errors
    assert "cannot be replayed. The run kept only digests" in errors
    whole = wf(*COMMAND, "--record", "full", *JSON).json
    assert wf("rescore", "latest", *JSON).json["results"] == whole["results"]
    wf("drift", "latest", "--model", f"{FILE}:exact", "--check")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"elites": 200}, "elites must be"),
        ({"cost": abs, "goal": [0]}, "not both"),
        ({"goal": "1,0,0"}, "JSON, as in"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(WorldForgeError, match=message):
        MpcSuite("Pendulum-v1", **options)


def test_a_goal_of_another_shape_is_named(forge):
    (result,) = run(MpcSuite("Pendulum-v1", goal=[0]), forge, exact=models.exact).results
    assert "like an observation, (3,), not (1,)" in result.error


def test_a_mistake_in_the_cost_is_the_suites_and_not_the_models():
    Path("my.py").write_text("def cost(observations, actions): return 1 / 0")
    command = ("--suite", "mpc", "--env", "Pendulum-v1", "--option", "mpc.cost=my.py:cost")
    errors = wf("eval", *command, "--episodes", 1, expect=3).errors
    assert "the suite failed at my.py:1" in errors
