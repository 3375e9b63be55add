"""Tiny LeRobot policies, built and saved by LeRobot's own code."""

from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.diffusion.configuration_diffusion import DiffusionConfig
from lerobot.policies.factory import get_policy_class, make_pre_post_processors

import torch

STATE, SCENE, IMAGE = "observation.state", "observation.environment_state", "observation.image"
FEATURES = {
    STATE: PolicyFeature(FeatureType.STATE, (2,)),
    SCENE: PolicyFeature(FeatureType.ENV, (16,)),
    IMAGE: PolicyFeature(FeatureType.VISUAL, (3, 32, 32)),
}
SIZES = {
    ACTConfig: {
        "dim_model": 32,
        "n_heads": 2,
        "dim_feedforward": 32,
        "use_vae": False,
        "n_encoder_layers": 1,
        "n_decoder_layers": 1,
        "chunk_size": 6,
    },
    DiffusionConfig: {
        "down_dims": (16,),
        "horizon": 8,
        "diffusion_step_embed_dim": 8,
        "num_train_timesteps": 4,
    },
}


def statistics(shape, middle, spread):
    ones = torch.ones(shape)
    return {"mean": middle * ones, "std": spread * ones, "min": 0 * ones, "max": 2 * middle * ones}


def saved_policy(folder, kind=ACTConfig, inputs=(STATE, SCENE)):
    """Save a policy with PushT's shapes, and return it with its two processors."""
    torch.manual_seed(0)
    config = kind(
        input_features={name: FEATURES[name] for name in inputs},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (2,))},
        n_action_steps=4,
        pretrained_backbone_weights=None,
        device="cpu",
        **SIZES[kind],
    )
    stats = {name: statistics(FEATURES[name].shape, 256, 90) for name in (STATE, SCENE)}
    stats |= {IMAGE: statistics((3, 1, 1), 0.5, 0.2), "action": statistics((2,), 256, 40)}
    policy = get_policy_class(config.type)(config).eval()
    parts = (policy, *make_pre_post_processors(config, dataset_stats=stats))
    for part in parts:
        part.save_pretrained(folder)
    return parts
