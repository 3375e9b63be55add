from pathlib import Path

import numpy as np
import pytest

from support.commands import cut_short, new_run, wf
from worldforge_host import ProviderError, WorldForge, WorldForgeError

JSON = ("--format", "json")
STATE, ACTIONS = np.zeros((1, 3)), np.ones((4, 6, 1))
USERS_FILE = """
import numpy as np
from worldforge_host import EvaluationScenario, EvaluationSuite, Metric

context, stride = 2, 3

def encode(observations):
    return 2 * observations

def rollout(observations, actions):
    return {"latent": 2 * (observations[-1] + actions.cumsum(1)[:, 2::3])}

def stepwise(observations, actions):
    return {"latent": 2 * (observations[-1] + actions.cumsum(1)) + 1}

stepwise.context = stepwise.stride = 1

def evaluate(episode):
    forge, model = episode.forge, episode.provider
    context, stride = forge.rollout_spec(model)
    actions = np.random.default_rng(episode.seed).random((200, 2 * stride, 1))
    latent = forge.rollout(model, np.zeros((context, 1)), actions).latent
    error = abs(latent[:, -1] - forge.encode(model, actions.sum(1))).mean()
    return episode.outcome(metrics={"error": float(error), "steps": context * stride})

def suite(record: str = "full"):
    scenarios = [EvaluationScenario("sums", "", ["rollout"], evaluate)]
    return EvaluationSuite("s", scenarios, episodes=3, metrics=[Metric("error")], record=record)
"""
BOTH = ("eval", "--suite", "m.py:suite", "--model", "m.py:rollout", "--model", "m.py:stepwise")


@pytest.fixture(autouse=True)
def _users_file():
    Path("m.py").write_text(USERS_FILE)


def rolled(returned, observations=STATE):
    with WorldForge() as forge:
        return forge.rollout(lambda observations, actions: returned, observations, ACTIONS)


def test_context_stride_and_encode_are_found_in_the_module_or_on_the_function():
    report = wf(*BOTH, *JSON).json
    assert [result["metrics"] for result in report["results"][::3]] == [
        {"error": pytest.approx(0), "steps": 6},
        {"error": pytest.approx(1), "steps": 1},
    ]
    assert wf(*BOTH, "--workers", 1, *JSON).json["results"] == report["results"]


@pytest.mark.slow
def test_a_model_can_be_resumed_drifted_and_rescored_without_being_loaded():
    whole = wf(*BOTH, *JSON).json
    cut_short(*BOTH, last_seq=9)
    assert wf("resume", "latest", *JSON).json["results"] == whole["results"]
    wf("drift", "latest", "--model", "m.py:rollout", "--check")
    errors = wf("drift", "latest", "--model", "m.py:stepwise", "--from", "rollout", expect=2).errors
    assert "has a context of 1, and the requests were made for the 2" in errors
    Path("m.py").write_text(USERS_FILE.replace("= 2, 3", "= 5, 5").replace("2 * (obs", "3 * (obs"))
    assert wf("rescore", "latest", *JSON).json["results"] == whole["results"]


@pytest.mark.slow
def test_a_suite_may_keep_only_digests_and_then_rescore_and_drift_name_the_setting():
    digests = (*BOTH, "--option", "suite.record=digests")
    run = new_run(*digests)
    assert "--record full" in wf("rescore", run, expect=3).errors
    assert "--record full" in wf("drift", run, "--model", "m.py:rollout", expect=3).text
    whole = wf(*digests, "--record", "full", *JSON).json
    assert wf("rescore", "latest", *JSON).json["results"] == whole["results"]


