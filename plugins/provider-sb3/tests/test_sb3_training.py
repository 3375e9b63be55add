"""Evaluating a live model leaves it, and its training, as they were."""

import pickle
import random

import gymnasium
import numpy as np
import pytest
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import torch
from support import manual
from support.commands import REPOSITORY
from support.tiny_sb3 import CHOICE, noise, their_returns, trained, untrained
from worldforge_host import ProviderError, WorldForgeError, evaluate, replay
from worldforge_provider_sb3 import EvaluationCallback


def wrap(env):
    return VecNormalize(VecFrameStack(env, 2))


def state_of(model):
    weights = [tensor.tolist() for tensor in model.policy.state_dict().values()]
    modes = [module.training for module in model.policy.modules()]
    statistics = pickle.dumps(vars(model.get_vec_normalize_env().obs_rms))
    draws = random.random(), np.random.random(), torch.rand(()).item()
    return weights, modes, statistics, model.get_env().stacked_obs.stacked_obs.tolist(), draws


@pytest.mark.parametrize(
    ("algorithm", "make", "settings"),
    [
        (PPO, noise(), {"use_sde": True}),
        (RecurrentPPO, noise(), {}),
        (SAC, noise(), {"use_sde": True}),
        (DQN, noise(actions=CHOICE), {}),
    ],
)
def test_training_is_the_same_bit_for_bit(algorithm, make, settings):
    def state_after(callback):
        return state_of(
            untrained(algorithm, wrap(DummyVecEnv([make])), **settings).learn(32, callback)
        )

    options = {"sb3.deterministic": False}
    callback = EvaluationCallback(make, every=8, episodes=3, num_envs=2, options=options)
    assert state_after(callback) == state_after(None)
    assert callback.report.scalars()["error_count"] == 0


def test_each_evaluation_is_a_run_and_a_row_of_the_logger():
    model = untrained(PPO, wrap(DummyVecEnv([noise()])))
    model.set_logger(configure("logs", ["csv"]))
    model.learn(
        40, EvaluationCallback(noise(), every=16, seeds=range(4), name="ppo", tags={"s": 1})
    )
    model.logger.close()
    rows = np.genfromtxt("logs/progress.csv", delimiter=",", names=True)["evalreturn"]
    *earlier, last = rows[~np.isnan(rows)]
    assert len(earlier) == 2
    assert last == pytest.approx(np.mean(their_returns(model, noise(), wrap)), abs=1e-4)
    assert replay("ppo").provenance.tags == {"s": "1", "step": "40"}


def test_the_callback_takes_no_environment_that_training_could_share():
    with pytest.raises(WorldForgeError, match="a function that makes a new one"):
        EvaluationCallback(noise()(), every=8)


def test_a_live_model_runs_on_a_worker_and_as_any_provider():
    model = trained(make=lambda: gymnasium.make("Pendulum-v1"), wrap=wrap)
    here = evaluate(env="Pendulum-v1", provider=model, episodes=2)
    there = evaluate(env="Pendulum-v1", policy=model, episodes=2, workers=1)
    assert here.provenance.providers == ["PPO"]
    assert here.scalars()["return"] == pytest.approx(there.scalars()["return"])


def test_a_trained_model_in_a_new_vecnormalize_is_refused():
    trained(wrap=VecNormalize).save("ppo")
    loaded = PPO.load("ppo", env=VecNormalize(DummyVecEnv([noise()])))
    with pytest.raises(ProviderError, match="has seen no observation"):
        evaluate(env=noise(), policy=loaded, episodes=1)


def test_the_readme_trains_evaluates_and_sweeps():
    page = REPOSITORY / "plugins/provider-sb3/README.md"
    script = "python train.py\n" + "".join(manual.blocks(page, "sh", "needs a trained agent"))
    assert "Mean return: ppo" in manual.run_script(manual.saving_of_files(page) + script)
