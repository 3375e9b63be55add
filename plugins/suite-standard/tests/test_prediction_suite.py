import itertools
import math
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from support import world_models as models
from support.commands import cut_short, new_run, wf
from support.model_runs import means, run
from worldforge_host import WorldForgeError
from worldforge_suite_standard import CopyModel, PredictionSuite
from worldforge_suite_standard.world_models.measures import action_matches, match_ceilings

FILE, JSON = "models.py", ("--format", "json")
HORIZONS = (1, 5, 10)


@pytest.fixture(autouse=True)
def _users_file():
    shutil.copy(models.__file__, FILE)


def matches(found):
    return [found[f"action_match@{horizon}"] for horizon in HORIZONS]


@pytest.mark.slow
def test_each_known_fault_shows_on_the_pendulum(forge):
    names = ("exact", "ignores", "wrong_sign", "half_gravity", "late")
    chosen = {name: getattr(models, name) for name in names} | {"still": CopyModel()}
    found = means(run(PredictionSuite("Pendulum-v1", max_start=10), forge, 30, **chosen))
    exact, ignores, wrong_sign, half_gravity, late, still = found.values()
    assert exact["mse@10"] < 1e-10
    assert matches(exact) == [1, 1, 1]
    assert matches(ignores) == matches(still) == [1 / 8] * 3
    # A torque is even on -2 to 2, and changes one number of three by 0.15 of itself.
    assert ignores["mse@1"] == pytest.approx(0.15**2 * (4 / 3) / 3, rel=0.2)
    assert wrong_sign["mse@1"] == pytest.approx(4 * ignores["mse@1"], rel=0.02)
    assert wrong_sign["action_match@10"] < 0.05
    assert half_gravity["mse@10"] > 5 * ignores["mse@10"]
    assert half_gravity["action_match@10"] > 0.95
    assert late["action_match@1"] == 1 / 8
    assert 0.7 < late["action_match@10"] < 0.95
    assert still["mse@10"] == still["copy_mse@10"] == exact["copy_mse@10"] > 1


def test_discrete_actions_and_episodes_that_end_early(forge):
    chosen = {
        "exact": models.cart,
        "ignores": lambda seen, actions: models.cart(seen, 0 * actions),
        "late": lambda seen, actions: models.cart(seen, models.delayed(actions)),
    }
    report = run(PredictionSuite("CartPole-v1"), forge, 8, **chosen)
    exact, ignores, late = means(report).values()
    assert all(result.metrics["mse@10"] < 1e-10 for result in report.results[:8])
    # One step has only two outcomes, so four of eight true paths are one.
    assert matches(exact) == [exact[f"match_ceiling@{h}"] for h in HORIZONS] == [1 / 4, 1, 1]
    assert matches(ignores) == [1 / 8] * 3
    assert late["action_match@1"] == 1 / 8


@pytest.mark.parametrize("as_dict", [False, True])
def test_pixels_alone_and_beside_a_state(forge, as_dict):
    chosen = {
        "exact": models.blob,
        "ignores": lambda seen, actions: models.blob(seen, 0 * actions),
        "late": lambda seen, actions: models.blob(seen, models.delayed(actions)),
    }
    suite = PredictionSuite(models.Blob, env_kwargs={"as_dict": as_dict}, max_start=3)
    report = run(suite, forge, 2, **chosen)
    exact, ignores, late = means(report).values()
    key = "camera/" if as_dict else ""
    assert [exact[f"{key}{name}@10"] for name in ("mse", "psnr", "ssim")] == [0, 100, 1]
    assert matches(exact) == [1, 1, 1]
    assert matches(ignores) == [1 / 8] * 3
    assert late["action_match@1"] == 1 / 8
    assert ignores[f"{key}ssim@10"] == ignores[f"{key}copy_ssim@10"] < 1
    assert ("place/mse@5" in exact) == as_dict
    assert "data:image/png" in report.to_html()


