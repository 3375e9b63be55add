import json

import pytest

from support.logs import payloads, query
from support.timed import Broken, Flaky
from worldforge_host import (
    BenchmarkBudget,
    WorldForgeError,
    load_benchmark_budgets,
    replay,
    run_benchmark,
)
from worldforge_host.benchmark.budgets import check_budgets


@pytest.fixture
def report(forge):
    forge.register(Flaky())
    forge.register(Broken())
    return run_benchmark(["flaky", "broken"], forge=forge, iterations=6)


def test_value_equal_to_limit_passes_and_missing_latency_fails(report):
    flaky = report.results[0]
    exact = BenchmarkBudget(
        min_success_rate=1 / 6,
        max_error_count=5,
        max_retry_count=0,
        max_average_latency_ms=flaky.average_latency_ms,
        max_p95_latency_ms=flaky.p95_latency_ms,
        max_p99_latency_ms=flaky.p99_latency_ms,
        min_throughput_per_second=flaky.throughput_per_second,
    )
    gate = report.evaluate_budgets([exact])
    assert (gate.passed, gate.checked_result_count) == (False, 2)
    assert [(each.provider, each.metric, each.observed) for each in gate.violations] == [
        ("broken", "success_rate", 0.0),
        ("broken", "error_count", 6),
        ("broken", "average_latency_ms", None),
        ("broken", "p95_latency_ms", None),
        ("broken", "p99_latency_ms", None),
        ("broken", "throughput_per_second", 0.0),
    ]
    verdicts = "SELECT phase, count(*) FROM events WHERE kind = 'budget.verdict' GROUP BY 1"
    assert query(verdicts) == [("failed", 6), ("passed", 8)]


def test_a_budget_that_matches_nothing_fails(report):
    gate = report.evaluate_budgets(
        [BenchmarkBudget("flaky", max_error_count=4), BenchmarkBudget(None, "generate", 0.5)]
    )
    assert gate.to_csv().split("\r\n") == [
        "provider,operation,metric,observed,threshold,condition,budget_selector,"
        "observed_exact,threshold_exact",
        "flaky,embed,error_count,5,4,<= 4,flaky/*,5,4",
        "*,generate,matching_results,0,1,>= 1 matching result,*/generate,0,1",
    ]
    assert "| flaky | embed | error_count | 5 | 4 | <= 4 | flaky/* |" in gate.to_markdown()
    assert gate.checked_result_count == 1


def test_a_gate_is_a_run_of_its_own_that_cites_the_benchmark(report):
    gate = report.evaluate_budgets([BenchmarkBudget(max_retry_count=0)])
    assert gate.passed
    cited = {"run_id": report.run_id, "log_head": report.provenance.log_head}
    assert payloads("run.started")[-1]["parent"] == cited
    assert replay().artifacts() == gate.artifacts()
    assert json.loads(gate.to_json())["provenance"]["result_digest"] == (
        report.provenance.result_digest
    )


def test_empty_budget_list_is_refused(report):
    with pytest.raises(WorldForgeError, match="must not be empty"):
        report.evaluate_budgets([])
    with pytest.raises(WorldForgeError, match="at least one of"):
        BenchmarkBudget("mock")


def test_budget_round_trips_through_a_dict():
    budget = BenchmarkBudget("mock", "embed", 0.5, 1, max_p99_latency_ms=3)
    assert load_benchmark_budgets([budget.to_dict()]) == [budget]


def test_entry_for_a_skipped_provider_is_ignored():
    budgets = [BenchmarkBudget(provider=name, max_error_count=0) for name in ("away", "misspelt")]
    assert [check.provider for check in check_budgets(budgets, [], ["away"])] == ["misspelt"]


@pytest.mark.parametrize(
    "limit",
    [
        {"max_average_latency_ms": 1e9},
        {"max_p95_latency_ms": 1e9},
        {"max_p99_latency_ms": 1e9},
        {"min_throughput_per_second": 0},
    ],
)
def test_a_limit_on_timings_fails_on_errors_unless_an_entry_allows_them(report, limit):
    def missed(*budgets):
        return [(one.metric, one.observed) for one in report.evaluate_budgets(budgets).violations]

    timed = BenchmarkBudget("flaky", **limit)
    assert missed(timed) == [("error_count", 5)]
    assert missed(timed, BenchmarkBudget("broken", max_error_count=6)) == [("error_count", 5)]
    assert missed(timed, BenchmarkBudget(max_error_count=6)) == []
    assert missed(BenchmarkBudget("flaky", min_success_rate=0.1, **limit)) == []
