import csv
import io
import math
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given, settings, strategies

from support import imagined as own, world_models as models
from support.commands import new_run, wf
from support.logs import query, tamper
from worldforge_host import WorldForgeError, agreement, evaluate, reading, replay

JSON = ("--format", "json")
REAL = ("eval", "--env", "Pendulum-v1", "--policy", "own.py:Damper", "--episodes", 4)
COMMAND = (
    *(*REAL, "--model", "model=own.py:Swing", "--option", "imagined.judge=own.py:swing_judge"),
    *("--option", "imagined.max_steps=6"),
)


@pytest.fixture(autouse=True)
def _users_file():
    shutil.copy(own.__file__, "own.py")


def imagine(model, judge=own.swing_judge, policy=own.Damper, options=None, **settings):
    options = {f"imagined.{key}": value for key, value in (options or {}).items()}
    settings = {"env": None if "dataset" in settings else "Pendulum-v1", "episodes": 3} | settings
    options |= {"imagined.judge": judge} if judge else {}
    return evaluate(policy=policy, model=model, options=options, **settings)


def column(report, metric="return"):
    assert [result.error for result in report.results if result.error] == []
    return [result.metrics[metric] for result in report.results]


def starts():
    sql = "SELECT run_id, payload ->> 'start' FROM events WHERE kind = 'scenario.outcome'"
    rows = query(f"{sql} ORDER BY rowid")
    return [[start for run, start in rows if run == own] for own in dict(rows)]


def calls(operation):
    return query("SELECT count(*) FROM provider_calls WHERE operation = ?", operation)[0][0]


@pytest.mark.parametrize("num_envs", [1, 3])
@pytest.mark.parametrize(
    ("env", "policy", "model", "judge"),
    [
        ("Pendulum-v1", own.Damper, own.Swing, own.swing_judge),
        ("CartPole-v1", own.Leaner, models.cart, own.cart_judge),
    ],
)
def test_an_exact_model_gives_each_real_episodes_return(env, policy, model, judge, num_envs):
    real = evaluate(env=env, policy=policy, episodes=5)
    imagined = imagine(model, judge, policy, env=env, episodes=5, num_envs=num_envs)
    assert len(set(column(real))) > 2
    assert column(imagined) == pytest.approx(column(real), rel=1e-4)
    for metric in ("steps", "terminated"):
        assert column(imagined, metric) == column(real, metric)
    assert [one.seed for one in imagined.results] == [one.seed for one in real.results]
    assert starts()[0] == starts()[1]


@pytest.mark.parametrize("as_dict", [False, True])
def test_a_policy_sees_pixels_and_dicts_as_the_environment_gives_them(as_dict):
    seen = []

    def act(observation):
        seen.append(observation)
        return np.array([-1.0, -1.0])

    def judge(observation, action, after):
        gap = np.linalg.norm((after["place"] if as_dict else after[0, 0, :2]) - 30.0)
        return {"reward": -gap, "success": gap < 15}

    def rollout(observations, actions):
        predicted = models.blob(observations, actions)
        return predicted if as_dict else predicted - 0.3

    options = {"max_steps": 8, "env_kwargs": {"as_dict": as_dict}, "success": "any"}
    as_control = {f"control.{key}": value for key, value in options.items()}
    real = evaluate(env=models.Blob, policy=act, options=as_control, episodes=3)
    really_seen, seen = seen, []
    imagined = imagine(rollout, judge, act, options, env=models.Blob)
    assert repr(seen) == repr(really_seen)
    assert column(imagined) == pytest.approx(column(real))
    assert column(imagined, "success") == column(real, "success")