def test_psnr_is_that_of_its_definition_and_normalised_images_are_refused(forge):
    chosen = {
        "off": lambda seen, actions: models.blob(seen, actions) ^ 4,
        "scaled": lambda seen, actions: models.blob(seen, actions) / 255,
    }
    off, scaled = run(PredictionSuite(models.Blob, max_start=0), forge, 1, **chosen).results
    assert off.metrics["mse@5"] == 16
    assert off.metrics["psnr@5"] == pytest.approx(10 * math.log10(255**2 / 16))
    assert "floats from 0 to 255" in scaled.error


def test_latents_and_a_collapsed_encoder(forge):
    chosen = {
        "exact": models.Latent(),
        "ignores": models.Latent(change=np.zeros_like),
        "late": models.Latent(change=models.delayed),
        "collapsed": models.Latent(scale=0),
    }
    report = run(PredictionSuite("Pendulum-v1", max_start=5), forge, 8, **chosen)
    exact, ignores, late, collapsed = means(report).values()
    assert exact["latent_mse@10"] < 1e-9
    assert (matches(exact), exact["latent_beats_copy@10"]) == ([1, 1, 1], 1)
    assert matches(ignores) == matches(collapsed) == [1 / 8] * 3
    assert late["action_match@1"] == 1 / 8
    assert (collapsed["latent_mse@10"], collapsed["latent_beats_copy@10"]) == (0, 0)
    assert "do not compare between models" in report.to_markdown()


class Strided:
    """Needs its context: it is right only if the past actions lead from the first to the last."""

    context, stride = 3, 2

    def rollout(self, observations, actions, past_actions):
        whole = np.concatenate([np.tile(past_actions, (len(actions), 1, 1)), actions], axis=1)
        path = models.swing(observations[:1], whole)[:, 1::2]
        assert np.allclose(path[0, :2], observations[1:], atol=1e-4)
        return path[:, 2:]


def test_context_stride_and_past_actions_line_up(forge):
    (found,) = means(
        run(PredictionSuite("Pendulum-v1", max_start=6), forge, 8, m=Strided())
    ).values()
    assert (matches(found), found["stride"]) == ([1, 1, 1], 2)
    assert found["mse@10"] < 1e-8


@pytest.mark.parametrize("wild", [np.nan, np.inf, 1e30])
def test_a_rollout_that_diverges_is_counted_and_spoils_no_other(forge, wild):
    calls = itertools.count()

    def shaky(observations, actions):
        path = models.exact(observations, actions)
        if next(calls) == 0:
            path[3, 6:] = wild
        return path

    report = run(PredictionSuite("Pendulum-v1", max_start=5), forge, 4, shaky=shaky)
    found = means(report)["shaky"]
    assert (found["diverged"], matches(found)) == (1 / 4, [1, 1, 3 / 4])
    assert (found["mse@5"] < 1e-10, found["mse@10"]) == (True, None)
    assert [result.metrics["mse@10"] is None for result in report.results] == [1, 0, 0, 0]
    assert "diverged at predicted step 7" in report.to_html()


def test_the_horizon_is_plotted_before_the_tables_and_in_the_providers_own_colours(forge):
    suite = PredictionSuite("Pendulum-v1", max_start=0)
    page = run(suite, forge, z=models.exact, a=models.ignores).to_html()
    plots = page[page.index("Over the horizon") : page.index("<h2>Metrics</h2>")]
    assert '<span class="series-0">● z</span><span class="series-1">● a</span>' in plots


@pytest.mark.slow
def test_a_model_that_is_exact_or_else_diverges_is_not_called_better():
    np.savez("data.npz", observations=np.zeros((6, 12, 3)), actions=np.zeros((6, 11, 1)))
    Path("two.py").write_text(
        "import numpy as np\n"
        "scales = iter([np.nan] + [0] * 11)\n"
        "def shaky(observations, actions): return np.full((1, 10, 3), next(scales))\n"
        "def sound(observations, actions): return np.ones((1, 10, 3))\n"
    )
    command = ("eval", "--dataset", "data.npz", "--episodes", 6, "--model")
    text = wf(*command, "two.py:sound", "--model", "two.py:shaky").text
    assert "shaky is not surely better or worse than sound" in text
    assert "shaky n/a" in text
    Path("three.py").write_text(Path("two.py").read_text())
    runs = [new_run(*command, f"three.py:{name}") for name in ("sound", "shaky")]
    assert "Regressed" in wf("runs", "compare", *runs, "--check", expect=1).text


