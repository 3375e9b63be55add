import base64
import csv
import io
import re
import struct
import zlib
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, strategies as st

from support.commands import new_run, trial, wf
from support.fakes import suite_of
from support.logs import blob, payloads, query
from support.trials import Echo, lottery
from worldforge_host.compare.statistics import student_t, wilson_interval

LOTTERY = ("eval", "--suite", trial("lottery"), "--provider", trial("Echo"))
PICTURES = ("eval", "--suite", trial("pictures"), "--provider", trial("Viewer"))


@pytest.mark.parametrize(
    ("successes", "trials", "expected"),
    [
        (0, 10, (0, 0.2775)),
        (10, 10, (0.7225, 1)),
        (81, 263, (0.2553, 0.3662)),
        (1, 29, (0.0061, 0.1718)),
    ],
)
def test_wilson_intervals(successes, trials, expected):
    assert wilson_interval(successes, trials) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("count", "t"), [(2, 12.706), (5, 2.776), (6, 2.571), (11, 2.228), (101, 1.984)]
)
def test_confidence_interval_of_a_mean_uses_students_t(count, t):
    assert student_t(count - 1) == pytest.approx(t, abs=1e-3)


@given(st.integers(1, 10**6), st.floats(0, 1))
def test_a_rate_lies_in_its_interval(trials, share):
    low, high = wilson_interval(successes := round(share * trials), trials)
    assert 0 <= low <= successes / trials <= high <= 1


def test_an_episode_depends_on_seed_scenario_and_number_alone(forge):
    def scores(names, **settings):
        results = lottery().run_report(names, forge=forge, **settings).results
        return {(r.scenario, r.episode): r.score for r in results if r.provider == "echo"}

    other = Echo(loss=0.1)
    other.name = "other"
    for provider in (Echo(), other):
        forge.register(provider)
    few, many = scores(["echo"], episodes=2), scores(["other", "echo"], episodes=5)
    assert few.items() < many.items()  # Which also takes a reset before each episode.
    assert len(set(many.values())) == 10
    assert not set(scores(["echo"], episodes=2, seed=1).values()) & set(many.values())


def test_reset_gets_its_own_seed_and_its_failure_is_a_provider_error(forge):
    class Forgetful(Echo):
        def reset(self, seed):
            seeds.append(seed)
            if len(seeds) == 2:
                raise OSError("stuck")

    seeds = []
    forge.register(Forgetful())
    suite = suite_of(a=lambda c: c.outcome(score=1, passed=True, metrics={"seed": c.seed}))
    report = suite.run_report("echo", forge=forge, episodes=3)
    first, failed, last = (r.metrics.get("seed") for r in report.results)
    assert (failed, len({first, last, *seeds})) == (None, 5)
    (summary,) = report.to_dict()["scenario_summaries"]
    assert (summary["episode_count"], summary["error_count"], summary["pass_rate"]) == (3, 1, 2 / 3)
    assert (summary["average_score"], summary["metrics"]["seed"]["count"]) == (2 / 3, 2)
    assert payloads("scenario.outcome")[1]["error_source"] == "provider"


@pytest.mark.slow
def test_two_providers_are_compared_episode_by_episode():
    worse = ("--provider", f"worse={trial('Echo')}", "--option", "worse.loss=0.001")
    report = wf(*LOTTERY, *worse, "--episodes", 12, "--format", "json").json
    for paired in report["paired_comparisons"]:
        low, high = paired["score_difference_interval"]
        assert low < paired["score_difference"] < high
        assert paired["score_difference"] == pytest.approx(-0.001)
    # The scores themselves spread hundreds of times as far, yet every pair is worse.
    assert report["comparisons"][0]["status"] == "regressed"
    rows = list(csv.DictReader(io.StringIO(wf("replay", "latest", "--format", "csv").text)))
    assert [row["episode"] for row in rows] == list(map(str, range(12))) * 4
    junit = ElementTree.fromstring(wf("replay", "latest", "--format", "junit").raw)
    assert [each.get("tests") for each in junit] == ["24", "24"]
    assert "Against echo" in wf("replay", "latest", "--format", "html").text


