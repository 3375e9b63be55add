"""What sentence-transformers does around a model's graph, read from the files that it saves."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from worldforge_host import Checkpoint, ProviderError

Vectors = NDArray[np.float32]

MODULES = "modules.json"
PATTERNS = (MODULES, "*config.json", "config_sentence_transformers.json")

# From the vectors of a text's tokens to one vector. Older files have flags, in this order.
_POOLINGS: dict[str, tuple[str, Callable[[Vectors], Any]]] = {
    "cls": ("cls_token", lambda tokens: tokens[0]),
    "max": ("max_tokens", lambda tokens: tokens.max(axis=0)),
    "mean": ("mean_tokens", lambda tokens: tokens.mean(axis=0)),
    "mean_sqrt_len_tokens": (
        "mean_sqrt_len_tokens",
        lambda tokens: tokens.sum(axis=0) / len(tokens) ** 0.5,
    ),
    "weightedmean": (
        "weightedmean_tokens",
        lambda tokens: np.average(tokens, axis=0, weights=range(1, len(tokens) + 1)),
    ),
    "lasttoken": ("lasttoken", lambda tokens: tokens[-1]),
}


class Recipe(NamedTuple):
    """How a text becomes a vector. `max_tokens` is where the model cuts it, if that is known."""

    max_tokens: int | None = None
    pooling: tuple[str, ...] = ("mean",)
    normalize: bool = True
    lower_case: bool = False
    prompt: str = ""

    def prepared(self, text: str) -> str:
        """Return the text as the tokenizer gets it."""
        return (self.prompt + text).lower() if self.lower_case else self.prompt + text

    def vector(self, output: Vectors) -> list[float]:
        """Pool and scale a graph's output. Some graphs have pooled it already."""
        if output.ndim == 2:
            output = np.concatenate([_POOLINGS[mode][1](output) for mode in self.pooling])
        return list((output / np.linalg.norm(output) if self.normalize else output).tolist())


def read_recipe(checkpoint: Checkpoint) -> Recipe:
    """Read a sentence-transformers model's settings, and refuse those that cannot be followed."""
    paths = {
        module["type"].rpartition(".")[2]: checkpoint.folder / module["path"]
        for module in _read(checkpoint.file(MODULES))
    }
    if paths.keys() - {"Normalize"} != {"Transformer", "Pooling"}:
        raise ProviderError(
            f"{checkpoint.name} has the modules {', '.join(paths)}, and only a Transformer with "
            "Pooling and Normalize can be run"
        )
    transformer = _read(paths["Transformer"] / "sentence_bert_config.json")
    pooling = _read(checkpoint.file(str(paths["Pooling"] / "config.json")))
    model = _read(checkpoint.folder / "config_sentence_transformers.json")
    prompt = model.get("prompts", {}).get(model.get("default_prompt_name")) or ""
    if prompt and not pooling.get("include_prompt", True):
        raise ProviderError(f"{checkpoint.name} pools without its prompt, which is not supported")
    return Recipe(
        max_tokens=transformer.get("max_seq_length") or _most_positions(paths["Transformer"]),
        pooling=_modes(pooling),
        normalize="Normalize" in paths,
        lower_case=transformer.get("do_lower_case", False),
        prompt=prompt,
    )


def _modes(pooling: dict[str, Any]) -> tuple[str, ...]:
    flagged = [mode for mode, (flag, _) in _POOLINGS.items() if pooling.get(f"pooling_mode_{flag}")]
    return checked_poolings(pooling.get("pooling_mode") or flagged or "mean")


def checked_poolings(named: str | list[str]) -> tuple[str, ...]:
    """Refuse a pooling that sentence-transformers does not have."""
    modes = (named,) if isinstance(named, str) else tuple(named)
    if unknown := set(modes) - _POOLINGS.keys():
        raise ProviderError(f"the pooling {min(unknown)!r} is not one of {', '.join(_POOLINGS)}")
    return modes


def _most_positions(folder: Path) -> int | None:
    limits = (
        _read(folder / "tokenizer_config.json").get("model_max_length"),
        _read(folder / "config.json").get("max_position_embeddings"),
    )
    # A tokenizer without a limit saves 1e30, and a model without one -1.
    return min((int(limit) for limit in limits if limit and 0 < limit < 2**31), default=None)


def _read(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes()) if file.is_file() else {}
    except ValueError as error:
        raise ProviderError(f"{file} is not JSON: {error}") from error