def test_a_model_that_always_diverges_does_not_get_the_copys_error_as_its_headline():
    np.savez("data.npz", observations=np.zeros((6, 12, 3)), actions=np.zeros((6, 11, 1)))
    Path("lost.py").write_text("def lost(observations, actions): return [[[1e999] * 3] * 10]")
    command = ("eval", "--dataset", "data.npz", "--episodes", 6, "--model", "lost.py:lost")
    runs = [new_run(*command) for _ in range(2)]
    answer = wf("replay", runs[0]).text.splitlines()[2]
    assert "Mean mse@10: lost n/a (6 failed)." in answer
    assert "Rollouts diverged: lost in 6 of 6 episodes." in answer
    compared = wf("runs", "compare", *runs, "--check", expect=3)
    assert "6 episodes failed to give a value" in compared.text
    (row,) = wf("table", runs[0], "--format", "json").json["rows"]
    assert (row["mean"], row["episodes_without_value"]) == (None, 6)


def test_horizons_that_no_episode_reaches_are_not_dropped_in_silence(forge, caplog):
    suite = PredictionSuite("Pendulum-v1", env_kwargs={"max_episode_steps": 6})
    found = means(run(suite, forge, 2, exact=models.exact))["exact"]
    assert ("mse@5" in found, "mse@10" in found) == (True, False)
    assert caplog.text.count("end an episode of Pendulum-v1 within 10 predicted steps") == 1


def test_a_model_that_diverged_has_no_mean_error(forge):
    np.savez("data.npz", observations=np.zeros((2, 12, 3)), actions=np.zeros((2, 11, 1)))
    scales = iter([np.nan, 0, 0])
    chosen = {
        "shaky": lambda observations, actions: np.full((1, 10, 3), next(scales)),
        "sound": lambda observations, actions: np.ones((1, 10, 3)),
        "lost": lambda observations, actions: np.full((1, 10, 3), np.nan),
    }
    text = run(PredictionSuite(dataset="data.npz"), forge, 3, **chosen).to_markdown()
    assert "shaky n/a (1 failed; 0.00 over the other 2), sound 1.00, lost n/a (3 failed)" in text


@pytest.mark.parametrize("where", ["reset", "step"])
def test_an_environment_that_does_not_repeat_is_refused(where):
    noise = itertools.count()

    class Noisy(gymnasium.Wrapper):
        def reset(self, **keywords):
            observation, info = super().reset(**keywords)
            return observation + (where == "reset") * next(noise), info

        def step(self, action):
            observation, *rest = super().step(action)
            return observation + (where == "step") * next(noise), *rest

    with pytest.raises(WorldForgeError, match="does not repeat"):
        PredictionSuite(lambda: Noisy(gymnasium.make("Pendulum-v1")), max_start=0)


def test_a_named_policy_leads_to_the_starts(forge):
    pasts = []

    def watching(observations, actions, past_actions):
        pasts.append(past_actions.tolist())
        return models.exact(observations, actions)

    watching.context = 3
    suite = PredictionSuite("Pendulum-v1", start_policy=lambda observation: [[1.5], [1.5]])
    means(run(suite, forge, 3, watching=watching))
    assert pasts == [[[1.5], [1.5]]] * 3


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(2, 9), st.integers(1, 4))
def test_chance_is_exact_and_an_offset_costs_nothing(seed, count, levels):
    generator = np.random.default_rng(seed)
    true = {"": generator.integers(levels, size=(count, 3, 2)).astype(float)}
    offset = generator.integers(-9, 9, (1, 3, 2))
    same = {"": np.repeat(generator.normal(size=(1, 3, 2)), count, axis=0)}
    assert action_matches(same, true, 3) == [1 / count] * 3
    assert action_matches({"": true[""] + offset}, true, 3) == match_ceilings(true)


