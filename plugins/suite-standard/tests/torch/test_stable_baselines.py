"""Stable-Baselines3's wrappers and agents, and real Atari, against that library's own figures."""

import ale_py
import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from stable_baselines3 import PPO
from stable_baselines3.common import atari_wrappers, vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import torch
from support.commands import wf
from worldforge_host import WorldForgeError, evaluate

gymnasium.register_envs(ale_py)
RIGHT_AND_FIRE = 4


def invaders(frames=108_000):
    return gymnasium.make("SpaceInvadersNoFrameskip-v4", max_num_frames_per_episode=frames)


def by_the_picture(observation):
    return int(np.asarray(observation).sum()) % 6


class Agent:
    def __init__(self, policy=by_the_picture):
        self.policy = policy

    def predict(self, observations, **_):
        return np.array([self.policy(observations[0])]), None


def our_return(env, policy, seed=0):
    (result,) = evaluate(env=env, policy=policy, seeds=[seed], record="digests").results
    return result.error or result.metrics["return"]


def their_return(make, agent, seed=0):
    vector = vec_env.DummyVecEnv([make])
    vector.seed(seed)
    return pytest.approx(evaluate_policy(agent, vector, n_eval_episodes=1)[0], abs=1e-5)


def test_space_invaders_gets_the_score_of_a_whole_game_wherever_the_monitor_is():
    def usual():
        return atari_wrappers.AtariWrapper(Monitor(invaders()))

    theirs = their_return(usual, Agent())
    assert theirs.expected > 50
    assert our_return(usual, by_the_picture) == theirs
    assert our_return(lambda: atari_wrappers.AtariWrapper(invaders()), by_the_picture) == theirs
    outside = Monitor(atari_wrappers.AtariWrapper(invaders()))
    assert our_return(outside, by_the_picture) == theirs


ATARI_WRAPPERS = {
    "ClipRewardEnv": atari_wrappers.ClipRewardEnv,
    "EpisodicLifeEnv": atari_wrappers.EpisodicLifeEnv,
    "FireResetEnv": atari_wrappers.FireResetEnv,
    "MaxAndSkipEnv": atari_wrappers.MaxAndSkipEnv,
    "NoopResetEnv": atari_wrappers.NoopResetEnv,
    "StickyActionEnv": lambda env: atari_wrappers.StickyActionEnv(env, 0.25),
    "WarpFrame": atari_wrappers.WarpFrame,
    "AtariPreprocessing": wrappers.AtariPreprocessing,
    "ResizeObservation": lambda env: wrappers.ResizeObservation(env, (84, 84)),
}


def test_each_of_the_librarys_wrappers_is_accounted_for():
    theirs = {
        name
        for name, value in vars(atari_wrappers).items()
        if isinstance(value, type) and issubclass(value, gymnasium.Wrapper)
    }
    assert theirs <= {*ATARI_WRAPPERS, "AtariWrapper"}


@pytest.mark.parametrize("name", ATARI_WRAPPERS)
def test_an_atari_wrapper_gives_the_monitors_figure(name):
    def make():
        return ATARI_WRAPPERS[name](Monitor(invaders(frames=900)))

    theirs = their_return(make, Agent(lambda _: RIGHT_AND_FIRE))
    assert theirs.expected > 1
    assert our_return(make, lambda _: RIGHT_AND_FIRE) == theirs


def test_preprocessing_that_ends_the_game_with_a_life_is_refused():
    with pytest.raises(WorldForgeError, match=r"AtariPreprocessing\(env, terminal_on_life_loss=F"):
        our_return(wrappers.AtariPreprocessing(invaders(), terminal_on_life_loss=True), Agent)


@pytest.mark.parametrize(
    "wrap",
    [vec_env.VecNormalize, vec_env.VecMonitor, lambda env: vec_env.VecFrameStack(env, 2)],
)
def test_a_vector_is_refused_by_the_name_of_its_wrapper(wrap):
    vector = wrap(vec_env.DummyVecEnv([lambda: gymnasium.make("Pendulum-v1")]))
    with pytest.raises(WorldForgeError, match=f"{type(vector).__name__}, a vector"):
        our_return(vector, by_the_picture)


def test_an_agent_gets_its_own_figure_and_keeps_its_mode():
    def make():
        return wrappers.NormalizeReward(Monitor(gymnasium.make("Pendulum-v1")))

    agent = PPO("MlpPolicy", make(), seed=0)
    ours = our_return(make, lambda seen: agent.predict(seen, deterministic=True)[0])
    assert "model.predict(observation)[0]" in our_return(make, agent.predict)
    assert agent.policy.training
    assert ours == their_return(make, agent)


@pytest.mark.parametrize("name", ["NumpyToTorch", "ArrayConversion"])
def test_an_environment_of_tensors_gives_the_same_return(name):
    def make():
        libraries = (np, torch) if name == "ArrayConversion" else ()
        return getattr(wrappers, name)(gymnasium.make("Pendulum-v1"), *libraries)

    assert our_return(make, lambda seen: -seen[2:]) == our_return(
        "Pendulum-v1", lambda seen: -seen[2:]
    )


def test_atari_needs_only_its_id():
    done = wf("eval", "--env", "ALE/Breakout-v5", "--episodes", 1, "--format", "json")
    assert done.json["results"][0]["metrics"]["terminated"] == 1
