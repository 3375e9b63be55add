import attrs
import numpy as np
import pytest
from hypothesis import given, strategies as st

from support.commands import timed, wf
from support.logs import query
from support.old_runs import benchmark_report, evaluation_report, saved, timing
from worldforge_host import BenchmarkResult
from worldforge_host.benchmark.comparison import judge_result
from worldforge_host.benchmark.paired import judge
from worldforge_host.compare.regression import Regression
from worldforge_host.evidence.compared_runs import compared_run
from worldforge_host.evidence.sources import RunSources


def regression(old, new):
    with RunSources(None) as sources:
        runs = [compared_run(sources.find(saved(f"{n}.json", r))) for n, r in enumerate((old, new))]
    return Regression(*runs, 2.0)


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        (timing(), timing(), "unchanged"),
        (timing(), timing(2.0), "inconclusive"),
        (timing(), timing(2.1), "regressed"),
        (timing(), timing(0.4), "improved"),
        (timing(), timing(50.0, calls=9), "inconclusive"),
        (timing(), timing(average_latency_ms=9.0, p95_latency_ms=9.0), "inconclusive"),
        (timing(calls=200), timing(calls=200, p95_latency_ms=9.0), "regressed"),
        (timing(), timing(0.1, errors=["a"]), "regressed"),
        (timing(errors=["id 17"]), timing(calls=40, errors=["id 4f2", "id 9"]), "unchanged"),
        (timing(errors=["a"]), timing(errors=["a", "a"]), "regressed"),
        (timing(errors=["a", "a"]), timing(errors=["b"]), "regressed"),
        (timing(errors=["a"]), timing(), "improved"),
        (timing(), timing(errors=["a"] * 20), "regressed"),
        (timing(), timing(retry_count=3), "inconclusive"),
    ],
)
def test_a_result_is_judged(old, new, status):
    finding = judge_result(BenchmarkResult(**old), BenchmarkResult(**new), 2.0)
    assert finding.status == status
    assert finding.reason


@given(st.floats(0.001, 1000), st.floats(0.001, 1000))
def test_swapping_the_runs_swaps_the_verdict(one, other):
    old, new = (BenchmarkResult(**timing(ms)) for ms in (one, other))
    opposite = {"regressed": "improved", "improved": "regressed"}
    status = judge_result(old, new, 2.0).status
    assert judge_result(new, old, 2.0).status == opposite.get(status, status)
    assert judge_result(old, attrs.evolve(old), 2.0).status == "unchanged"


def test_a_slow_operation_is_not_averaged_away():
    old = benchmark_report(timing(1.0), timing(100.0, operation="predict"))
    new = benchmark_report(timing(5.0), timing(10.0, operation="predict"))
    judged = regression(old, new)
    assert [each.status for each in judged.findings] == ["regressed", "improved"]
    assert judged.status == "regressed"


def test_a_failed_scenario_is_not_averaged_away():
    judged = regression(
        evaluation_report(a=0.6, b=0.0, c=0.0, d=0.9), evaluation_report(a=0.5, b=1.0, c=0.0, d=0.8)
    )
    statuses = [each.status for each in judged.findings]
    assert statuses == ["regressed", "improved", "unchanged", "inconclusive"]
    assert judged.status == "regressed"


def blocks(ratios):
    """Pairs of blocks under a load that drifts by far more than the ratios."""
    load = np.random.default_rng(0).uniform(1, 3, len(ratios))
    return [np.full(5, each) for each in load], [np.full(5, each) for each in load * ratios]


@pytest.mark.parametrize(
    ("ratios", "status"),
    [
        ([1.1] * 20 + [0.99] * 10, "regressed"),
        ([1.1] * 19 + [0.99] * 11, "inconclusive"),
        ([1.04] * 30, "unchanged"),
        ([0.9] * 20 + [1.01] * 10, "improved"),
        ([2.0] * 5, "regressed"),
        ([2.0] * 4, "inconclusive"),
    ],
)
def test_pairs_take_a_sign_test_and_a_least_effect(ratios, status):
    verdict = judge(*blocks(np.array(ratios)))
    assert (verdict.status, verdict.pairs) == (status, len(ratios))
    assert verdict.ratio == pytest.approx(np.median(ratios))


def paired(*flags, candidate="Embedding", **options):
    providers = ("--provider", f"old={timed('Embedding')}", "--provider", f"new={timed(candidate)}")
    return wf("benchmark", *providers, "--paired", *flags, **options)


@pytest.mark.slow
def test_a_paired_slowdown_is_logged_and_fails_the_check():
    slower = ("--option", "new.sleep_ms=10", "--iterations", 30, "--pairs", 10)
    done = paired(*slower, "--check", "--format", "json", expect=1)
    (verdict,) = done.json["paired"]
    assert (verdict["provider"], verdict["baseline"], verdict["pairs"]) == ("new", "old", 10)
    assert 1 < verdict["ratio_low"] <= verdict["ratio"] <= verdict["ratio_high"]
    assert query("SELECT phase FROM events WHERE kind = 'paired.verdict'") == [("regressed",)]
    assert wf("replay", "latest", "--format", "json").raw == done.raw
    assert wf("runs", "show", "latest").json["status"] == "failed"
    assert 'failures="1"' in paired(*slower, "--format", "junit").text


@pytest.mark.slow
def test_the_order_of_blocks_is_balanced_and_set_by_the_seed():
    orders = []
    for number, seed in enumerate((1, 1, 2)):
        flags = ("--seed", seed, "--iterations", 65, "--warmup", 2, "--workspace", number)
        results = paired(*flags, "--format", "json").json["results"]
        assert [each["iterations"] for each in results] == [65, 65]
        turns = "SELECT provider FROM events WHERE kind = 'benchmark.started'"
        orders.append([name for (name,) in query(turns, log=f"{number}/events.sqlite3")])
    assert orders[0] == orders[1] != orders[2]
    assert orders[0][::2].count("old") == orders[0][1::2].count("old") == 15


def test_new_errors_fail_a_paired_check():
    assert "calls failed" in paired("--check", candidate="Flaky", expect=1).errors


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (("--paired",), "two providers"),
        (
            (
                "--paired",
                "--provider",
                "a=mock",
                "--provider",
                "b=mock",
                "--iterations",
                60,
                "--concurrency",
                4,
            ),
            "120 iterations",
        ),
        (("--check",), "go with --paired"),
        (("--paired", "--provider", "mock", "--provider", timed("Shaped")), "share no operation"),
        (
            (
                *("--paired", "--option", "b.width=4"),
                *("--provider", f"a={timed('Shaped')}", "--provider", f"b={timed('Shaped')}"),
            ),
            "different inputs",
        ),
    ],
)
def test_what_cannot_be_paired_is_refused(flags, complaint):
    assert complaint in wf("benchmark", *flags, expect=2).errors
