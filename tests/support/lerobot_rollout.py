"""LeRobot's own evaluation loop on PushT, for the checkpoint in the folder `policy`."""

import gym_pusht  # noqa: F401
import gymnasium
from lerobot.configs.policies import PreTrainedConfig
from lerobot.envs.configs import PushtEnvConfig
from lerobot.policies.factory import make_policy, make_pre_post_processors
from lerobot.scripts.lerobot_eval import rollout
from lerobot.utils.random_utils import set_seed

import torch
from support.tiny_lerobot import PUSHT_TASK

STEPS = 11


class Table(gymnasium.Wrapper):
    """PushT, which keeps the actions of each episode by its seed. A `size` gives it a camera."""

    task = task_description = PUSHT_TASK

    def __init__(self, size=None, change=None):
        kind = "pixels_agent_pos" if size else "environment_state_agent_pos"
        height, width = size or (32, 32)
        frame = {"observation_height": height, "observation_width": width}
        table = gymnasium.make("gym_pusht/PushT-v0", obs_type=kind, **frame).unwrapped
        super().__init__(gymnasium.wrappers.TimeLimit(table, STEPS))
        self.episodes, self._change = {}, change or (lambda observation: observation)
        self.observation_space = space_of(self.reset(seed=0)[0])
        self.episodes.clear()

    def reset(self, *, seed, options=None):
        self._actions = self.episodes[seed] = []
        observation, info = super().reset(seed=seed)
        return self._change(observation), info

    def step(self, action):
        self._actions.append(action.tolist())
        observation, *rest = super().step(action)
        return self._change(observation), *rest


def space_of(value):
    if isinstance(value, dict):
        return gymnasium.spaces.Dict({key: space_of(part) for key, part in value.items()})
    return gymnasium.spaces.Box(0, 255, value.shape, value.dtype)


def by_lerobot(table, seed, policy_seed, overrides=(), rename_map=None):
    """Return the actions of one episode."""
    return batch_by_lerobot([table], [seed], policy_seed, overrides, rename_map)[0]


def batch_by_lerobot(tables, seeds, policy_seed, overrides=(), rename_map=None):
    """Load and run the checkpoint with the calls of `lerobot-eval`."""
    config = PreTrainedConfig.from_pretrained("policy", cli_overrides=list(overrides))
    # With a `rename_map`, it does not hold the cameras against those of its own simulator.
    policy = make_policy(config, env_cfg=PushtEnvConfig(), rename_map={"a": "b"}).eval()
    renaming = {"rename_observations_processor": {"rename_map": rename_map or {}}}
    before, after = make_pre_post_processors(config, "policy", preprocessor_overrides=renaming)
    vector = gymnasium.vector.SyncVectorEnv([lambda table=table: table for table in tables])
    set_seed(policy_seed)
    with torch.no_grad(), torch.autocast("cpu", enabled=config.use_amp):
        return rollout(vector, policy, dict, dict, before, after, seeds)["action"].tolist()
