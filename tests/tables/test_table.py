import csv
import io
import re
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


def test_runs_of_one_second_keep_their_order():
    runs = [evaluate(suite="physics", seed=0).run_id for _ in range(6)]
    rows = wf("table", *runs[::-1], *JSON).json["rows"]
    assert re.findall("|".join(runs), str([row["keys"] for row in rows])) == runs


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
    assert ("step=10 leads, but" in page, "<polyline" in page) == (True, True)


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


def test_a_row_with_a_crash_has_no_mean_and_is_never_best():
    run(0.0, "--seeds", "0-11", step=1)
    run(0.1, "--seeds", "0-11", step=2)
    crashing = ("--policy", "Scaled=m.py:crashes_on_odd_seeds", "--seeds", "0-11")
    wf(*SUITE[:3], *crashing, "--name", "net", "--tag", "step=3", expect=3)
    found = table(*JSON, expect=3).json
    assert (found["rows"][2]["mean"], found["rows"][2]["episodes_without_value"]) == (None, 6)
    assert "step=2" in found["answer"]


def test_a_row_is_best_only_if_it_is_surely_better_on_a_metric_with_a_direction():
    run(0.5, "--episodes", 12, step=1)
    run(0.9, "--episodes", 12, step=2)
    page = table("--format", "html").text
    assert "Best at step=2" in page
    assert "Against step=1: error" in page
    assert "better in 12 and worse in 0 of 12 pairs" in page
    assert "on a log scale" not in page
    assert "Best at" not in wf("table", "net", "--metric", "calls", "--format", "html").text
    run(0.9, "--episodes", 12, step=3)
    assert "Best at" not in table("--format", "html").text
    assert "not surely better than 1 of the 2 others" in (text := table().text)
    assert "fresh seeds: `wf rerun" in text


def test_errors_that_fall_by_orders_of_magnitude_are_plotted_on_a_log_scale():
    for step, gain in enumerate([0.5, 0.99, 0.9999]):
        run(gain, "--episodes", 6, step=step)
    page = table("--format", "html").text
    assert "error, on a log scale" in page
    high, middle, low = map(float, re.findall(r'<circle[^>]* cy="([\d.]+)"', page))
    assert (low - middle) / (middle - high) == pytest.approx(2 / np.log10(50), rel=0.02)


def test_a_row_that_lacks_a_task_has_no_figure():
    for model, steps in (("a", 3), ("a", 5), ("b", 3)):
        run(0.5, "--option", f"targets.steps={steps}", model=model, seed=0, task=steps)
    found = table("--over", "seed", "--over", "task", "--vary", "steps", *JSON, expect=3).json
    assert [row["mean"] is None for row in found["rows"]] == [False, True]
    assert found["gaps"] == ["the row model=b lacks task=5, so it has no figure"]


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


def test_a_key_stays_text_in_the_header_of_a_markdown_table():
    run(0.5, **{"<i>|key": 1})
    header, rule = table().text.splitlines()[:2]
    assert "<i>" not in header
    assert header.replace("\\|", "").count("|") == rule.count("|")
