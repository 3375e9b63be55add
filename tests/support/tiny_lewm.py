"""LeWM models, built and saved by stable-worldmodel's own code."""

from pathlib import Path

from hydra.utils import instantiate
from omegaconf import OmegaConf
from stable_worldmodel.wm.utils import save_pretrained

import torch

PARTS = "stable_worldmodel.wm.lewm"


def config_of(action_width=10, image_size=16):
    vit = {
        "_target_": "transformers.ViTConfig",
        "image_size": image_size,
        "patch_size": 8,
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    projector = {
        "_target_": f"{PARTS}.module.MLP",
        "input_dim": 32,
        "hidden_dim": 64,
        "norm_fn": {"_target_": "torch.nn.BatchNorm1d", "_partial_": True},
    }
    predictor = {"num_frames": 3, "depth": 1, "heads": 2, "dim_head": 16, "mlp_dim": 64}
    return {
        "_target_": f"{PARTS}.LeWM",
        "encoder": {"_target_": "transformers.ViTModel", "config": vit, "add_pooling_layer": False},
        "predictor": {
            "_target_": f"{PARTS}.module.Predictor",
            "input_dim": 32,
            "hidden_dim": 32,
            **predictor,
        },
        "action_encoder": {
            "_target_": f"{PARTS}.module.Embedder",
            "input_dim": action_width,
            "emb_dim": 32,
        },
        "projector": projector,
        "pred_proj": projector,
    }


def new_model(config):
    torch.manual_seed(0)
    model = instantiate(config)
    for name, weights in model.named_parameters():
        if "adaLN" in name:  # They start at zero, which would give every candidate the same cost.
            torch.nn.init.normal_(weights, std=0.1)
    return model


def saved_model(name="lewm", config=None, model=None):
    """Save a model under the working directory, and return its folder."""
    config = config or config_of()
    save_pretrained(model or new_model(config), name, OmegaConf.create(config), cache_dir="models")
    return str(Path("models/checkpoints", name).absolute())
