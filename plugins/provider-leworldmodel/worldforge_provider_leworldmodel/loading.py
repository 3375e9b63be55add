"""Loading a checkpoint for inference, in either of its formats."""

import json
import pickle
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from worldforge_host import JSONDict, ProviderError
from worldforge_provider_leworldmodel.architecture import build, class_to_use, with_current_names
from worldforge_provider_leworldmodel.finding import PICKLED, find
from worldforge_provider_leworldmodel.settings import Source


class Loaded(NamedTuple):
    """A network in eval mode, and what a run records of its files."""

    network: Any
    manifest: JSONDict


def load(source: Source, device: str) -> Loaded:
    """Find a checkpoint, and put its network on the device."""
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise ProviderError(f"the device {device!r} cannot be used: {error}") from error
    checkpoint, weights = find(source)
    warnings.filterwarnings("ignore", "ale-py not found")  # It is about games, on import.
    if weights.name.endswith(PICKLED):
        network, files = _unpickled(weights, source.is_trusted), [weights]
    else:
        if not (config := checkpoint.folder / "config.json").is_file():
            raise ProviderError(f"{weights} needs a config.json beside it")
        files = [weights, config]
        network = build(json.loads(config.read_bytes()), is_trusted=source.is_trusted)
        if not hasattr(network, "rollout"):
            raise ProviderError(f"{config} does not describe a LeWM")
        network.load_state_dict(with_current_names(_tensors(weights)))
    about = {"device": device, "threads": torch.get_num_threads()}
    return Loaded(network.to(device).eval(), checkpoint.manifest(*files) | about)


def _tensors(file: Path) -> dict[str, Any]:
    fault = (
        f"{file} is damaged, or holds more than tensors by name. "
        "Save it as `torch.save(model.state_dict(), ...)`"
    )
    try:
        state = torch.load(file, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError):
        raise ProviderError(fault) from None  # torch's message advises turning the check off.
    if not isinstance(state, dict) or not all(map(torch.is_tensor, state.values())):
        raise ProviderError(fault)
    return state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module in ("jepa", "module"):
            module, _, name = class_to_use(f"{module}.{name}", is_trusted=True).rpartition(".")
        return super().find_class(module, name)


def _unpickled(file: Path, is_trusted: bool) -> Any:
    if not is_trusted:
        raise ProviderError(
            f"{file} is a pickle, which can run any code when it is loaded. "
            "If you trust it, set the option trust_checkpoint=true"
        )
    unpickling = SimpleNamespace(__name__="pickle", Unpickler=_Unpickler, load=pickle.load)
    try:
        saved = torch.load(file, "cpu", unpickling, weights_only=False)
    except (ImportError, AttributeError) as error:
        raise ProviderError(
            f"{file} needs code that is not installed, or not in the version that saved it "
            f"({error}). A folder with config.json and weights.pt needs none"
        ) from error
    # A training run saves the model inside its own wrapper.
    for module in saved.modules():
        if hasattr(module, "rollout"):
            return module
    raise ProviderError(f"{file} holds no LeWM")
