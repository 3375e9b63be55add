"""The kinds of event that the host appends between `run.started` and `run.finished`."""

PHASES = (
    *("success", "failure", "retry"),
    *("passed", "failed", "error"),
    *("completed", "interrupted", "aborted"),
    *("regressed", "improved", "unchanged", "inconclusive"),
    *("same", "differs", "not_comparable"),
)

SCENARIO_STARTED = "scenario.started"
SCENARIO_OUTCOME = "scenario.outcome"
WORKER_LOST = "worker.lost"
PROVIDER_CALL = "provider.call"
PROVIDER_REPLAYED = "provider.replayed"
PROVIDER_NOTE = "provider.note"
BENCHMARK_STARTED = "benchmark.started"
BENCHMARK_FINISHED = "benchmark.finished"
BENCHMARK_SKIPPED = "benchmark.skipped"
BENCHMARK_RESULT = "benchmark.result"
BUDGET_VERDICT = "budget.verdict"
PAIRED_VERDICT = "paired.verdict"
DRIFT_COMPARED = "drift.compared"
DEMO_SUMMARY = "demo.summary"