@pytest.mark.slow
def test_regression_over_episodes_must_be_significant():
    runs = [
        new_run(*LOTTERY, "--episodes", 40, "--option", f"Echo.loss={x}") for x in (0, 0.03, 0.4)
    ]
    slight = wf("runs", "compare", *runs[:2], "--metric", "passed", "--format", "json").json
    assert slight["regression_summary"]["status"] == "inconclusive"
    # Few passes changed, but every score fell.
    assert "worse in" in wf("runs", "compare", *runs[:2], "--check", expect=1).text
    assert "newly failed" in wf("runs", "compare", *runs[::2], "--check", expect=1).text


@pytest.mark.slow
def test_the_worst_episodes_are_pictured_from_the_log_and_from_a_bundle():
    page = wf(*PICTURES, "--format", "html").text
    assert re.findall(r'alt="(.*?)"', page) == ["frame 3", "frame 2"]
    assert not any(markup in page for markup in ("<b>seen", "<i>", "a&b"))
    png = base64.b64decode(re.search(r"base64,([^\"]+)", page)[1])
    assert struct.unpack(">II", png[16:24]) == (30, 40)
    assert zlib.decompress(png[41:-16]) == (b"\0" + b"\3" * 90) * 40
    wf("runs", "bundle", "latest", "--output", "bundle")
    wf("verify", "--bundle", "bundle")
    wf("runs", "import", "bundle", "--workspace", "there")
    assert wf("replay", "latest", "--workspace", "there", "--format", "html").text == page


@pytest.mark.parametrize(
    "attach",
    [
        lambda c: c.attach_plot("a", {"b": [1, 2]}),
        lambda c: c.attach_plot("a", {"b": [(0, float("nan"))]}),
        lambda c: c.attach_plot("a", {}),
        lambda c: c.attach_images("a", {"b": np.zeros((4, 4, 3))}),
        lambda c: c.attach_images("a", {"b": np.zeros((4, 513, 3), np.uint8)}),
    ],
)
def test_a_bad_figure_is_the_suites_error(attach):
    (result,) = suite_of(a=attach).run_report("mock").results
    assert result.error.startswith("WorldForgeError")


@pytest.mark.slow
def test_frames_can_be_recorded_as_digests():
    full = wf(*PICTURES, "--format", "json", "--workspace", "full").json
    lean = wf(*PICTURES, "--format", "json", "--record", "digests").json
    assert lean["results"] == full["results"]
    frames = "SELECT digest, length(data) FROM blobs WHERE size = 3600 ORDER BY rowid"
    (digest, stored), *_ = query(frames, log="full/events.sqlite3")
    assert (stored < 100, query(frames)) == (True, [])
    request = blob(payloads("provider.call")[0]["blobs"]["request"]).decode()
    assert f'"$unrecorded":{{"dtype":"|u1","shape":[40,30,3],"digest":"{digest}"' in request
    assert "$array" in request
    wf("verify")


def test_a_report_says_when_episodes_only_repeat_each_other(forge):
    suite = suite_of(
        fixed=lambda c: c.outcome(score=1, passed=True, metrics={"start": 0}),
        seeded=lambda c: c.outcome(score=1, passed=True, metrics={"start": c.seed}),
    )
    report = suite.run_report("mock", forge=forge, episodes=3)
    assert all("the same in fixed. If" in text for text in (report.to_markdown(), report.to_html()))


def test_failures_are_shown_first_when_there_are_too_many_figures(forge):
    def draw(context):
        context.attach_plot(f"Plot of {context.scenario.name}.", {"a": [(0, 0), (1, 1)]})
        return context.outcome(score=1, passed=context.scenario.name != "s44")

    html = suite_of(**{f"s{n}": draw for n in range(45)}).run_report("mock", forge=forge).to_html()
    assert "Plot of s44." in html
    assert "figures of 5 more" in html
