"""Benchmarks and budgets, where WorldForge 0.5 has them."""

from worldforge_host import (
    BenchmarkBudget,
    BenchmarkGateReport,
    BenchmarkGateViolation,
    BenchmarkInputs,
    BenchmarkReport,
    BenchmarkResult,
    ProviderBenchmarkHarness,
    load_benchmark_budgets,
    load_benchmark_inputs,
    run_benchmark,
)

__all__ = [
    "BenchmarkBudget",
    "BenchmarkGateReport",
    "BenchmarkGateViolation",
    "BenchmarkInputs",
    "BenchmarkReport",
    "BenchmarkResult",
    "ProviderBenchmarkHarness",
    "load_benchmark_budgets",
    "load_benchmark_inputs",
    "run_benchmark",
]
