"""The runs in a log of format 1 can be resumed, rescored and sent to another provider."""

import pytest

from released.fixtures import RUNS, copy_format_1, report_then, rewind_to, without_new_keys
from support.commands import wf
from support.logs import query
from worldforge_host import replay

JSON = ("--format", "json")


@pytest.fixture(autouse=True)
def format_1(in_a_new_folder):
    copy_format_1()


def events():
    return query("SELECT * FROM events ORDER BY rowid")


def calls_of(report):
    sql = "SELECT scenario FROM provider_calls WHERE run_id = ?"
    return [scenario for (scenario,) in query(sql, report["provenance"]["run_id"])]


def assert_same_results(now, then):
    assert without_new_keys(now["results"], then["results"]) == then["results"]
    for key in ("input_digest", "result_digest", "resumed_from", "rescored_from"):
        assert now["provenance"][key] == then["provenance"][key]


def test_a_killed_run_resumes_to_the_results_that_the_release_got():
    rewind_to("killed", seq=6)
    before = events()
    report = wf("resume", RUNS["killed"], "--check", *JSON).json
    assert_same_results(report, report_then("resumed"))
    assert calls_of(report) == ["second", "second"]
    assert events()[: len(before)] == before


def test_a_run_that_the_release_resumed_is_not_resumed_again():
    assert f"as run {RUNS['resumed']}" in wf("resume", RUNS["killed"], expect=2).errors


def test_a_run_of_a_built_in_provider_is_not_resumed_by_another_version(site):
    source = "from worldforge.providers import MockProvider"
    site.install("worldforge-host", source, providers={"mock": "MockProvider"})
    rewind_to("evaluation", seq=4)
    before = events()
    refusal = wf("resume", RUNS["evaluation"], expect=2).errors
    assert "the provider 'mock' has changed" in refusal
    assert "its version went from '0.6.0' to '1.2.3'" in refusal
    assert events() == before


def test_rescoring_gives_the_results_that_the_release_got():
    """The recorded requests are matched by digest, so this also pins how a world is sent."""
    report = wf("rescore", RUNS["evaluation"], "--option", "tabletop.tolerance=0.09", *JSON).json
    assert_same_results(report, report_then("rescored"))
    assert [result["passed"] for result in report["results"]] == [True, True]
    assert calls_of(report) == []


def test_rescoring_a_resumed_run_takes_the_answers_of_both_attempts():
    report = wf("rescore", RUNS["resumed"], "--option", "lottery.threshold=0.9", *JSON).json
    first, second = (result["score"] for result in report_then("resumed")["results"])
    judged = [(result["score"], result["passed"]) for result in report["results"]]
    assert judged == [(first, False), (second, True)]


def test_rescoring_matches_requests_that_hold_arrays():
    wf("rescore", RUNS["pictures"], "--check")
    then = report_then("pictures")["provenance"]["result_digest"]
    assert replay().to_dict()["provenance"]["result_digest"] == then


def test_the_mock_has_not_drifted_since_the_release():
    exactly = ("--atol", 0, "--rtol", 0, "--check")
    report = wf("drift", RUNS["benchmark"], "--provider", "mock", *exactly, *JSON).json
    assert (report["compared_count"], report["differing_count"]) == (8, 0)


def test_drift_finds_a_known_difference_in_both_attempts_of_a_run():
    lossy = ("--provider", "trials.py:Echo", "--option", "Echo.loss=0.001")
    report = wf("drift", RUNS["resumed"], *lossy, "--check", *JSON, expect=1).json
    assert (report["compared_count"], report["differing_count"]) == (4, 4)
    first = report["first_difference"]
    assert (first["run_id"], first["seq"], first["field"]) == (RUNS["killed"], 3, "vector[0]")
    assert report["largest_difference"]["difference"] == pytest.approx(0.001, abs=1e-12)
