"""Returns equal those of Stable-Baselines3's `evaluate_policy`, at every batch size."""

import gymnasium
import numpy as np
import pytest
from sb3_contrib import ARS, QRDQN, TQC, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecExtractDictObs,
    VecFrameStack,
    VecNormalize,
    VecTransposeImage,
)

from support.tiny_sb3 import (
    BOTH,
    CHANNELS_FIRST,
    CHOICE,
    IMAGE,
    STATE,
    noise,
    our_returns,
    their_returns,
    trained,
)
from worldforge_host import ProviderError, WorldForgeError
from worldforge_host.testing import assert_conforms
from worldforge_provider_sb3 import SB3Provider

SEEDS = range(17)


def bare(env):
    return env


def stacked(env):
    return VecFrameStack(env, 3)


def normalised(env):
    return VecNormalize(env, clip_obs=1.2)


CASES = {
    "PPO": (PPO, noise(), bare),
    "A2C": (A2C, noise(actions=CHOICE), normalised),
    "SAC": (SAC, noise(), normalised),
    "TD3": (TD3, noise(), bare),
    "DQN": (DQN, noise(actions=CHOICE), normalised),
    "TQC": (TQC, noise(), bare),
    "QRDQN": (QRDQN, noise(actions=CHOICE), normalised),
    "recurrent": (RecurrentPPO, noise(), normalised),
    "recurrent on a dict": (RecurrentPPO, noise(BOTH), bare),
    "normalised, then stacked": (PPO, noise(), lambda env: stacked(normalised(env))),
    "stacked, then normalised": (PPO, noise(), lambda env: normalised(stacked(env))),
    "images": (PPO, noise(IMAGE), bare),
    "stacked images": (PPO, noise(IMAGE), stacked),
    "transposed, then stacked": (PPO, noise(IMAGE), lambda env: stacked(VecTransposeImage(env))),
    "stacked with channels first": (PPO, noise(CHANNELS_FIRST), stacked),
    "a dict": (PPO, noise(BOTH), lambda env: stacked(VecNormalize(env, norm_obs_keys=["state"]))),
}


@pytest.mark.parametrize(("algorithm", "make", "wrap"), CASES.values(), ids=CASES)
def test_a_live_model_and_its_zip_get_the_returns_of_evaluate_policy(algorithm, make, wrap):
    model = trained(algorithm, make, wrap)
    theirs = their_returns(model, make, wrap, SEEDS)
    assert len(set(theirs)) > 8
    expected = pytest.approx(theirs, abs=1e-4)
    for size in (1, 3, 16):
        assert our_returns(model, make, SEEDS, size) == expected
    model.save("agent")
    if normaliser := model.get_vec_normalize_env():
        normaliser.save("vec_normalize.pkl")
    is_stacked = hasattr(model.get_env(), "stacked_obs")
    options = {"frame_stack": 3} if is_stacked else {}
    assert our_returns("agent.zip", make, SEEDS, 16, **options) == expected


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_state_dependent_exploration_is_off_by_default(algorithm):
    model = trained(algorithm, use_sde=True)
    model.save("agent")
    expected = pytest.approx(their_returns(model, noise()), abs=1e-4)
    assert our_returns(model, noise()) == expected
    assert our_returns("agent.zip", noise()) == expected


def test_a_policy_without_an_optimizer():
    model = ARS("LinearPolicy", DummyVecEnv([noise()]), zero_policy=False)
    model.save("agent")
    expected = pytest.approx(their_returns(model, noise()), abs=1e-4)
    assert our_returns("agent.zip", noise()) == expected


@pytest.mark.parametrize(
    ("algorithm", "make", "settings"),
    [
        (PPO, noise(BOTH), {}),
        (PPO, noise(), {"use_sde": True}),
        (SAC, noise(), {"use_sde": True}),
        (RecurrentPPO, noise(), {}),
        (DQN, noise(actions=CHOICE), {"exploration_final_eps": 0.5}),
    ],
)
def test_sampling_repeats_at_every_batch_size(algorithm, make, settings):
    model = trained(algorithm, make, **settings)
    alone = our_returns(model, make, deterministic=False)
    assert our_returns(model, make, num_envs=3, deterministic=False) == alone
    assert alone != pytest.approx(our_returns(model, make), abs=0.01)


def test_samples_have_the_distribution_of_the_policy():
    model, rows = trained(), np.tile(STATE.low, (1000, 1))
    ours = SB3Provider(checkpoint=model, deterministic=False).act_batch(rows, seed=range(1000))
    theirs = model.predict(rows)[0]
    assert ours.mean(0) == pytest.approx(theirs.mean(0), abs=0.15)
    assert ours.std(0) == pytest.approx(theirs.std(0), abs=0.15)


def test_an_environment_that_does_not_fit_is_an_error():
    trained(wrap=stacked).save("stacked")
    assert "set the option frame_stack=3" in our_returns("stacked.zip", noise())[0]
    model = trained()
    wider = noise(actions=gymnasium.spaces.Box(-4, 4, (2,)))
    assert "was trained on the actions Box(-2.0, 2.0" in our_returns(model, wider)[0]
    assert "the observation is a dict of state, image" in our_returns(model, noise(BOTH))[0]
    floats = noise(gymnasium.spaces.Box(0, 1, CHANNELS_FIRST.shape))
    assert "takes uint8" in our_returns(trained(make=noise(CHANNELS_FIRST)), floats)[0]


def test_what_cannot_be_applied_is_refused():
    with pytest.raises(WorldForgeError, match="needs action masks"):
        SB3Provider(checkpoint=MaskablePPO("MlpPolicy", noise(actions=CHOICE)()))
    model = trained(make=noise(BOTH), wrap=lambda env: VecExtractDictObs(env, "state"))
    with pytest.raises((WorldForgeError, ProviderError), match="trains in VecExtractDictObs"):
        our_returns(model, noise())
    expected = pytest.approx(their_returns(model, noise()), abs=1e-4)
    assert our_returns(model, noise(), ignore_wrappers=True) == expected


def test_a_live_model_with_a_predict_of_its_own_is_refused():
    class Cautious(PPO):
        def predict(self, *arguments, **keywords):
            action, state = super().predict(*arguments, **keywords)
            return action / 2, state

    with pytest.raises(WorldForgeError, match="Cautious has a predict of its own"):
        SB3Provider(checkpoint=Cautious("MlpPolicy", noise()()))


@pytest.mark.parametrize(("algorithm", "has_memory"), [(PPO, False), (RecurrentPPO, True)])
def test_it_conforms_and_has_reset_only_with_memory(algorithm, has_memory):
    provider = SB3Provider(checkpoint=trained(algorithm))
    assert hasattr(provider, "reset") == has_memory
    assert_conforms(provider)
