import csv
import io
import shutil
from xml.etree import ElementTree

import pytest

from support import contest
from support.commands import cut_short, wf
from support.contest import Skilled
from support.old_runs import benchmark_report, saved, timing
from worldforge_host import evaluate

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _users_file():
    shutil.copy(contest.__file__, "c.py")


def run(suite="tasks", episodes=None, seeds=None, options=None, **policies):
    policies = {name: Skilled(*settings) for name, settings in policies.items()}
    asked = {"episodes": episodes, "seeds": seeds, "options": options}
    return evaluate(suite=f"c.py:{suite}", policy=policies, **asked).run_id


def compare(*arguments, expect=0):
    return wf("runs", "compare", *arguments, "--format", "json", expect=expect).json


def statuses(*arguments, expect=0):
    return [verdict["status"] for verdict in compare(*arguments, expect=expect)["verdicts"]]


def refusal(*arguments):
    return wf("runs", "compare", *arguments, expect=2).errors


def test_two_measured_runs_are_judged_on_their_headline_in_every_format():
    good, bad = run(v1=[0.9]), run(v2=[0.1])
    assert wf("runs", "compare", good, bad).text.splitlines()[2].startswith("**Regressed.** v2")
    assert statuses(bad, good, "--strict") == ["improved"]
    assert statuses(good, run(again=[0.9]), "--strict", expect=3) == ["unchanged"]
    assert statuses(*(run(episodes=40, a=[0.9]) for _ in range(2)), "--strict") == ["unchanged"]
    junit = wf("runs", "compare", good, bad, "--check", "--format", "junit", expect=1).raw
    assert "regressed: success" in ElementTree.fromstring(junit).find(".//failure").text
    assert "<svg" in wf("runs", "compare", good, bad, "--format", "html").text
    table = wf("runs", "compare", good, bad, good, "--format", "csv").text
    first, second, _ = csv.DictReader(io.StringIO(table))
    assert float(second["delta_mean"]) == pytest.approx(
        float(second["mean"]) - float(first["mean"])
    )
    assert "They report: loss, success" in refusal(good, bad, "--metric", "los")
    assert "lower is better" in refusal(good, bad, "--metric", "loss:higher")


def test_a_gate_without_evidence_says_how_many_more_episodes_would_decide():
    runs = run(v1=[0.6]), run(v2=[0.45])
    (verdict,) = compare(*runs, "--check", expect=3)["verdicts"]
    assert verdict["status"] == "inconclusive"
    assert f"about {verdict['figures']['more_episodes']} more episodes" in verdict["reason"]
    assert not compare(*runs, "--strict", expect=1)["passed"]
    assert statuses(*runs, "--strict", "--margin", 0.5) == ["unchanged"]


def test_an_error_80_times_worse_regresses_declared_or_not():
    assert statuses(run(a=[0.8]), run(a=[0.01]), "--metric", "loss") == ["regressed"]
    runs = run("scored", a=[0.8]), run("scored", a=[0.01])
    assert statuses(*runs, "--check", expect=1) == ["inconclusive", "regressed"]
    assert statuses(*runs, "--check", "--metric", "loss:lower", expect=1) == ["regressed"]
    assert "--metric loss:lower" in refusal(*runs, "--metric", "loss")


def test_a_renamed_provider_is_compared_with_the_one_that_it_replaces():
    old = run(chance=[0.01], v1=[1.0])
    assert statuses(old, run(chance=[0.01], v2=[0.01])) == ["unchanged", "regressed"]
    both = run(x=[1.0], y=[0.01])
    assert "--pair x=NAME" in refusal(old, both, "--check")
    assert statuses(old, both, "--pair", "x=v1") == ["unchanged", "unchanged"]
    assert "the baseline's: chance, v1" in refusal(old, both, "--pair", "x=v3")


def test_other_work_is_refused_by_name_unless_it_is_varied():
    short, long = run(episodes=2, a=[0.5]), run(episodes=3, a=[0.5])
    assert "episodes: 2 against 3" in refusal(short, long)
    wide = run(episodes=3, options={"tasks.horizons": 1}, a=[0.5])
    assert "horizons: not set against 1" in refusal(long, wide, "--vary", "episodes")
    early, late = run(seeds="0-9", a=[0.5]), run(seeds=range(9, -1, -1), a=[0.5])
    assert "give --vary seed" in refusal(early, late)
    assert statuses(early, late, "--vary", "seed") == ["unchanged"]
    blind = run(episodes=3, options={"tasks.has_success": False}, a=[0.5])
    assert statuses(long, blind, "--vary", "tasks.has_success") == ["regressed"]


def test_new_errors_regress_and_old_ones_hide_nothing():
    sound, crashing = run(a=[0.9]), run(a=[1.0, 0.5])
    assert statuses(sound, crashing, "--check", expect=1) == ["regressed"]
    assert statuses(crashing, sound) != ["improved"]
    assert statuses(crashing, run(a=[0.01]), "--check", expect=1) == ["regressed"]


def test_twice_the_latency_passes_no_strict_check_though_errors_fell():
    old = saved("old.json", benchmark_report(timing(1.0, errors=["a"])))
    new = saved("new.json", benchmark_report(timing(2.0)))
    assert statuses(old, new, "--strict", expect=1) == ["improved"]
    assert "for evaluations" in refusal(old, new, "--metric", "p50")


def test_a_run_is_not_compared_with_itself_nor_with_one_that_was_cut_short():
    whole = run(a=[0.9])
    assert statuses(whole, "latest", "--check", expect=2) == ["not_comparable"]
    killed = cut_short(*contest.flags(a=0.9), last_seq=12)
    for runs in ((killed, whole), (whole, killed)):
        assert statuses(*runs, "--check", expect=3) == ["not_comparable"]
    junit = wf("runs", "compare", whole, killed, "--format", "junit", expect=3).raw
    assert "is incomplete" in ElementTree.fromstring(junit).find(".//error").text


def test_starts_that_differ_are_compared_only_as_two_samples():
    runs = run("random_starts", a=[0.9]), run("random_starts", a=[0.1])
    assert "their starts differ for 40 of 40 seeds" in refusal(*runs)
    assert statuses(*runs, "--unpaired", "--check", expect=1) == ["regressed"]


def test_a_pass_rate_that_may_have_fallen_does_not_pass_in_a_suite_without_metrics():
    runs = run("passing", a=[0.8]), run("passing", a=[0.5])
    assert statuses(*runs, "--check", expect=3) == ["inconclusive", "inconclusive"]