@pytest.mark.slow
def test_a_function_is_evaluated_resumed_rescored_drifted_timed_and_checked():
    chosen = ("--env", "Pendulum-v1", "--model", f"{FILE}:late")
    command = ("eval", *chosen, "--provider", "copy", "--episodes", 3)
    whole = wf(*command, *JSON).json
    assert (whole["suite_id"], whole["headline"]) == ("prediction", "action_match@10")
    assert "Mean mse" in wf("replay", "latest", "--format", "html").text
    assert wf(*command, "--workers", 1, *JSON).json["results"] == whole["results"]
    cut_short(*command, last_seq=6)
    assert wf("resume", "latest", *JSON).json["results"] == whole["results"]
    assert wf("rescore", "latest", *JSON).json["results"] == whole["results"]
    wf("drift", "latest", "--model", f"{FILE}:exact", "--from", "late", "--check", expect=1)
    strided = ("--env", "Pendulum-v1", "--model", "m.py:rollout")
    Path("m.py").write_text(
        "context, stride = 2, 3\n"
        "def rollout(observations, actions, past_actions):\n"
        "    return observations[1] + actions[:, ::3] + past_actions[2]\n"
    )
    strided += ("--option", "prediction.max_start=0", "--option", "prediction.horizons=1")
    (timed,) = wf("benchmark", *strided, *JSON).json["results"]
    assert (timed["operation"], timed["success_count"]) == ("rollout", 5)
    wf("plugins", "check", *strided)


@pytest.mark.slow
def test_a_providers_capability_chooses_the_suite():
    flags = ("eval", "--env", "Pendulum-v1", "--episodes", 1, *JSON)
    assert wf(*flags, "--provider", "copy").json["suite_id"] == "prediction"
    assert wf(*flags, "--provider", "random").json["suite_id"] == "control"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": None}, "--env or --dataset"),
        ({"horizons": "0,5"}, "horizons must be"),
        ({"branches": 1}, "branches must be"),
        ({"action_key": "a"}, "action_key goes with --dataset"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(WorldForgeError, match=message):
        PredictionSuite(**{"env": "Pendulum-v1"} | options)


def test_recorded_episodes_are_predicted_window_by_window(forge):
    environment, generator = gymnasium.make("Pendulum-v1"), np.random.default_rng(0)
    actions = generator.uniform(-2, 2, (3, 30, 1)).astype(np.float32)
    observations = [
        [environment.reset(seed=seed)[0], *(environment.step(action)[0] for action in episode)]
        for seed, episode in enumerate(actions)
    ]
    np.savez("held.npz", observations=observations, actions=actions)
    chosen = {"exact": models.exact, "strided": Strided(), "still": CopyModel()}
    report = run(PredictionSuite(dataset="held.npz"), forge, 8, **chosen)
    exact, strided, _ = means(report).values()
    assert max(exact["mse@10"], strided["mse@10"]) < 1e-8
    assert "action_match@10" not in exact
    metrics = report.results[-1].metrics
    path = np.array(observations[metrics["start"]["dataset_episode"]][metrics["start"]["step"] :])
    assert metrics["mse@5"] == pytest.approx(((path[5] - path[0]) ** 2).mean())

    collapsed = ("--model", f"{FILE}:Latent", "--option", "Latent.scale=0", "--episodes", 3)
    shown = wf("eval", "--dataset", "held.npz", *collapsed, *JSON).json
    assert shown["headline"] == "latent_beats_copy@10"
    assert shown["provider_summaries"][0]["metrics"][shown["headline"]]["mean"] == 0


def test_without_a_source_the_suite_is_listed_as_not_configured():
    listing = wf("plugins", "--format", "markdown").text
    (row,) = [
        line
        for line in listing.splitlines()
        if "PredictionSuite" in line or "| prediction " in line
    ]
    assert "not configured" in row
