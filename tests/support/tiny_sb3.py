"""Tiny Stable-Baselines3 agents, and that library's own evaluation of them."""

import gymnasium
import numpy as np
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, sync_envs_normalization

import torch
from worldforge_host import evaluate

STATE = spaces.Box(5, 9, (3,))
IMAGE = spaces.Box(0, 255, (36, 40, 3), np.uint8)
CHANNELS_FIRST = spaces.Box(0, 255, (1, 36, 40), np.uint8)
BOTH = spaces.Dict(state=STATE, image=IMAGE)
PUSH, CHOICE = spaces.Box(-2, 2, (2,)), spaces.Discrete(5)


class Noise(gymnasium.Env):
    """Random observations for 3 to 8 steps. Every action shows in the return."""

    def __init__(self, observations=STATE, actions=PUSH):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._left = int(self.np_random.integers(3, 9))
        return self._draw(self.observation_space), {}

    def step(self, action):
        self._left -= 1
        reward = float(np.sum(action)) * (1 + self._left)
        return self._draw(self.observation_space), reward, not self._left, False, {}

    def _draw(self, space):
        if isinstance(space, spaces.Dict):
            return {key: self._draw(part) for key, part in space.items()}
        return self.np_random.uniform(space.low, space.high).astype(space.dtype)


def noise(observations=STATE, actions=PUSH):
    return lambda: gymnasium.wrappers.TimeLimit(Noise(observations, actions), 20)


def untrained(algorithm, env, **settings):
    """Return a model that learns something in 16 steps."""
    is_dict = isinstance(env.observation_space, spaces.Dict)
    is_image = not is_dict and len(env.observation_space.shape) == 3
    kind = "MultiInput" if is_dict else "Cnn" if is_image else "Mlp"
    network = {"net_arch": [16]}
    if is_image:
        network["features_extractor_kwargs"] = {"features_dim": 8}
    if algorithm.__name__ == "RecurrentPPO":
        kind, network["lstm_hidden_size"] = f"{kind}Lstm", 8
    if issubclass(algorithm, OffPolicyAlgorithm):
        settings |= {"buffer_size": 100, "learning_starts": 12, "batch_size": 4}
    else:
        settings |= {"n_steps": 8}
    if algorithm.__name__.endswith("PPO"):
        settings |= {"batch_size": 8, "n_epochs": 1}
    network |= settings.pop("policy_kwargs", {})
    return algorithm(f"{kind}Policy", env, policy_kwargs=network, seed=0, **settings)


def trained(algorithm=PPO, make=None, wrap=lambda env: env, **settings):
    model = untrained(algorithm, wrap(DummyVecEnv([make or noise()])), **settings).learn(16)
    # A new policy's actions are nearly zero, whatever it sees.
    if hasattr(model.policy, "action_net"):
        torch.nn.init.normal_(model.policy.action_net.weight, std=0.2)
    return model


def their_returns(model, make, wrap=lambda env: env, seeds=range(4)):
    """Run `evaluate_policy` on one start at a time, in new wrappers with frozen statistics."""
    env = model._wrap_env(wrap(DummyVecEnv([make])))
    if model.get_vec_normalize_env():
        sync_envs_normalization(model.get_env(), env)
        normaliser = env
        while "obs_rms" not in vars(normaliser):
            normaliser = normaliser.venv
        normaliser.training = normaliser.norm_reward = False
    returns = []
    for seed in seeds:
        env.seed(seed)
        returns.append(evaluate_policy(model, env, n_eval_episodes=1, warn=False)[0])
    return returns


def our_returns(policy, make, seeds=range(4), num_envs=1, **options):
    options = {f"sb3.{key}": value for key, value in options.items()}
    report = evaluate(env=make, policy=policy, seeds=seeds, num_envs=num_envs, options=options)
    return [result.error or result.metrics["return"] for result in report.results]
