import asyncio
import csv
import hashlib
import io
import json
import threading
import time
from pathlib import Path

import attrs
import numpy as np
import pytest

from support.fakes import Chooser, Exact
from support.logs import blob, payloads, query
from support.timed import Broken, Embedding, Flaky, Retrying, Shaped, Stalling
from worldforge_host import (
    Action,
    BenchmarkBudget,
    BenchmarkInputs,
    ProviderBenchmarkHarness,
    WorldForge,
    WorldForgeError,
    replay,
    run_benchmark,
)


@pytest.fixture
def run(forge):
    def run(*providers, **settings):
        for provider in providers:
            forge.register(provider)
        return run_benchmark([each.name for each in providers] or "mock", forge=forge, **settings)

    return run


def durations(condition="1"):
    sql = f"SELECT duration_ms FROM events WHERE kind = 'provider.call' AND {condition}"
    return [each for (each,) in query(sql)]


def test_all_four_operations_run_one_after_another(run):
    report = run(Exact(), Chooser(), Embedding(), iterations=4, concurrency=3)
    done = [(each.provider, each.operation) for each in report.results]
    assert [operation for _, operation in done] == ["predict", "score", "policy", "embed"]
    calls = query("SELECT provider, operation FROM events WHERE kind = 'provider.call'")
    assert calls == [each for each in done for _ in range(4)]
    assert report.provenance.event_count == 16


def test_every_figure_can_be_recomputed_from_the_log(run):
    report = run(iterations=150, operations=["embed", "embed"])
    (result,), logged = report.results, durations()
    assert [result.p50_latency_ms, result.p95_latency_ms, result.p99_latency_ms] == pytest.approx(
        np.percentile(logged, [50, 95, 99])
    )
    assert result.average_latency_ms == pytest.approx(np.mean(logged))
    assert result.stddev_latency_ms == pytest.approx(np.std(logged, ddof=1))
    assert (result.min_latency_ms, result.max_latency_ms) == (min(logged), max(logged))
    assert result.first_call_latency_ms == logged[0]
    assert result.throughput_per_second == pytest.approx(150 / result.total_time_ms * 1000)
    assert result.too_few_samples == []
    document = report.to_dict()
    for key, value in (("result", "results"), ("input", "run_metadata")):
        digested = document[value]["inputs"] if key == "input" else document[value]
        text = json.dumps(digested, sort_keys=True, separators=(",", ":"))
        expected = f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
        assert document["provenance"][f"{key}_digest"] == expected


def test_the_report_is_kept_in_the_workspace_and_replays(run):
    report = run()
    kept = Path(f".worldforge/reports/benchmark-{report.run_id[:16]}-{report.run_id}.json")
    assert kept.read_text() == f"{report.to_json()}\n"
    assert replay().artifacts() == report.artifacts()


def test_exceptions_and_invalid_results_count_as_errors(run):
    samples = []
    (result,) = run(Flaky(), iterations=6, on_sample=samples.append).results
    assert (result.success_count, result.error_count) == (1, 5)
    assert result.errors[:3] == ["KeyError: 'k'", "RuntimeError", "SystemExit: 4"]
    assert "expected EmbeddingResult, got str" in result.errors[3]
    assert [each["error"] for each in samples] == [None, *result.errors]
    assert [each["iteration"] for each in samples] == [1, 2, 3, 4, 5, 6]
    assert result.max_latency_ms == durations("phase = 'success'")[0] == samples[0]["latency_ms"]


def test_no_success_means_no_latency(run):
    report = run(Broken())
    assert report.results[0].p50_latency_ms is report.results[0].first_call_latency_ms is None
    assert "| 0/5 | 0 | n/a | n/a | 0.00 |" in report.to_markdown()
    assert next(csv.DictReader(io.StringIO(report.to_csv())))["average_latency_ms"] == ""
    assert "no latency" in report.to_html()


