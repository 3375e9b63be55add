from pathlib import Path

import numpy as np
import pytest

from support.logs import tamper
from worldforge_host import (
    BrokenChainError,
    EvaluationScenario,
    EvaluationSuite,
    Metric,
    WorldForgeError,
    agreement,
    evaluate,
)

POLICIES = """
def still(observation): return [0.0]
def brake(observation): return [max(-2.0, min(2.0, -float(observation[2])))]
def push(observation): return [2.0]
"""


def pendulum(name, episodes=3, policies=None, env="Pendulum-v1", seed=0, **options):
    Path("ladder.py").write_text(POLICIES)
    return evaluate(
        env=env,
        policy=policies or {one: f"ladder.py:{one}" for one in ("still", "brake", "push")},
        options={f"control.{key}": value for key, value in {"max_steps": 5, **options}.items()},
        episodes=episodes,
        seed=seed,
        name=name,
    )


def scripted(name, episodes, metrics, unit=lambda seed: None):
    """`metrics` gives an episode's metrics from its policy's rank and its seed."""

    def play(context):
        context.mark_start(context.seed, unit=unit(context.seed))
        return context.outcome(metrics=metrics("abc".index(context.provider), context.seed))

    declared = [Metric("success", low=0, high=1, if_missing=0), Metric("return")]
    declared.append(Metric("diverged", higher_is_better=False, low=0, high=1))
    scenarios = [EvaluationScenario("task", "A task.", ["policy"], play)]
    suite = EvaluationSuite(
        name, scenarios, suite_id="scripted", suite_version="1", metrics=declared
    )
    policies = dict.fromkeys("abc", np.zeros_like)
    return evaluate(suite=suite, policy=policies, seeds=range(episodes), name=name)


def ladder(rank, seed):
    return {"return": 10.0 * rank + seed % 3}


def test_another_simulator_is_judged_on_the_shared_starts():
    real = pendulum("real", 10)
    pendulum("moon", 30, env_kwargs={"g": 5})
    report = agreement(real, "moon").to_dict()
    assert (report["metric"]["name"], report["shared_starts"]) == ("return", 10)
    (model,) = report["models"]
    assert model["imagined_by"] == "moon"
    assert model["bias"] != 0
    for policy in model["policies"]:
        assert policy["real"] == pytest.approx(real.scalars()[f"{policy['policy']}/return"])
        assert policy["real_episodes_saved"] > 0.5


def test_a_files_start_is_the_number_of_an_episode():
    table = (
        pendulum("dream").to_dataframe().rename(columns={"provider": "policy", "episode": "start"})
    )
    table.iloc[::-1].to_csv("robot.csv", index=False)
    report = agreement("robot.csv", "dream", metric="return").to_dict()
    assert (report["shared_starts"], report["models"][0]["disagreements"]) == (3, [])
    pendulum("other", seed=1)
    with pytest.raises(WorldForgeError, match="its seed went from 0 to 1"):
        agreement("robot.csv", "dream", "other", metric="return")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "its seed went from 0 to 1"),
        ({"env": "MountainCarContinuous-v0", "policies": {"push": "ladder.py:push"}}, "scenario"),
        ({"reset_options": {"x_init": 0.1}}, "9 of 9 episodes began from another start"),
        ({"policies": {"still": "ladder.py:push"}}, "still is another policy there"),
        ({"max_steps": 4}, "dream cuts episodes off after 4 steps, and real plays up to 5"),
        ({"max_steps": 6}, "real cuts episodes off after 5 steps, and dream plays up to 6"),
        ({"chunk_steps": 1}, "its option chunk steps went from None to 1"),
        ({"success": "any"}, "its option success went from 'last' to 'any'"),
        ({"instruction": "swing"}, "its option instruction went from None to 'swing'"),
    ],
)
def test_runs_from_different_sources_are_refused(change, message):
    with pytest.raises(WorldForgeError, match=message):
        agreement(pendulum("real"), pendulum("dream", **change))


def test_episodes_that_end_by_themselves_may_differ_in_length():
    def cart(options):
        Path("left.py").write_text("def left(observation): return 0")
        return evaluate(env="CartPole-v1", policy="left.py:left", episodes=3, options=options)

    report = agreement(cart({}), cart({"control.max_steps": 50}))
    assert report.to_dict()["shared_starts"] == 3


def test_a_run_is_not_held_against_itself():
    real = scripted("real", 2, ladder)
    with pytest.raises(WorldForgeError, match="given twice"):
        agreement(real, "real")


def test_a_diverged_episode_is_not_taken_for_a_failure_of_the_policy():
    def succeeds(rank, seed):
        return {"success": float(seed % 2 < rank)}

    real = scripted("real", 10, succeeds)
    dream = scripted("dream", 10, lambda r, seed: succeeds(r, seed) if r else {"diverged": 1})
    report = agreement(real, dream, require="mmrv <= 0.05")
    assert report.unmet
    assert "10 of its 30 imagined episodes diverged" in report.to_markdown()


def test_a_metric_that_the_model_does_not_report_is_refused():
    real = scripted("real", 2, lambda rank, seed: {"success": 1, **ladder(rank, seed)})
    with pytest.raises(WorldForgeError, match="dream does not report success"):
        agreement(real, scripted("dream", 2, ladder))


def test_a_policy_without_a_real_mean_is_left_out_and_named():
    real = scripted("real", 3, lambda r, seed: ladder(r, seed) if r + seed else {"return": None})
    report = agreement(real, scripted("dream", 3, ladder))
    assert report.gaps == ["a failed in a real episode, so it is left out"]
    assert [one["policy"] for one in report.to_dict()["models"][0]["policies"]] == ["b", "c"]


def test_starts_from_one_recording_are_one_sample():
    dream = scripted("dream", 12, ladder, unit=lambda seed: seed % 2)
    report = agreement(scripted("real", 12, ladder), dream).to_dict()
    assert (report["unit_count"], report["models"][0]["status"]) == (2, "inconclusive")


def test_a_run_that_was_cut_short_is_a_gap_and_a_changed_one_is_refused():
    real, dream = scripted("real", 12, ladder), scripted("dream", 12, ladder)
    tamper(f"DELETE FROM events WHERE run_id = '{dream.run_id}' AND seq > 60")
    assert "is incomplete" in agreement(real, dream).gaps[0]
    tamper(f"DELETE FROM events WHERE run_id = '{real.run_id}' AND seq = 5")
    with pytest.raises(BrokenChainError):
        agreement(real, dream)
