"""Which files make up a checkpoint. Importing this needs no torch."""

import glob
import json
from pathlib import Path

from worldforge_host import Checkpoint, JSONDict, ProviderError

PREPROCESSOR, POSTPROCESSOR = "policy_preprocessor.json", "policy_postprocessor.json"
_WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors")


def find(source: str, revision: str | None, cache_dir: Path | str | None) -> Checkpoint:
    """Take a folder, or download the configs and then the tensors that they name.

    A `*` also matches folders, so `*.safetensors` would bring a training run's optimizer states.
    """
    found = Checkpoint.find(source, ["*.json"], revision=revision, cache_dir=cache_dir)
    if found.revision is None:
        return found
    named = [
        glob.escape(name)
        for processor in (PREPROCESSOR, POSTPROCESSOR)
        for step in steps_of(found, processor)
        for name in (step.get("state_file"), *step.get("artifacts", {}).values())
        if name
    ]
    patterns = ["*.json", *_WEIGHTS, *named, *(f"{name}/*" for name in named)]
    return Checkpoint.find(source, patterns, revision=revision, cache_dir=cache_dir)


def steps_of(checkpoint: Checkpoint, processor: str) -> list[JSONDict]:
    checkpoint.file("config.json")  # Without it, this is no checkpoint at all.
    if not (file := checkpoint.folder / processor).is_file():
        raise ProviderError(
            f"{checkpoint.name} has no processor files, as in old checkpoints. Convert it with "
            "`python -m lerobot.processor.migrate_policy_normalization`"
        )
    return list(json.loads(file.read_bytes())["steps"])