def test_a_benchmark_and_the_checks_take_inputs_from_a_file():
    assert "--env" in wf("benchmark", "--model", "m.py:stepwise", expect=2).errors
    Path("in.json").write_text('{"rollout_info": {"observations": [[1.0]], "actions": [[[2.0]]]}}')
    flags = ("--model", "m.py:stepwise", "--input-file", "in.json", *JSON)
    results = wf("benchmark", *flags).json["results"]
    assert {one["operation"]: one["success_count"] for one in results} == {
        "rollout": 5,
        "encode": 5,
    }
    assert {one["operation"] for one in wf("plugins", "check", *flags).json} == {
        "rollout",
        "encode",
    }


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (np.zeros((6, 4, 3)), r"must be \(4, 6, 3\).*not \(6, 4, 3\)"),
        (np.zeros((4, 7, 3)), r"must be \(4, 6, 3\)"),
        (np.zeros((4, 6, 1)), r"must be \(4, 6, 3\)"),
        ({"state": np.zeros((4, 6, 3))}, "unknown key 'state'"),
        ({"observation": np.zeros((4, 6, 3)), "std": np.ones(3)}, "unknown key 'std'"),
        ((np.zeros((6, 3)),) * 4, "not a tuple. Return only the prediction"),
        ({"reward": np.zeros((4, 6))}, "an observation or a latent"),
        ({"latent": np.zeros((4, 6)), "reward": np.zeros(4)}, r"reward must be \(4, 6\)"),
        ({"latent": np.zeros((1, 6, 2))}, r"latent must be \(4, 6, ...\)"),
        ({"samples": np.zeros((4, 6, 3))}, r"samples must be \(S, 4, 6, ...\)"),
        ({"samples": np.zeros((1, 4, 6, 3))}, "2 or more draws"),
        ({"samples": np.zeros((5, 4, 6, 1))}, r"samples must be \(5, 4, 6, 3\)"),
        ({"latent": np.zeros((4, 6)), "terminated": [True] * 4}, r"terminated must be \(4, 6\)"),
        ({"latent": np.zeros((4, 6)), "terminated": np.full((4, 6), 0.1)}, "must hold booleans"),
        ([[1.0], [1.0, 2.0]], "regular array"),
        (None, "an observation or a latent"),
    ],
)
def test_an_answer_that_does_not_fit_the_request_is_the_providers_error(returned, message):
    with pytest.raises(ProviderError, match=message):
        rolled(returned)


def test_the_mean_of_samples_is_the_observation_and_end_flags_become_booleans():
    draws = np.stack([np.zeros((4, 6, 3), np.uint8), np.full((4, 6, 3), 255, np.uint8)])
    result = rolled({"samples": {"x": draws}, "terminated": np.eye(4, 6)[..., None]}, {"x": STATE})
    assert np.array_equal(result.observation["x"], np.full((4, 6, 3), 127.5))
    assert result.terminated.dtype == bool
    assert np.array_equal(result.terminated, np.eye(4, 6))


def test_key_named_observation_is_either_an_observation_key_or_a_result_field():
    seen, paths = {"observation": STATE}, np.full((4, 6, 3), np.nan)
    bare = rolled({"observation": list(paths)}, seen)
    labelled = rolled({"observation": {"observation": paths}, "reward": np.ones((4, 6, 1))}, seen)
    assert bare.observation["observation"].shape == labelled.observation["observation"].shape
    assert (bare.reward, labelled.reward.shape) == (None, (4, 6))


def test_a_request_must_fit_the_context_and_stride():
    class Model:
        context, stride = 1, 4

        def rollout(self, observations, actions):
            raise AssertionError

    with WorldForge() as forge:
        with pytest.raises(WorldForgeError, match="multiple of the model's stride, 4"):
            forge.rollout(Model(), STATE, ACTIONS)
        with pytest.raises(WorldForgeError, match="an axis of 1, the model's context"):
            forge.rollout(Model(), np.zeros(3), ACTIONS[:, :4])


def test_a_bad_stride_is_refused_before_the_run():
    Path("m.py").write_text(USERS_FILE.replace("= 2, 3", "= 2, 0"))
    assert "the stride of 'rollout' must be" in wf(*BOTH, expect=2).errors


def test_encode_without_rollout_is_not_an_operation():
    class Policy:
        name = "policy"
        act = encode = staticmethod(lambda observation: 0)

    with WorldForge() as forge:
        forge.register(Policy())
        assert forge.provider_operations("policy") == ["act"]