def test_retries_come_from_events_and_warmup_is_not_counted(run):
    provider = Retrying()
    report = run(provider, iterations=3, warmup=2)
    (result,) = report.results
    assert (result.iterations, result.retry_count, provider.warmups) == (3, 6, 1)
    groups = result.operation_metrics["events"]
    assert [(g["operation"], g["request_count"]) for g in groups] == [
        ("embed", 6),
        ("http post", 3),
    ]
    assert groups[0]["latency"]["max_ms"] < 999
    assert [each.get("warmup") for each in payloads("provider.call")] == [True] * 2 + [None] * 3
    assert result.max_latency_ms == max(durations()[2:])
    assert result.first_call_latency_ms == durations()[0]


@pytest.mark.parametrize("method", ["warmup", "reset"])
def test_a_provider_that_cannot_be_prepared_is_not_timed(forge, method):
    provider = Embedding()
    setattr(provider, method, lambda: 1 / 0)
    forge.register(provider)
    for _ in range(2):
        report = run_benchmark("embedding", forge=forge)
        (result,) = report.results
        assert (result.error_count, result.p50_latency_ms) == (5, None)
        assert f"{method}() of 'embedding' failed: ZeroDivisionError" in result.errors[0]
        assert not report.evaluate_budgets([BenchmarkBudget(max_p95_latency_ms=1e9)]).passed
    assert next(provider.numbers) == 1


def test_a_failed_warmup_fails_every_operation_of_its_provider_only(run):
    chooser = Chooser()
    chooser.warmup = lambda: 1 / 0
    report = run(chooser, Embedding())
    assert [each.error_count for each in report.results] == [5, 5, 0]
    assert len(report.run_metadata["warmup_failures"]) == 1


def test_threads_really_overlap_and_share_the_iterations(run):
    provider, meeting = Embedding(), threading.Barrier(4, timeout=30)
    provider.on_call = lambda number: meeting.wait()
    samples = []
    (result,) = run(provider, iterations=12, concurrency=4, on_sample=samples.append).results
    assert (result.success_count, result.concurrency) == (12, 4)
    assert sorted(each["iteration"] for each in samples) == list(range(1, 13))


def test_only_the_call_is_timed():
    class SlowToCopy(list):
        def __deepcopy__(self, memo):
            spans.append(time.perf_counter())
            time.sleep(0.02)
            return self

    spans, forge, samples = [], WorldForge(), []
    forge.register(Chooser())
    run_benchmark(
        "chooser",
        forge=forge,
        operations=["score"],
        inputs=BenchmarkInputs(score_action_candidates=SlowToCopy([object()])),
        on_sample=lambda sample: samples.append((time.perf_counter() - spans[-1], sample)),
    )
    assert all(sample["latency_ms"] <= (whole - 0.02) * 1000 for whole, sample in samples)
    assert len(samples) == 5


@pytest.mark.slow
def test_hung_call_times_out_and_the_new_instance_is_warmed_up(site):
    source = """
        from support.timed import Stalling
        class Warmed(Stalling):
            def warmup(self):
                with open("warmups", "a") as file:
                    file.write("x")
    """
    site.install("stalls", source, providers={"stalling": "Warmed"})
    (result,) = run_benchmark("stalling", forge=WorldForge(timeout=2), iterations=6).results
    assert result.errors == ["ProviderTimeoutError: no answer within 2 s"]
    assert Path("warmups").read_text() == "xx"


def test_arrays_reach_the_provider_and_the_log_and_are_digested(run):
    def sent(value):
        inputs = BenchmarkInputs(
            score_info={"pixels": np.full((2, 2), value, np.uint8)},
            score_action_candidates=np.ones((2, 3)),
        )
        return run_benchmark("chooser", forge=forge, operations=["score"], inputs=inputs)

    forge, chooser = WorldForge(), Chooser()
    forge.register(chooser)
    report = sent(7)
    assert chooser.scored[0].shape == (2, 3)
    request = json.loads(blob(payloads("provider.call")[0]["blobs"]["request"]))
    assert blob(request["info"]["pixels"]["$array"]["data"]) == b"\7\7\7\7"
    assert report.run_metadata["inputs"]["score_info"]["pixels"]["shape"] == [2, 2]
    assert report.provenance.input_digest != sent(8).provenance.input_digest