@settings(max_examples=20, deadline=None)
@given(*(strategies.integers(1, 4) for _ in range(4)), strategies.integers(1, 11))
def test_context_stride_and_chunks_keep_each_step_in_its_place(
    context, stride, chunk, num_envs, steps
):
    model = own.Adder(context, stride)
    report = imagine(
        model, None, own.Counter(chunk), {"max_steps": steps}, env=own.Total, num_envs=num_envs
    )
    assert column(report, "steps") == [steps] * 3
    assert column(report) == pytest.approx([steps] * 3)
    assert len(model.requests) >= 3
    for observations, past, actions in model.requests:
        # Action number n is n, and an observation is the sum of the actions before it.
        done = int(actions[0]) - 1
        ends = [max(0, done - stride * back) for back in reversed(range(context))]
        assert observations == [end * (end + 1) / 2 for end in ends]
        assert past == [max(0, done - back) for back in reversed(range((context - 1) * stride))]
        assert actions == [min(done + 1 + step, steps) for step in range(len(actions))]


def test_a_chunk_is_one_call_and_a_wave_is_one_call():
    options = {"max_steps": 12}
    imagine(own.Swing, policy=lambda seen: np.ones((4, 1)), options=options)
    assert (calls("rollout"), calls("rollout_batch")) == (9, 0)
    imagine(own.Swing, options=options, num_envs=3)
    assert (calls("rollout"), calls("rollout_batch")) == (9, 12)


def test_a_subclass_that_changes_only_rollout_is_not_bypassed():
    class Still(own.Swing):
        def rollout(self, observations, actions):
            return super().rollout(observations, 0 * actions)

    assert column(imagine(Still, num_envs=3)) == column(imagine(Still))
    assert calls("rollout_batch") == 0


def test_without_a_judge_the_models_own_reward_and_end_count():
    def rollout(observations, actions):
        path = models.cart(observations, actions)
        fell = np.abs(path[..., 2]) > own.TILT
        return {"observation": path, "reward": np.ones(fell.shape), "terminated": fell}

    real = evaluate(env="CartPole-v1", policy=own.Leaner, episodes=3)
    assert column(imagine(rollout, None, own.Leaner, env="CartPole-v1")) == column(real)
    (result,) = imagine(own.Swing, None, episodes=1).results
    assert "predicts no reward. Give a function judge" in result.error


def test_a_model_of_latents_gives_them_to_the_policy_and_the_judge():
    model, options = models.Latent(), {"max_steps": 15}
    back = np.linalg.pinv(model.basis)
    in_latents = imagine(
        model,
        lambda latent, action, after: own.swing_judge(latent @ back, action, None),
        lambda latent: own.Damper().act(latent @ back),
        options,
    )
    assert column(in_latents) == pytest.approx(column(imagine(own.Swing, options=options)), 1e-4)


def test_starts_and_context_come_from_a_data_set():
    actions = np.ones((4, 9, 1), np.float32)
    observations = np.arange(10.0)[None, :, None] + 100 * np.arange(4.0)[:, None, None]
    np.savez("data.npz", observations=observations, actions=actions)
    model = own.Adder(context=3)
    report = imagine(model, None, own.Counter(1), dataset="data.npz", episodes=None)
    assert column(report, "steps") == [7] * 4
    assert model.requests[7] == ([100, 101, 102], [1, 1], [1])
    with pytest.raises(WorldForgeError, match="only 4 to run"):
        imagine(model, None, own.Counter(1), dataset="data.npz", episodes=5)


@pytest.mark.parametrize("fault", [math.nan, math.inf, 1e6, -100.0])
def test_a_diverged_rollout_is_counted_and_never_looks_good(fault):
    def rollout(observations, actions):
        path = models.exact(observations, actions)
        return path if actions.max() < 1.5 else np.full_like(path, fault)

    def judge(observation, action, after):
        return {"reward": -1, "success": True}

    def bold(observation):
        return np.array([2.0 if observation[2] < 0 else -1.0])

    policies = {"bold": bold, "calm": lambda observation: np.zeros(1)}
    report = imagine(rollout, judge, policies, {"max_steps": 40}, episodes=12)
    means = {one.provider: one.metrics for one in report.provider_summaries}
    assert [means[name]["diverged"]["mean"] for name in policies] == [1, 0]
    assert [means[name]["success"]["mean"] for name in policies] == [0, 1]
    assert [means[name]["return"]["mean"] for name in policies] == [None, -40]
    # It is the model's fault, so the other policy does not win by it.
    assert "calm is better" not in report.to_markdown()
    assert "the world model diverged in 12 episodes" in report.to_markdown()
    assert "It diverged in 12 episodes" in wf("table", report.run_id).text


