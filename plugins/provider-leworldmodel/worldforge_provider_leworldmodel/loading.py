"""Finding a checkpoint in either of its formats, and loading it for inference."""

import json
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import torch
from worldforge_host import Checkpoint, JSONDict, ProviderError
from worldforge_provider_leworldmodel.architecture import build, with_current_names
from worldforge_provider_leworldmodel.settings import Source

_PICKLED = "_object.ckpt"


class Loaded(NamedTuple):
    network: Any
    manifest: JSONDict


def load(source: Source, device: str) -> Loaded:
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise ProviderError(f"the device {device!r} cannot be used: {error}") from error
    checkpoint, weights = _find(source)
    warnings.filterwarnings("ignore", "ale-py not found")  # It is about games, on import.
    if weights.name.endswith(_PICKLED):
        network, files = _unpickled(weights, source.is_trusted), [weights]
    else:
        files = [weights, checkpoint.file("config.json")]
        network = build(json.loads(files[1].read_bytes()), is_trusted=source.is_trusted)
        if not hasattr(network, "rollout"):
            raise ProviderError(f"the config.json of {checkpoint.name} does not describe a LeWM")
        state = torch.load(weights, map_location="cpu", weights_only=True)
        network.load_state_dict(with_current_names(state))
    about = {"device": device, "threads": torch.get_num_threads()}
    return Loaded(network.to(device).eval(), checkpoint.manifest(*files) | about)


def _find(source: Source) -> tuple[Checkpoint, Path]:
    """As in stable-worldmodel, a name may be relative to the cache, and may lack its ending."""
    roots = [
        Path(),
        *((source.cache_dir, source.cache_dir / "checkpoints") if source.cache_dir else ()),
    ]
    names = (Path(source.name).expanduser(), Path(f"{source.name}{_PICKLED}").expanduser())
    path = next((root / name for root in roots for name in names if (root / name).exists()), None)
    if path and path.is_file():
        checkpoint = Checkpoint.find(path.parent, [])
        return checkpoint, checkpoint.file(path.name)
    patterns = ["config.json", "*.pt", *([f"*{_PICKLED}"] if source.is_trusted else [])]
    checkpoint = Checkpoint.find(
        path or source.name, patterns, revision=source.revision, cache_dir=source.cache_dir
    )
    found = sorted(checkpoint.folder.glob("*.pt")) or sorted(checkpoint.folder.glob(f"*{_PICKLED}"))
    if len(found) != 1:
        names_found = ", ".join(each.name for each in found) or "none"
        raise ProviderError(
            f"{checkpoint.name} must hold one .pt file, or you must name one; it has {names_found}"
        )
    return checkpoint, found[0]


def _unpickled(file: Path, is_trusted: bool) -> Any:
    if not is_trusted:
        raise ProviderError(
            f"{file.name} is a pickle, which can run any code when it is loaded. "
            "If you trust it, set the option trust_checkpoint=true"
        )
    # A training run saves the model inside its own wrapper.
    for module in torch.load(file, map_location="cpu", weights_only=False).modules():
        if hasattr(module, "rollout"):
            return module
    raise ProviderError(f"{file.name} holds no LeWM")
