import shutil

import gymnasium
import numpy as np
import pytest
import scoringrules
from hypothesis import given, settings, strategies as st

from support import random_walk, world_models as models
from support.commands import cut_short, wf
from support.model_runs import means, run
from support.random_walk import Walk, ensemble, noisy, plain
from worldforge_host import WorldForgeError
from worldforge_suite_standard import PredictionSuite
from worldforge_suite_standard.world_models.uncertainty import LEVELS, coverage, crps

JSON = ("--format", "json")
NOMINAL = np.array(LEVELS) / 100
seeded = settings(max_examples=25, deadline=None, derandomize=True)


def walk(env=Walk, **options):
    return PredictionSuite(env, **{"horizons": "1,4", "branches": 2, "max_start": 1} | options)


@seeded
@given(st.integers(0, 2**32), st.integers(2, 40), st.sampled_from([np.uint8, np.float32]))
def test_crps_is_that_of_scoringrules(seed, count, dtype):
    true, *draws = np.random.default_rng(seed).uniform(0, 9, (count + 1, 4, 3)).astype(dtype)
    expected = scoringrules.crps_ensemble(
        true.astype(float), np.array(draws, float), m_axis=0, estimator="fair"
    )
    assert crps(np.array(draws), true) == pytest.approx(expected, abs=1e-12)


@seeded
@given(st.integers(0, 2**32), st.integers(2, 60))
def test_a_calibrated_gaussian_gets_the_same_figures_at_any_sample_count(seed, count):
    values = np.random.default_rng(seed).normal(size=(count + 1, 1, 10_000))
    inside, tested = coverage(values[1:], values[0])
    assert inside / tested == pytest.approx(NOMINAL, abs=0.025)
    assert crps(values[1:], values[0]).mean() == pytest.approx(np.pi**-0.5, abs=0.03)
    assert not coverage(values[1:] + 1e6, values[0])[0].any()


@seeded
@given(st.integers(0, 2**32), st.integers(19, 60), st.floats(0.05, 5))
def test_ranks_are_calibrated_for_skewed_draws_with_ties(seed, count, rate):
    values = np.random.default_rng(seed).poisson(rate, (count + 1, 1, 10_000))
    inside, tested = coverage(values[1:], values[0])
    assert inside / tested == pytest.approx(NOMINAL, abs=0.025)


@pytest.mark.parametrize("count", [3, 30])
def test_numbers_that_are_right_to_rounding_do_not_hide_a_miss(count):
    draws = np.full((count, 1, 100), 0.1)
    draws[:, 0, 0] = 100 + np.arange(count)
    inside, tested = coverage(draws, np.full((1, 100), 0.1, np.float32))
    assert (inside.sum(), tested) == (0, 1)


def test_seeds_and_returned_samples_agree_and_a_wrong_spread_shows(forge):
    chosen = {
        "seeded": noisy,
        "ensemble": ensemble,
        "narrow": lambda seen, actions, seed: noisy(seen, actions, seed, 0.2),
        "wide": lambda seen, actions, seed: noisy(seen, actions, seed, 4),
    }
    report = run(walk(samples=4), forge, 20, **chosen)
    few, many, narrow, wide = means(report).values()
    for found, count in ((few, 4), (many, 30)):
        assert found["coverage90@4"] == pytest.approx(0.9, abs=0.03)
        assert found["crps@4"] == pytest.approx(2 / np.pi**0.5, rel=0.1)
        assert found["mse@4"] == pytest.approx(4 * (1 + 1 / count), rel=0.15)
    assert narrow["coverage90@4"] < 0.5 < 0.97 < wide["coverage90@4"]
    assert few["crps@4"] < min(narrow["crps@4"], wide["crps@4"])
    assert "Calibration at step 4" in report.to_html()


def test_a_tie_is_not_broken_in_favour_of_an_overconfident_model(forge):
    def shared_noise(scale):
        return lambda seen, actions, seed: (
            plain(seen, actions) + noisy(0 * seen, 0 * actions[:1], seed, scale)
        )

    report = run(walk(samples=2), forge, 20, good=shared_noise(1), narrow=shared_noise(0.1))
    assert "By crps@4, however, narrow is worse than good" in report.to_markdown()


def test_a_model_that_does_not_vary_with_its_seed_is_an_error(forge):
    chosen = {"plain": plain, "deaf": lambda seen, actions, seed: plain(seen, actions)}
    unnamed, ignored = run(walk(samples=3), forge, **chosen).results
    assert "needs a rollout() that names `seed`" in unnamed.error
    assert "the same prediction for every seed" in ignored.error
    with pytest.raises(WorldForgeError, match="samples must be 2 or more"):
        walk(samples=1)


@pytest.mark.parametrize("wild", [np.nan, np.inf, 1e9])
def test_wild_samples_diverge_even_if_they_cancel(forge, wild):
    def shaky(observations, actions, seed):
        draws = ensemble(observations, actions, seed)["samples"]
        draws[0, :, 2:], draws[1, :, 2:] = wild, -wild
        return {"samples": draws}

    (result,) = run(walk(), forge, shaky=shaky).results
    assert result.metrics["diverged"] == 1
    assert result.metrics["crps@4"] is result.metrics["coverage90@4"] is None
    assert result.metrics["crps@1"] > 0