@pytest.mark.parametrize("first", ["bold", "calm"])
def test_a_race_is_neither_won_nor_stopped_by_a_diverged_rollout(first):
    def rollout(observations, actions):
        return models.exact(observations, actions) * (math.nan if actions.any() else 1)

    policies = {"bold": lambda seen: np.ones(1), "calm": lambda seen: np.zeros(1)}
    policies = {first: policies[first]} | policies
    settings = {"episodes": 15, "until_decided": True}
    report = imagine(rollout, lambda *_: {"success": True}, policies, {"max_steps": 1}, **settings)
    assert len(report.results) == 30
    assert "calm is better" not in report.to_markdown()


def test_a_diverged_episode_does_not_pass_for_a_short_one():
    def rollout(observations, actions):
        return models.exact(observations, actions) * (math.nan if observations[0, 0] > 0.9 else 1)

    report = imagine(rollout, options={"max_steps": 6}, require=["steps <= 5"])
    assert 0 < sum(column(report, "diverged")) < 3
    assert [one["passed"] for one in report.requirements] == [False]


@pytest.mark.parametrize(
    ("verdict", "message"),
    [
        ({"reward": 1, "terminated": 0.01}, "terminated must be true or false, not 0.01"),
        ((1.0, False), "one number, not (1.0, False). To say more, return a dict"),
        (None, "one number, not None"),
        (np.ones(2), "one number, not array"),
    ],
)
def test_a_judges_unclear_answer_is_refused(verdict, message):
    (result,) = imagine(own.Swing, lambda *_: verdict, episodes=1).results
    assert message in result.error


def test_images_from_0_to_1_are_not_rounded_to_black():
    def rollout(observations, actions):
        return models.blob(observations, actions) / 255

    options = {"max_steps": 3}
    report = imagine(rollout, lambda *_: 1, lambda seen: np.ones(2), options, env=models.Blob)
    assert ["seem to be normalised" in str(one.error) for one in report.results] == [True] * 3


@pytest.mark.parametrize(("state", "diverged"), [(-1, 1), (16, 1), (0, 0), (15.2, 0)])
def test_a_discrete_state_that_does_not_exist_has_diverged(state, diverged):
    def rollout(observations, actions):
        return np.full(actions.shape, state)

    table, options = np.ones(16, int), {"max_steps": 3}
    report = imagine(rollout, lambda *_: 1, lambda seen: table[seen], options, env="FrozenLake-v1")
    assert column(report, "diverged") == [diverged] * 3


@pytest.mark.parametrize("in_the_policy", ["", "import physics"])
def test_a_changed_module_of_the_model_is_not_a_better_policy(in_the_policy):
    Path("agent.py").write_text(f"{in_the_policy}\ndef act(seen): return [0.0]")
    Path("world.py").write_text(
        "import own, physics\nclass World(own.Swing):\n"
        "    def __init__(self): self.gravity = physics.GRAVITY"
    )
    command = (*COMMAND[:3], "--policy", "agent.py:act", "--model", "world.py:World", *COMMAND[9:])
    for gravity in (10, 5):
        Path("physics.py").write_text(f"GRAVITY = {gravity}")
        new_run(*command, "--episodes", 2, "--name", f"g{gravity}")
    assert "physics.py has other content" in wf("runs", "compare", "g10", "g5", expect=2).errors


