"""Benchmark presets."""

from worldforge_host import (
    BenchmarkPreset as BenchmarkPreset,
    get_preset as get_preset,
    list_presets as list_presets,
    load_preset_budgets as load_preset_budgets,
    load_preset_inputs as load_preset_inputs,
)
