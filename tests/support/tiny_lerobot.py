"""Tiny LeRobot policies, built and saved by LeRobot's own code."""

from pathlib import Path

from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.diffusion.configuration_diffusion import DiffusionConfig
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from lerobot.policies.smolvla.configuration_smolvla import SmolVLAConfig
from lerobot.policies.tdmpc.configuration_tdmpc import TDMPCConfig
from lerobot.policies.vqbet.configuration_vqbet import VQBeTConfig

import torch

STATE, SCENE, IMAGE = "observation.state", "observation.environment_state", "observation.image"
CAMERAS = tuple(f"observation.images.camera{number}" for number in (1, 2, 3))
PUSHT_TASK = "Push the T-shaped block onto the T-shaped target."
FEATURES = {
    STATE: PolicyFeature(FeatureType.STATE, (2,)),
    SCENE: PolicyFeature(FeatureType.ENV, (16,)),
    **dict.fromkeys((IMAGE, *CAMERAS), PolicyFeature(FeatureType.VISUAL, (3, 32, 32))),
}
SIZES = {
    ACTConfig: {
        "n_action_steps": 4,
        "pretrained_backbone_weights": None,
        "dim_model": 32,
        "n_heads": 2,
        "dim_feedforward": 32,
        "use_vae": False,
        "n_encoder_layers": 1,
        "n_decoder_layers": 1,
        "chunk_size": 6,
    },
    DiffusionConfig: {
        "n_action_steps": 4,
        "pretrained_backbone_weights": None,
        "down_dims": (16,),
        "horizon": 8,
        "diffusion_step_embed_dim": 8,
        "num_train_timesteps": 4,
    },
    VQBeTConfig: {
        "action_chunk_size": 4,
        "pretrained_backbone_weights": None,
        "crop_shape": None,
        "use_group_norm": True,
        "gpt_n_layer": 1,
        **{f"gpt_{part}_dim": 16 for part in ("input", "output", "hidden")},
    },
    TDMPCConfig: {
        "horizon": 3,
        "cem_iterations": 2,
        "n_gaussian_samples": 16,
        "n_pi_samples": 4,
        "n_elites": 4,
        **dict.fromkeys(("latent_dim", "mlp_dim", "state_encoder_hidden_dim"), 8),
    },
    SmolVLAConfig: {
        "n_action_steps": 4,
        "chunk_size": 6,
        "num_steps": 2,
        "num_vlm_layers": 2,
        "resize_imgs_with_padding": (32, 32),
        "expert_width_multiplier": 0.5,
    },
}


def statistics(shape, middle, spread):
    ones = torch.ones(shape)
    return {"mean": middle * ones, "std": spread * ones, "min": 0 * ones, "max": 2 * middle * ones}


def saved_policy(
    folder, kind=ACTConfig, inputs=(STATE, SCENE), action_size=2, action_range=(256, 40), **settings
):
    """Save a policy, and return it with its two processors.

    `inputs` are names, which get PushT's shapes, or features by name. `action_range` is the
    middle and the spread of the actions.
    """
    torch.manual_seed(0)
    if kind is SmolVLAConfig:
        settings["vlm_model_name"] = saved_vlm(Path(folder).resolve().with_name("vlm"))
    features = inputs if isinstance(inputs, dict) else {name: FEATURES[name] for name in inputs}
    config = kind(
        input_features=dict(features),
        output_features={"action": PolicyFeature(FeatureType.ACTION, (action_size,))},
        device="cpu",
        **SIZES.get(kind, {}) | settings,
    )
    stats = {"action": statistics((action_size,), *action_range)}
    for name, feature in features.items():
        is_image = feature.type is FeatureType.VISUAL
        stats[name] = statistics(*(((3, 1, 1), 0.5, 0.2) if is_image else (feature.shape, 256, 90)))
    policy = get_policy_class(config.type)(config).eval()
    if kind is VQBeTConfig:
        policy.vqbet.action_head.vqvae_model.discretized.fill_(True)
    if kind is TDMPCConfig:  # Its values start at zero, which would make all plans alike.
        for weights in policy.parameters():
            torch.nn.init.normal_(weights, std=0.3)
    parts = (policy, *make_pre_post_processors(config, dataset_stats=stats))
    for part in parts:
        part.save_pretrained(folder)
    return parts


def saved_vlm(folder):
    """Save the config and processor of a SmolVLM whose words are those of PushT's task."""
    import tokenizers
    import transformers

    marks = ["<unk>", "<pad>", "<image>", "<fake_token_around_image>", "<global-img>"]
    words = dict.fromkeys([*marks, *PUSHT_TASK.split()])
    model = tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>")
    splitter = tokenizers.Tokenizer(model)
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=splitter,
        pad_token="<pad>",
        extra_special_tokens=dict(
            zip(("image_token", "fake_image_token", "global_image_token"), marks[2:], strict=True)
        ),
    )
    transformers.SmolVLMProcessor(
        transformers.SmolVLMImageProcessor(), tokenizer, transformers.SmolVLMVideoProcessor()
    ).save_pretrained(folder)
    size = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    size |= {"num_hidden_layers": 2, "initializer_range": 0.2}
    transformers.SmolVLMConfig(
        text_config=size | {"model_type": "llama", "vocab_size": len(words), "head_dim": 16},
        vision_config=size | {"image_size": 32, "patch_size": 8},
        image_token_id=2,
        pad_token_id=1,
    ).save_pretrained(folder)
    return str(folder)