@pytest.mark.parametrize("is_global", [True, False])
def test_a_models_noise_is_its_own_and_can_be_repeated(is_global):
    model = ("--model", "model=own.py:Gusty", "--option", f"model.is_global={is_global}")
    command = (*COMMAND[:3], "--policy", "own.py:jitter", "--episodes", 3, *model, *COMMAND[9:])
    results = wf(*command, "--name", "whole", *JSON).json["results"]
    assert wf(*command, "--timeout", 60, *JSON).json["results"] == results
    wf("drift", "whole", "--from", "jitter", "--policy", "own.py:jitter", "--check")
    wf("drift", "whole", "--from", "model", *model, "--check")

    cut = new_run(*command)
    tamper(f"DELETE FROM events WHERE run_id = '{cut}' AND seq > 20")
    assert wf("resume", cut, *JSON).json["results"] == results


@pytest.mark.parametrize("num_envs", [1, 3])
def test_an_error_of_the_model_is_not_the_policys(num_envs):
    report = imagine(lambda observations, actions: 1 / 0, num_envs=num_envs)
    assert all("world model" in result.error for result in report.results)
    sql = "SELECT DISTINCT payload ->> 'error_source' FROM events WHERE kind = 'scenario.outcome'"
    assert query(sql) == [("environment",)]


def test_a_bad_action_costs_only_its_own_episode():
    class Slips(own.Damper):
        def act_batch(self, observations):
            actions = self.act(observations)
            actions[2:] = math.nan
            return actions

    report = imagine(own.Swing, policy=Slips, num_envs=3)
    assert [bool(result.error) for result in report.results] == [False, False, True]


def test_agreement_tells_an_exact_model_from_one_that_turns_actions_round():
    policies = {f"gain {gain}": own.Damper(gain=gain) for gain in (-1, 0, 1)}
    shared = {"policy": policies, "episodes": 12, "num_envs": 12}
    real = evaluate(env="Pendulum-v1", options={"control.max_steps": 30}, **shared)
    runs = [
        imagine(model, options={"max_steps": 30}, **shared).run_id
        for model in (models.wrong_sign, models.exact)
    ]
    wrong, exact = agreement(real.run_id, *runs).to_dict()["models"]
    assert (exact["mmrv"], exact["pearson"]) == (0, pytest.approx(1))
    assert wrong["mmrv"] > 0 > wrong["pearson"]
    with pytest.raises(WorldForgeError, match="imagined by exact, so it cannot be REAL"):
        agreement(runs[1], real.run_id)


def test_every_format_says_by_which_model_the_figures_are_imagined():
    run_id = new_run(*COMMAND, "--name", "dream")
    report = replay(run_id)
    for text in (report.to_markdown(), report.to_html(), report.to_junit()):
        assert "Imagined by model" in text
    assert report.to_dict()["imagined_by"] == report.imagined_by == "model"
    rows = csv.DictReader(io.StringIO(report.to_csv()))
    assert {row["suite"] for row in rows} == {"Imagined by model"}
    assert "imagined/model/return" in report.scalars()
    for name in ("markdown", "latex", "html"):
        assert "imagined by the world model model" in wf("table", "dream", "--format", name).text
    assert "imagined_by" in wf("table", "dream", "--format", "csv").text
    assert "magined by" in wf("runs", "compare", run_id, new_run(*COMMAND)).text


def test_real_and_imagined_runs_and_those_of_two_models_do_not_mix():
    real, dream = new_run(*REAL), new_run(*COMMAND)
    other = new_run(*COMMAND, "--option", "model.gravity=5")
    for command in (("runs", "compare"), ("table",)):
        assert "wf agreement" in wf(*command, real, dream, expect=2).errors
        assert "world models differ" in wf(*command, dream, other, expect=2).errors
        wf(*command, dream, other, "--vary", "model")
    assert "one --model" in wf(*COMMAND, "--model", "copy", expect=2).errors


