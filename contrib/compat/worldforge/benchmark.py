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
    "BENCHMARKABLE_OPERATIONS",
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

BENCHMARKABLE_OPERATIONS = ProviderBenchmarkHarness.benchmarkable_operations
