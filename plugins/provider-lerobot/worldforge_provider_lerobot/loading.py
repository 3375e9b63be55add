"""Loading a checkpoint's config and weights as `lerobot-eval` does, but only if they are whole."""

import dataclasses
import json
from importlib.util import find_spec
from typing import Any

from lerobot.configs.policies import PreTrainedConfig
from lerobot.policies.factory import get_policy_class
from lerobot.utils.import_utils import register_third_party_plugins
from safetensors import safe_open

import torch
from worldforge_host import Checkpoint, ProviderError
from worldforge_provider_lerobot.files import ADAPTER_WEIGHTS


def load_config(checkpoint: Checkpoint, device: str, chunk_steps: int | None) -> Any:
    """Read the config, with `chunk_steps` as its `n_action_steps`."""
    kind = json.loads(checkpoint.file("config.json").read_bytes()).get("type")
    try:
        torch.empty(0, device=device)  # LeRobot would move to another device instead.
    except (RuntimeError, AssertionError) as error:
        raise ProviderError(f"the device {device!r} cannot be used: {error}") from error
    register_third_party_plugins()
    if kind not in (known := PreTrainedConfig.get_known_choices()):
        raise ProviderError(
            f"{checkpoint.name} is of the type {kind}, which LeRobot does not know. Install its "
            f"plugin, a distribution named lerobot_policy_*. Known: {', '.join(sorted(known))}"
        )
    # LeRobot decides on `use_amp` by the device, and knows a device only without its number.
    overrides = [f"--device={torch.device(device).type}"]
    config = PreTrainedConfig.from_pretrained(checkpoint.folder, cli_overrides=overrides)
    if chunk_steps is not None and hasattr(config, "n_action_steps"):
        try:
            config = dataclasses.replace(config, n_action_steps=chunk_steps)
        except (ValueError, NotImplementedError) as error:
            raise ProviderError(f"LeRobot refuses chunk_steps={chunk_steps}: {error}") from error
    config.device = device
    if hasattr(config, "pretrained_backbone_weights"):
        # They would be downloaded, only to be overwritten by the checkpoint's.
        config.pretrained_backbone_weights = None
    return config


def load_network(checkpoint: Checkpoint, base: Checkpoint | None, config: Any) -> Any:
    """Load the checkpoint's weights, or those of `base` with the checkpoint as their adapter."""
    weights = str((base or checkpoint).folder)
    network = get_policy_class(config.type).from_pretrained(weights, config=config, strict=True)
    if base is not None:
        network = _adapted(network, checkpoint).to(config.device)
    return network.eval()


def _adapted(network: Any, adapter: Checkpoint) -> Any:
    if not find_spec("peft"):
        raise ProviderError(f"{adapter.name} is an adapter: `pip install 'lerobot[peft]'`")
    from peft import PeftModel, get_peft_model_state_dict

    with safe_open(adapter.file(ADAPTER_WEIGHTS), "pt") as saved:
        names = set(saved.keys())
    adapted = PeftModel.from_pretrained(network, str(adapter.folder))
    # PEFT would only warn, and leave them as they were initialised.
    if missing := get_peft_model_state_dict(adapted, save_embedding_layers=False).keys() - names:
        raise ProviderError(f"the adapter {adapter.name} lacks the weight {min(missing)}")
    return adapted