@pytest.mark.parametrize("num_envs", [1, 2])
def test_workers_resume_rescore_rerun_and_drift(num_envs):
    command = (*COMMAND, "--num-envs", num_envs)
    whole = wf(*command, *JSON).json
    run_id, results = whole["provenance"]["run_id"], whole["results"]
    assert wf(*command, "--workers", 2, *JSON).json["results"] == results
    assert "is the same" in wf("rerun", run_id, "--episode", 3, "--only", "Damper").errors
    wf("drift", run_id, "--from", "model", "--model", "own.py:Swing", "--check")

    cut = new_run(*command)
    sql = "SELECT seq FROM events WHERE run_id = ? AND kind = 'scenario.outcome' AND episode = 1"
    tamper(f"DELETE FROM events WHERE run_id = '{cut}' AND seq > {query(sql, cut)[0][0]}")
    wf("resume", cut, "--option", "model.gravity=5", expect=2)
    assert wf("resume", cut, *JSON).json["results"] == results

    before = calls("rollout") + calls("rollout_batch")
    halved = wf("rescore", run_id, "--option", "imagined.judge=own.py:half_judge", *JSON).json
    assert halved["imagined_by"] == "model"
    assert [2 * one["metrics"]["return"] for one in halved["results"]] == pytest.approx(
        [one["metrics"]["return"] for one in results]
    )
    assert calls("rollout") + calls("rollout_batch") == before


def test_a_resume_sees_a_changed_checkpoint_of_the_model():
    Path("gravity.txt").write_text("10")
    cut = new_run(*COMMAND, "--option", "model.checkpoint=gravity.txt")
    tamper("DELETE FROM events WHERE seq > 20")
    Path("gravity.txt").write_text("5")
    assert "'model' has changed" in wf("resume", cut, expect=2).errors


def test_a_sweep_goes_over_the_policys_checkpoints():
    for step in (1, 2):
        Path(f"{step}.txt").write_text(str(step))
    table = wf(*COMMAND, "--checkpoints", "{step}.txt", *JSON).json
    assert len({row["mean"] for row in table["rows"]}) == 2
    assert wf(*COMMAND, "--checkpoints", "{step}.txt").errors.count("skipped") == 2


def test_videos_and_recordings_show_the_imagined_episode():
    run_id = new_run(*COMMAND, "--num-envs", 2, "--video", "all")
    assert wf("replay", run_id, "--format", "html").text.count("<video") > 0
    wf("render", run_id, "--episode", 1, "--output", "dream.mp4")
    with av.open("dream.mp4") as video:
        assert len(list(video.decode(video=0))) == 7
    run = reading.Log().run(run_id)
    recording = run.recording(run.episodes[1])
    assert [call.provider for call in recording.calls()] == ["Damper"] * 6


def test_a_model_with_a_memory_plays_one_episode_at_a_time():
    class Recurrent(own.Swing):
        def reset(self):
            self.state = None

        def rollout(self, observations, actions):
            path = super().rollout(observations if self.state is None else self.state, actions)
            self.state = path[0, -1:]
            return path

    options = {"max_steps": 9}
    exact = column(imagine(own.Swing, options=options))
    assert column(imagine(Recurrent, options=options)) == pytest.approx(exact, rel=1e-4)
    with pytest.raises(WorldForgeError, match=r"--num-envs cannot.*'Recurrent' has a reset"):
        imagine(Recurrent, options=options, num_envs=3)


def test_a_judge_that_gives_no_reward_gives_no_return():
    def upright(observation, action, after):
        return {"success": observation[0] > 0}

    def sparse(observation, action, after):
        return {"reward": 1} if observation[0] > 0 else {"success": False}

    settings = {"options": {"max_steps": 1}, "episodes": 8}
    report = imagine(own.Swing, upright, **settings)
    assert "imagined/Swing/return" not in report.scalars()
    assert 0 < (share := report.scalars()["imagined/Swing/success"]) < 1
    assert imagine(own.Swing, sparse, **settings).scalars()["imagined/Swing/return"] == share

    def brittle(observations, actions):
        return models.exact(observations, actions) * (math.nan if actions.any() else 1)

    policies = {"bold": lambda seen: np.ones(1), "calm": lambda seen: np.zeros(1)}
    summaries = imagine(brittle, upright, policies, **settings).provider_summaries
    assert [one.metrics.get("return", {}).get("mean") for one in summaries] == [None, None]
