"""Presets, where WorldForge 0.5 has them."""

from worldforge._retired import attribute_errors
from worldforge_host import (
    BenchmarkPreset,
    get_preset,
    list_preset_names,
    list_presets,
    load_preset_budgets,
    load_preset_inputs,
)

__all__ = [
    "BenchmarkPreset",
    "get_preset",
    "list_preset_names",
    "list_presets",
    "load_preset_budgets",
    "load_preset_inputs",
]
__getattr__ = attribute_errors(__name__)