def test_each_key_of_a_dict_has_its_own_figures(forge):
    def off(observations, actions):
        exact = models.blob(observations, actions)
        places = [exact["place"] + shift for shift in (10, 12)]
        return {"samples": {"camera": [exact["camera"]] * 2, "place": places}}

    suite = PredictionSuite(models.Blob, horizons=1, env_kwargs={"as_dict": True}, max_start=0)
    found = means(run(suite, forge, off=off))["off"]
    assert [found["place/crps@1"], found["place/mse@1"]] == pytest.approx([10, 121])
    assert (found["camera/crps@1"], found["camera/psnr@1"]) == (0, 100)
    assert "camera/coverage90@1" not in found
    assert found["coverage90@1"] == found["place/coverage90@1"]


@pytest.mark.parametrize(("stride", "limit"), [(1, 99), (3, 99), (3, 8)])
def test_rewards_are_summed_over_a_stride_until_the_episode_ends(forge, stride, limit):
    def predicting(reward):
        def rollout(observations, actions):
            sums = actions[..., 0].astype(float).reshape(len(actions), -1, stride).sum(axis=2)
            path = plain(observations, actions)[:, stride - 1 :: stride]
            return {"observation": path, "reward": reward(sums)}

        rollout.stride = stride
        return rollout

    suite = walk(lambda: gymnasium.wrappers.TimeLimit(Walk(), limit), horizons="1,2,4")
    chosen = {
        "exact": predicting(lambda sums: sums),
        "constant": predicting(lambda sums: np.full_like(sums, 1000)),
        "lost": predicting(lambda sums: sums * np.nan),
    }
    exact, constant, lost = means(run(suite, forge, 2, **chosen)).values()
    assert [exact["reward_mse@1"], exact["reward_mse@2"]] == pytest.approx([0, 0])
    assert constant["reward_mse@2"] == pytest.approx(1e6, rel=0.01)
    assert lost["reward_mse@2"] is None
    assert ("reward_mse@4" in exact) == (limit == 99)


def with_reward(observations, actions):
    return {"observation": plain(observations, actions), "reward": actions[..., 0]}


class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


class Unrewarded(Walk):
    def step(self, action):
        return super().step(action)[0], None, False, False, {}


@pytest.mark.parametrize(
    ("env", "message"),
    [(lambda: Doubled(Walk()), "either could be the task's"), (Unrewarded, "not one finite")],
)
def test_unusable_rewards_stop_only_a_model_that_predicts_them(forge, env, message):
    without, rewarded = run(walk(env), forge, plain=plain, rewarded=with_reward).results
    assert without.error is None
    assert message in rewarded.error


def test_a_data_set_gives_no_reward_error_and_says_so(forge, caplog):
    np.savez("data.npz", observations=np.zeros((2, 12, 1)), actions=np.zeros((2, 11, 1)))
    found = means(run(PredictionSuite(dataset="data.npz"), forge, 2, m=with_reward))["m"]
    assert "reward_mse@1" not in found
    assert caplog.text.count("there is no reward_mse") == 1


def evaluation(*names):
    shutil.copy(random_walk.__file__, "walk.py")
    options = ("--option", "prediction.horizons=2", "--option", "prediction.max_start=1")
    chosen = (word for name in names for word in ("--model", f"walk.py:{name}"))
    return ("eval", "--env", "walk.py:Walk", *options, *chosen)


def test_a_model_without_samples_neither_fails_nor_loses_beside_an_ensemble():
    command = (*evaluation("ensemble", "plain"), "--episodes", 8)
    text = wf(*command, "--metric", "crps@2").text
    assert "no episode has crps@2 on both sides" in text
    assert "failed" not in text
    assert "plain (no intervals)" in wf("replay", "latest", "--format", "html").text
    wf(*command, "--require", "crps@2 <= 100", expect=1)


def test_a_model_that_cannot_sample_is_not_called_worse_for_it():
    command = (*evaluation("noisy", "plain"), "--option", "prediction.samples=2", "--episodes", 8)
    text = wf(*command, expect=3).text
    assert "their sampling differs" in text
    assert "is worse than" not in text


@pytest.mark.slow
def test_a_run_with_samples_is_resumed_rescored_and_drifted():
    command = (*evaluation("noisy", "ensemble"), "--option", "prediction.samples=3")
    command += ("--episodes", 2)
    whole = wf(*command, *JSON).json["results"]
    assert all(result["metrics"]["crps@2"] > 0 for result in whole)
    assert wf(*command, "--workers", 1, *JSON).json["results"] == whole
    cut_short(*command, last_seq=8)
    assert wf("resume", "latest", *JSON).json["results"] == whole
    assert wf("rescore", "latest", *JSON).json["results"] == whole
    for name in ("noisy", "ensemble"):
        wf("drift", "latest", "--model", f"walk.py:{name}", "--check")
