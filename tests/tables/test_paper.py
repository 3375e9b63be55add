"""The main table of a paper, on a suite whose episodes give the numbers that a test chooses."""

import csv
import io
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from support.commands import wf
from support.rliable_figures import RLIABLE, scores
from worldforge_host import EvaluationScenario, EvaluationSuite, Metric, evaluate

JSON = ("--format", "json")
METRICS = [Metric("success", low=0, high=1, if_missing=0), Metric("return")]


def run(results, provider="ppo", **tags):
    """`results` has each task's returns, or else its metrics, for the seeds 0, 1 and so on."""

    def evaluator(context):
        result = results[context.scenario.name][context.seed]
        return context.outcome(metrics=result if isinstance(result, dict) else {"return": result})

    scenarios = [EvaluationScenario(task, "", ["policy"], evaluator) for task in results]
    suite = EvaluationSuite("Given", scenarios, metrics=METRICS)
    seeds = range(len(next(iter(results.values()))))
    evaluate(suite=suite, policy={provider: lambda _: 0}, seeds=seeds, name="paper", tags=tags)


def cells(*flags, **options):
    found = wf("table", "paper", *flags, *JSON, **options).json
    return {(cell["keys"]["provider"], cell["column"]): cell for cell in found["rows"]}


def compiled(packages):
    """Return what pdflatex says of a paper that holds `main.tex`."""
    preamble = rf"\documentclass{{article}}\usepackage{{{packages}}}"
    Path("paper.tex").write_text(preamble + r"\begin{document}\input{main}\end{document}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout[-2000:]
    return done.stdout


@pytest.fixture
def three_methods():
    means = {}
    for method, level in {"best": 10, "close_5% & π": 9.9, "poor": 0}.items():
        for env, scale in {"a_1": 1, "b": -100}.items():
            means[method, env] = scale * (level + np.array([0, 1, 3.0]))
            for seed, mean in enumerate(means[method, env]):
                run({env: [mean - 1, mean + 1]}, method, seed=seed)
    return means


@pytest.mark.slow
def test_spreads_are_scipys_and_bold_marks_those_not_surely_worse(three_methods):
    flags = ("--by", "provider", "--columns", "env", "--over", "seed")
    truths = {
        "interval": lambda values: stats.t.ppf(0.975, 2) * stats.sem(values),
        "stderr": stats.sem,
        "std": stats.tstd,
    }
    for spread, truth in truths.items():
        found = cells(*flags, "--spread", spread)
        assert found.keys() == three_methods.keys()  # Raw returns get no column over all.
        for key, values in three_methods.items():
            assert (found[key]["value"], found[key]["spread"]) == pytest.approx(
                (values.mean(), truth(values))
            )
    bold = {("best", "a_1"), ("close_5% & π", "a_1"), ("poor", "b")}
    assert {key for key in found if found[key]["is_bold"]} == bold
    turned = wf(
        "table", "paper", "--by", "env", "--columns", "provider", "--over", "seed", *JSON
    ).json
    assert {(one["column"], one["keys"]["env"]) for one in turned["rows"] if one["is_bold"]} == bold
    assert "over 3 runs, one for each seed, of 2 episodes each" in turned["caption"]
    assert "| **11.3 ± 3.8**" in wf("table", "paper", *flags).text
    assert (
        "--reference-scores"
        in wf("table", "paper", "--over", "seed", "--over", "env", expect=2).errors
    )


@pytest.mark.slow
def test_the_latex_compiles_whatever_the_names_are(three_methods):
    run({"a_1": [1, 2]}, '[x]*\\{#$^~<|>"`--é中π₀Λ±', seed=0)
    for flags in (("--columns", "env", "--over", "seed"), ("--by", "env", "--by", "seed")):
        wf("table", "paper", *flags, "--output", "main.tex")
        compiled("booktabs")


@pytest.mark.slow
def test_a_wide_latex_table_fits_the_page():
    run({f"pick and place {task}": [1, 2] for task in range(8)}, **dict.fromkeys("abc", "x" * 30))
    for flags in (("--columns", "scenario"), ()):
        wf("table", "paper", *flags, "--output", "main.tex")
        assert b"Overfull" not in compiled("booktabs,graphicx")


@pytest.mark.slow
def test_the_column_over_environments_is_rliables_iqm():
    table = scores(10, 10)
    for task, seeds in enumerate(table):
        for seed, score in enumerate(seeds):
            run({f"env{task}": [task + 100 * (1 + task) * score]}, seed=seed)
    rows = [f"env{task};{task};{task + 100 * (1 + task)}" for task in range(10)]
    Path("scores.csv").write_text("\r\n".join(["Env;Low;High", *rows]), "utf-8-sig")
    flags = ("--columns", "env", "--over", "seed", "--reference-scores", "scores.csv")
    found = cells(*flags)["ppo", "IQM"]
    figures = [found[key] for key in ("value", "interval_low", "interval_high")]
    assert figures == pytest.approx(RLIABLE[10, 10]["iqm"], abs=0.005)
    assert found["value"] == pytest.approx(stats.trim_mean(np.ravel(table), 0.25))
    pooled = wf("table", "paper", "--over", "seed", "--over", "env", "--iqm", *flags[4:], *JSON)
    assert pooled.json["rows"][0]["iqm"] == pytest.approx(found["value"])

    Path("scores.csv").write_text("\n".join(["env;low;high", *rows[1:]]))
    assert "no row for 'env0'" in wf("table", "paper", *flags, expect=2).errors


def test_the_best_step_is_scored_on_episodes_that_did_not_choose_it():
    run({"env": [10, 0, 10, 0]}, step=1)
    run({"env": [1, 4, 1, 4]}, step=2)
    (row,) = wf("table", "paper", "--best", "step", *JSON).json["rows"]
    assert (row["mean"], row["count"], row["chosen"]) == (0.5, 4, "1, 2")


@pytest.mark.slow
def test_the_best_of_equal_checkpoints_is_not_inflated():
    draws = np.random.default_rng(0).normal(size=(10, 12, 8))
    for seed, step in np.ndindex(draws.shape[:2]):
        run({"env": draws[seed, step].tolist()}, seed=seed, step=step)
    (row,) = wf("table", "paper", "--best", "step", "--over", "seed", *JSON).json["rows"]
    assert row["interval_low"] < 0 < row["interval_high"] < draws.mean(2).max(1).mean()


def test_tasks_and_metrics_are_columns_and_one_checkpoint_serves_all_tasks():
    def episodes(*successes):
        return [{"success": won, "return": 10 * won} for won in successes]

    run({"push": episodes(1, 1, 1, 1), "reach": episodes(1, 1, 0, 0)}, step=1)
    run({"push": episodes(0, 0, 0, 0), "reach": episodes(1, 1, 1, 1)}, step=2)
    found = cells("--columns", "scenario", "--best", "step")
    assert {key[1]: cell["value"] for key, cell in found.items()} == {
        "push": 1,
        "reach": 0.5,
        "mean": 0.75,
    }
    flags = (
        "--metric",
        "return",
        "--metric",
        "success",
        "--tag",
        "step=2.0",
        "--tag",
        "scenario=reach",
    )
    listed = csv.DictReader(io.StringIO(wf("table", "paper", *flags, "--format", "csv").text))
    assert [(row["column"], row["value"]) for row in listed] == [
        ("return", "10.0"),
        ("success", "1.0"),
    ]


def test_an_environment_that_reports_no_success_gets_no_rate_of_zero():
    run({"plain": [1, 2]})
    run({"goal": [{"success": 1, "return": 3}, {"return": 4}]})
    assert [cell["value"] for cell in cells("--columns", "env").values()] == [3.5, 1.5]
    found = cells("--columns", "env", "--metric", "success", expect=3)
    assert [cell["value"] for cell in found.values()] == [0.5, None, None]


def test_rows_compete_only_on_their_own_task():
    for seed in range(3):
        for env, means in {"easy": (900, 1000), "hard": (0.5, 0.1)}.items():
            for method, mean in zip("ab", means, strict=True):
                run({env: [mean * (1 + seed / 1000)]}, method, seed=seed, where=env)
    flags = ("table", "paper", "--over", "seed")
    assert wf(*flags, "--by", "env", "--by", "where", *JSON).json["answer"] == (
        "easy: The row provider=b, where=easy is surely better than every other. "
        "hard: The row provider=a, where=hard is surely better than every other."
    )
    assert "only one side has the task" in wf(*flags, "--vary", "files", *JSON).json["answer"]
    turned = wf(*flags, "--by", "env", "--by", "where", "--columns", "provider").text
    assert ("**1001.0 ± 2.5**" in turned, "**0.5005 ± 0.0012**" in turned) == (True, True)


def test_a_mean_over_environments_needs_all_of_them():
    for method, env in ("ax", "ay", "bx"):
        run({env: [{"success": env == "x"}]}, method)
    found = wf("table", "paper", "--over", "env", "--vary", "files", *JSON, expect=3).json
    assert [row["mean"] for row in found["rows"]] == [0.5, None]


def test_reference_scores_must_be_those_of_the_first_metric():
    run({env: [{"success": 1, "return": 30}] * 2 for env in "ab"})
    flags = ("--columns", "scenario", "--reference-scores", "scores.csv")
    Path("scores.csv").write_text("env,low,high\na,10,50\nb,10,50")
    found = cells(*flags, "--metric", "return", "--metric", "success")
    assert [found["ppo", key]["value"] for key in ("return, IQM", "success, mean")] == [0.5, 1]
    assert "success cannot reach" in wf("table", "paper", *flags, expect=2).errors

    Path("scores.csv").write_text("env,low,high\na,10,50\nb,50,10")
    assert "Swap them" in wf("table", "paper", *flags, "--metric", "return", expect=2).errors
