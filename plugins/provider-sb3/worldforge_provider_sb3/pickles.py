"""Loads a checkpoint's pickles, also those made with the old `gym`. This runs their code."""

import pickle
from io import BytesIO
from pathlib import Path
from typing import Any

from worldforge_host import WorldForgeError, load_reference


def unpickle(data: bytes) -> Any:
    return _Unpickler(BytesIO(data)).load()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # The pickle of a space's random generator is tied to NumPy's version, so leave it out.
        if module in ("gym.utils.seeding", "numpy.random._pickle"):
            return _Unused
        if module.startswith("gym.spaces"):
            module = module.replace("gym", "gymnasium", 1)
        local = Path(module.replace(".", "/") + ".py")
        if local.is_file():  # `wf` does not have the working directory on its path.
            return load_reference(f"{module}:{name}")
        try:
            return super().find_class(module, name)
        except ModuleNotFoundError as error:
            raise WorldForgeError(
                f"the checkpoint needs the module {error.name}. Install it, or run in its folder"
            ) from error


class _Unused:
    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass
