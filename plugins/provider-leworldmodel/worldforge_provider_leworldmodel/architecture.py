"""Building a model from its config. Upstream's loader calls whatever the config names."""

import re
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

from transformers import ViTConfig, ViTModel

from worldforge_host import ProviderError

_LEWM = "stable_worldmodel.wm.lewm"
_ALLOWED = {
    *(f"{_LEWM}.LeWM", f"{_LEWM}.lewm.LeWM", "transformers.ViTModel"),
    *(f"{_LEWM}.module.{name}" for name in ("Predictor", "Embedder", "MLP")),
    *(
        f"torch.nn.{name}"
        for name in ("BatchNorm1d", "LayerNorm", "GELU", "ReLU", "SiLU", "Identity")
    ),
}
# The paper's repository, lucas-maes/le-wm, has the same layers in top-level files of its own.
_FROM_THE_PAPER = {
    "jepa.JEPA": f"{_LEWM}.LeWM",
    "module.ARPredictor": f"{_LEWM}.module.Predictor",
    **{
        f"module.{name}": f"{_LEWM}.module.{name}"
        for name in (
            *("Embedder", "MLP", "Transformer", "ConditionalBlock"),
            *("Block", "Attention", "FeedForward"),
        )
    },
    "module.SIGReg": "stable_worldmodel.wm.loss.SIGReg",
}
_WIDTH_DEPTH_HEADS = {
    "tiny": (192, 12, 3),
    "small": (384, 12, 6),
    "base": (768, 12, 12),
    "large": (1024, 24, 16),
}
# transformers 5.9 renamed the weights of a ViT. The order matters.
_RENAMED = (
    (r"^encoder\.encoder\.layer\.", "encoder.layers."),
    (r"attention\.attention\.([qkv])(?:uery|ey|alue)", r"attention.\1_proj"),
    (r"attention\.output\.dense", "attention.o_proj"),
    (r"intermediate\.dense", "mlp.fc1"),
    (r"output\.dense", "mlp.fc2"),
)


def build(config: Any, *, is_trusted: bool) -> Any:
    """Build a Hydra tree of `_target_` entries. If untrusted, each must be a known layer."""
    if isinstance(config, list):
        return [build(item, is_trusted=is_trusted) for item in config]
    if not isinstance(config, dict):
        return config
    make = _constructor(config["_target_"], is_trusted) if "_target_" in config else dict
    named = {key: config[key] for key in config if not re.fullmatch(r"_\w+_", key)}
    bound: Callable[[], Any] = partial(
        make,
        *build(config.get("_args_", []), is_trusted=is_trusted),
        **{key: build(value, is_trusted=is_trusted) for key, value in named.items()},
    )
    return bound if config.get("_partial_") else bound()


def class_to_use(name: str, is_trusted: bool) -> str:
    """Name stable-worldmodel's class for one of the paper's, unless the user has that code.

    Theirs may be a changed copy, which only it can run.
    """
    return name if is_trusted and find_spec("jepa") else _FROM_THE_PAPER.get(name, name)


def with_current_names(weights: dict[str, Any]) -> dict[str, Any]:
    """Rename the weights of a ViT that an earlier transformers saved."""

    def renamed(name: str) -> str:
        if name.startswith("encoder.encoder.layer."):
            for old, new in _RENAMED:
                name = re.sub(old, new, name)
        return name

    return {renamed(name): value for name, value in weights.items()}


def _constructor(target: str, is_trusted: bool) -> Callable[..., Any]:
    ours: dict[str, Callable[..., Any]] = {
        "stable_pretraining.backbone.utils.vit_hf": _sized_vit,
        "transformers.ViTConfig": _vit_config,
    }
    if target in ours:
        return ours[target]
    target = class_to_use(target, is_trusted)
    if target not in _ALLOWED and not is_trusted:
        raise ProviderError(
            f"the checkpoint's config would call {target!r}, which is no known part of a LeWM. "
            "If you trust it with running code, set the option trust_checkpoint=true"
        )
    make: Callable[..., Any] = resolve_name(target)
    return make


def _vit_config(**settings: Any) -> Any:
    # An attention implementation can be the name of code to download.
    return ViTConfig(**{key: settings[key] for key in settings if "implementation" not in key})


def _sized_vit(
    size: str = "tiny", *, pretrained: bool = False, use_mask_token: bool = True, **settings: Any
) -> Any:
    """Stand in for stable-pretraining's factory, which brings 300 MB of training tools.

    `pretrained` has no effect, as the checkpoint holds all the weights.
    """
    width, depth, heads = _WIDTH_DEPTH_HEADS[size]
    sizes = {"hidden_size": width, "num_hidden_layers": depth, "num_attention_heads": heads}
    config = _vit_config(**sizes | {"intermediate_size": 4 * width} | settings)
    return ViTModel(config, add_pooling_layer=False, use_mask_token=use_mask_token)
