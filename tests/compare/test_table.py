import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from support.commands import FAKES, cut_short, new_run, wf
from worldforge_host import EvaluationScenario, EvaluationSuite, Metric, evaluate, replay

SUITE = ("eval", "--suite", "m.py:targets", "--policy", "m.py:Scaled")
JSON = ("--format", "json")


@pytest.fixture(autouse=True)
def _users_file():
    shutil.copy(FAKES.with_name("measuring.py"), "m.py")


def run(gain, *flags, **tags):
    labels = [word for key in tags for word in ("--tag", f"{key}={tags[key]}")]
    return new_run(*SUITE, "--option", f"Scaled.gain={gain}", "--name", "net", *labels, *flags)


def errors_of(run_id):
    return [result.metrics["error"] for result in replay(run_id).results]


def table(*flags, **options):
    return wf("table", "net", "--metric", "error", *flags, **options)


@pytest.mark.slow
def test_rows_sort_as_numbers_and_average_over_training_runs():
    late = [run(gain, step=10, seed=seed) for seed, gain in enumerate((0.9, 0.8, 0.85))]
    early = run(0.1, step=9, seed=0)
    rows = table("--by", "step", "--over", "seed", *JSON).json["rows"]
    assert [(row["keys"], row["count"]) for row in rows] == [
        ({"step": "9"}, 1),
        ({"step": "10"}, 3),
    ]
    assert (rows[0]["mean"], rows[0]["interval_low"]) == (
        pytest.approx(np.mean(errors_of(early))),
        None,
    )
    means = [np.mean(errors_of(run_id)) for run_id in late]
    expected = stats.ttest_1samp(means, 0).confidence_interval()
    assert rows[1]["mean"] == pytest.approx(np.mean(means))
    assert (rows[1]["interval_low"], rows[1]["interval_high"]) == pytest.approx(expected)

    assert "Give --over seed" in table("--by", "step", expect=2).errors
    assert "has no tag 'lr'" in table("--by", "lr", expect=2).errors
    assert "They report: calls, error, hit" in wf("table", "net", "--metric", "x", expect=2).errors
    listed = list(csv.DictReader(io.StringIO(table("--format", "csv").text)))
    assert [(row["step"], row["seed"], row["count"]) for row in listed][:2] == [
        ("9", "0", "4"),
        ("10", "0", "4"),
    ]
    page = table("--by", "step", "--over", "seed", "--format", "html").text
    assert ("Best at step=10" in page, "<polyline" in page) == (True, True)


@pytest.mark.slow
def test_other_starts_are_pooled_and_the_newest_run_replaces_the_rest():
    run(0.1, "--seeds", "7-9", step=1)
    run(0.5, "--seeds", "0-2", step=1)
    kept = [run(0.5, "--seeds", "0-3", step=1), run(0.5, "--seeds", "4-5", step=1)]
    done = table(*JSON)
    (row,) = done.json["rows"]
    assert (row["run_ids"], row["count"], done.errors.count("is replaced by")) == (kept, 6, 2)
    assert row["mean"] == pytest.approx(np.mean(errors_of(kept[0]) + errors_of(kept[1])))


def test_other_work_is_refused_unless_it_may_vary():
    run(0.5, length=3)
    run(0.5, "--option", "targets.steps=5", length=5)
    assert "its option steps went from None to 5" in table(expect=2).errors
    assert len(table("--vary", "steps", *JSON).json["rows"]) == 2


def test_an_incomplete_run_is_a_gap_until_it_is_resumed():
    cut_short(*SUITE, "--name", "net", last_seq=12)
    assert "is incomplete" in table(expect=3).text
    wf("resume", "net")
    assert table(*JSON).json["rows"][0]["count"] == 4


def test_tags_stay_text_in_every_format():
    run(0.5, variant=r"=<b>\input{x}|5%_")
    assert (
        r"=\textless{}b\textgreater{}\textbackslash{}input\{x\}\textbar{}5\%\_ &"
        in table("--format", "latex").text
    )
    assert "<b>" not in table("--format", "html").text
    assert "<b>" not in table().text
    table("--format", "csv", "--output", "t.csv")
    assert Path("t.csv").read_text().splitlines()[1].startswith("'=")


def test_a_crash_counts_as_the_worst_episode_of_any_row():
    bad = run(0.0, "--seeds", "0-3", step=1)
    crashing = ("--policy", "Scaled=m.py:crashes_on_odd_seeds", "--seeds", "0-3")
    wf(*SUITE[:3], *crashing, "--name", "net", "--tag", "step=2", expect=3)
    rows = table(*JSON, expect=3).json["rows"]
    assert rows[1]["mean"] == pytest.approx(max(errors_of(bad)) / 2)


def test_no_row_is_best_on_a_metric_without_a_direction():
    run(0.5, step=1)
    assert "Best at" in table("--format", "html").text
    assert "Best at" not in wf("table", "net", "--metric", "calls", "--format", "html").text


def test_a_training_run_that_never_reports_success_counts_as_failing():
    def evaluator(context):
        has_won = context.forge.act(context.provider, 0)
        return context.outcome(metrics={"success": True} if has_won else {"steps": 9})

    success = Metric("success", low=0, high=1, if_missing=0)
    scenario = EvaluationScenario("reach", "", ["policy"], evaluator)
    suite = EvaluationSuite("Reach", [scenario], metrics=[success, Metric("steps")], episodes=2)
    for seed in (0, 1):
        evaluate(suite=suite, policy=lambda _, won=seed: won, name="net", tags={"seed": seed})
    (row,) = wf("table", "net", "--over", "seed", *JSON).json["rows"]
    assert (row["mean"], row["count"]) == (0.5, 2)
