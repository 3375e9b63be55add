"""What an evaluation needs of a model, copied from a live one or read from its zip."""

import copy
import json
import zipfile
from base64 import b64decode
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

from stable_baselines3.common import vec_env
from stable_baselines3.common.policies import ActorCriticPolicy

import torch
from worldforge_host import WorldForgeError
from worldforge_provider_sb3.pickles import unpickle
from worldforge_provider_sb3.statistics import Statistics, TrainingTrace

_LIBRARIES = ("stable_baselines3.", "sb3_contrib.")
# These leave observations as they are, or transpose images, which the shapes show.
_TRANSPARENT = (
    vec_env.VecCheckNan,
    vec_env.VecMonitor,
    vec_env.VecTransposeImage,
    vec_env.VecVideoRecorder,
)
# Schedules are not among these: they are bytecode, which another Python may be unable to load.
_NEEDED_PICKLES = (
    *("policy_class", "policy_kwargs", "observation_space", "action_space"),
    *("_last_obs", "_last_original_obs", "exploration_rate"),
)


class Agent:
    """A policy network that nothing else uses, and what is known of its training environment."""

    def __init__(self, name: str, policy: Any, attributes: Mapping[str, Any]) -> None:
        self.name, self.policy = name, policy
        self.exploration_rate = float(attributes.get("exploration_rate", 0))
        self.timesteps = int(attributes.get("num_timesteps", 0))
        self.trace = TrainingTrace(attributes)
        self.statistics: Statistics | None = None
        self.frame_stack: int | None = None
        self.unknown_wrappers: list[str] = []
        self.has_own_predict = False

    def __repr__(self) -> str:
        """A run records this as the value of the option `checkpoint`."""
        return f"<live {self.name}>"


def copy_of(model: Any) -> Agent:
    """Copy a live model's network, and the settings and statistics of its wrappers."""
    policy = getattr(model.policy, "_orig_mod", model.policy)  # The module in `torch.compile`.
    left_out = {id(part.optimizer): None for part in policy.modules() if hasattr(part, "optimizer")}
    with _Detaching():
        agent = Agent(type(model).__name__, copy.deepcopy(policy, left_out), vars(model))
    agent.has_own_predict = not model.predict.__module__.startswith(_LIBRARIES)
    layer = model.get_env()
    while isinstance(layer, vec_env.VecEnvWrapper):
        if type(layer) is vec_env.VecNormalize and agent.statistics is None:
            agent.statistics = Statistics(layer)
        elif type(layer) is vec_env.VecFrameStack and agent.frame_stack is None:
            agent.frame_stack = layer.stacked_obs.n_stack
        elif type(layer) not in _TRANSPARENT:
            agent.unknown_wrappers.append(type(layer).__name__)
        layer = layer.venv
    return agent


class _Detaching(torch.overrides.TorchFunctionMode):
    """A policy keeps tensors of its last gradient step, which `deepcopy` refuses."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **kwargs or {})


def load(file: Path) -> Agent:
    """Build only the network of a zip, which needs no algorithm, replay buffer or schedule."""
    try:
        with zipfile.ZipFile(file) as archive:
            data, weights = json.loads(archive.read("data")), archive.read("policy.pth")
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise WorldForgeError(f"{file} is no Stable-Baselines3 checkpoint: {error}") from error
    for key in _NEEDED_PICKLES:
        if isinstance(data.get(key), dict) and ":serialized:" in data[key]:
            data[key] = unpickle(b64decode(data[key][":serialized:"]))
    for key in ("observation_space", "action_space"):
        data[key].seed(0)  # Replaces the generator that was left out.
    policy = _untrained_policy(data)
    state = torch.load(BytesIO(weights), map_location="cpu", weights_only=True)
    # Before 1.7, the actor and the critic had no names of their own for a shared extractor.
    for name in policy.state_dict().keys() - state.keys():
        if name.startswith(("pi_features_extractor.", "vf_features_extractor.")):
            state[name] = state[name[3:]]
    policy.load_state_dict(state)
    return Agent(file.name, policy, data)


def _untrained_policy(data: Mapping[str, Any]) -> Any:
    kind, settings = data["policy_class"], dict(data["policy_kwargs"])
    settings.pop("device", None)
    match settings.get("net_arch"):
        case [dict() as layers]:  # The form before 1.8.
            settings["net_arch"] = layers
    if issubclass(kind, ActorCriticPolicy):  # Other policies have it among their settings.
        settings["use_sde"] = data["use_sde"]
    schedule = [] if kind.__module__.startswith("sb3_contrib.ars") else [lambda _: 0.0]
    return kind(data["observation_space"], data["action_space"], *schedule, **settings)
