"""Lets a checkpoint's zip, or a live model, stand where a provider does."""

import sys
from pathlib import Path

from worldforge_host import hookimpl


@hookimpl
def claim_model(model: object) -> tuple[str, object] | None:
    """Claim a zip, or a copy of a live model as it is now."""
    if isinstance(model, Path):
        return ("sb3", str(model)) if model.suffix == ".zip" else None
    library = sys.modules.get("stable_baselines3.common.base_class")
    if library is None or not isinstance(model, library.BaseAlgorithm):
        return None
    from worldforge_provider_sb3.agents import copy_of

    return "sb3", copy_of(model)