def test_a_providers_own_inputs_fill_only_what_the_user_left_out(run):
    wide = Shaped(5)
    wide.name = "wide"
    report = run(Shaped(), wide, inputs=BenchmarkInputs(embedding_text="unrelated"))
    assert [each.success_count for each in report.results] == [5, 5]
    own = report.run_metadata["inputs"]["by_provider"]
    assert own["wide"]["score_action_candidates"]["shape"] == [2, 5]


@pytest.mark.parametrize("candidates", [[[1, 2]], BenchmarkInputs().score_action_candidates])
def test_given_inputs_win_even_if_they_equal_the_hosts_defaults(run, candidates):
    report = run(Shaped(), inputs=BenchmarkInputs(score_action_candidates=candidates))
    assert report.results[0].success_count == 0


def test_inputs_changed_after_they_were_built_count_as_given(run):
    inputs = BenchmarkInputs()
    inputs.score_action_candidates = [[1, 2, 3]]
    recorded = run(Shaped(), inputs=inputs).run_metadata["inputs"]
    assert recorded["score_action_candidates"] == [[1, 2, 3]]


def test_each_prediction_starts_from_the_same_world(run):
    run(operations=["predict"], inputs=BenchmarkInputs(prediction_action=Action.spawn_object("a")))
    assert len({json.dumps(each["blobs"]) for each in payloads("provider.call")}) == 1


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"operations": ["score"]}, "'mock' does not support score"),
        ({"operations": ["generate"]}, "must be one of predict"),
        ({"iterations": 0}, "iterations must be"),
        ({"concurrency": 5000}, "1,024 at most"),
        ({"warmup": -1}, "warmup must be"),
        ({"inputs": {}}, "must be a BenchmarkInputs"),
        ({"providers": []}, "must not be empty"),
        ({"providers": ["mock", "mock"]}, "more than once"),
    ],
)
def test_a_bad_request_is_refused_before_anything_is_logged(settings, complaint):
    with pytest.raises(WorldForgeError, match=complaint):
        run_benchmark(**{"providers": "mock"} | settings)
    assert not Path(".worldforge").exists()


def test_an_exception_in_on_sample_ends_the_run_and_loses_no_call(run):
    with pytest.raises(ZeroDivisionError):
        run(Stalling(), on_sample=lambda sample: 1 / (2 - sample["iteration"]))
    report = replay()
    assert (report.complete, report.results[0].iterations) == (False, 2)


def test_the_first_call_is_the_one_that_began_first(forge):
    class Cold(Embedding):
        def on_call(self, number):
            time.sleep(0.3 if number == 1 else 0)

    forge.register(Cold())
    (result,) = (
        ProviderBenchmarkHarness(forge).run("embedding", iterations=20, concurrency=4).results
    )
    assert result.first_call_latency_ms == result.max_latency_ms >= 300


def test_a_failed_warmup_is_in_the_report(forge):
    class Cancelled(Embedding):
        def warmup(self):
            raise asyncio.CancelledError("no weights")

    forge.register(Cancelled())
    report = ProviderBenchmarkHarness(forge).run("embedding")
    failure = {"provider": "embedding", "message": "CancelledError: no weights"}
    assert report.run_metadata["warmup_failures"] == [failure]
    assert "no weights" in report.to_html()


def test_evolved_inputs_leave_the_other_fields_to_the_provider(forge):
    forge.register(Shaped(width=7))
    inputs = attrs.evolve(BenchmarkInputs(), embedding_text="a")
    assert ProviderBenchmarkHarness(forge).run("shaped", inputs=inputs).results[0].errors == []


def test_a_gate_says_when_a_percentile_has_too_few_samples(forge):
    report = ProviderBenchmarkHarness(forge).run("mock", operations=["embed"], iterations=20)
    gate = report.evaluate_budgets(
        [BenchmarkBudget(max_p95_latency_ms=1e6, max_p99_latency_ms=1e6)]
    )
    assert [check["too_few_samples"] for check in gate.to_dict()["checks"]] == [False, True]
    assert "Too few samples for p99_latency_ms" in gate.to_markdown()
