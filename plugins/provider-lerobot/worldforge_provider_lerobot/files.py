"""Which files make up a checkpoint. Importing this needs no torch."""

import glob
import json
from collections.abc import Iterator
from pathlib import Path

import attrs

from worldforge_host import Checkpoint, JSONDict, ProviderError

PREPROCESSOR, POSTPROCESSOR = "policy_preprocessor.json", "policy_postprocessor.json"
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors")
# Where a step of a training run keeps its policy, beside the optimizer's state.
_POLICY_FOLDER = "pretrained_model"


def find(source: str, revision: str | None, cache_dir: Path | str | None) -> Checkpoint:
    """Take a folder, or download the configs and then the tensors that they name.

    A `*` also matches folders, so `*.safetensors` would bring a training run's optimizer states.
    """
    top = Checkpoint.find(source, ["*.json"], revision=revision, cache_dir=cache_dir)
    found = _policy_in(top)
    if found.revision is not None:
        prefix = "" if found is top else f"{_POLICY_FOLDER}/"
        patterns = ["*.json", *(prefix + pattern for pattern in _patterns(found))]
        Checkpoint.find(source, patterns, revision=revision, cache_dir=cache_dir)
    return found


def find_base(adapter: Checkpoint, cache_dir: Path | str | None) -> Checkpoint:
    """Find the weights that a PEFT adapter was trained on."""
    config = json.loads(adapter.file(ADAPTER_CONFIG).read_bytes())
    source, revision = config.get("base_model_name_or_path"), config.get("revision")
    hint = f"Set base_model_name_or_path in {ADAPTER_CONFIG} of {adapter.name}"
    if not source:
        raise ProviderError(f"the adapter names no base policy. {hint}")
    try:
        return _policy_in(Checkpoint.find(source, _WEIGHTS, revision=revision, cache_dir=cache_dir))
    except ProviderError as error:
        raise ProviderError(f"the adapter's base policy is missing: {error}. {hint}") from error


def steps_of(checkpoint: Checkpoint, processor: str) -> list[JSONDict]:
    """Return the saved steps of one of the two processors."""
    checkpoint.file("config.json")  # Without it, this is no checkpoint at all.
    if not (file := checkpoint.folder / processor).is_file():
        raise ProviderError(
            f"{checkpoint.name} has no processor files, as in old checkpoints. Convert it with "
            "`python -m lerobot.processor.migrate_policy_normalization`"
        )
    return list(json.loads(file.read_bytes())["steps"])


def manifest(checkpoint: Checkpoint, base: Checkpoint | None) -> JSONDict:
    """Identify every file that decides the policy's actions."""
    described = checkpoint.manifest(*_matching(checkpoint, *_patterns(checkpoint)))
    return described | {"base": base.manifest(*_matching(base, *_WEIGHTS))} if base else described


def _policy_in(top: Checkpoint) -> Checkpoint:
    inner = top.folder / _POLICY_FOLDER
    is_step = inner.is_dir() and not (top.folder / "config.json").is_file()
    return attrs.evolve(top, folder=inner) if is_step else top


def _patterns(checkpoint: Checkpoint) -> Iterator[str]:
    yield from ("config.json", PREPROCESSOR, POSTPROCESSOR, ADAPTER_CONFIG, ADAPTER_WEIGHTS)
    yield from _WEIGHTS
    for step in (*steps_of(checkpoint, PREPROCESSOR), *steps_of(checkpoint, POSTPROCESSOR)):
        for name in filter(None, (step.get("state_file"), *step.get("artifacts", {}).values())):
            yield from (glob.escape(name), f"{glob.escape(name)}/*")


def _matching(checkpoint: Checkpoint, *patterns: str) -> list[Path]:
    paths = {path for pattern in patterns for path in checkpoint.folder.glob(pattern)}
    return sorted(filter(Path.is_file, paths))
