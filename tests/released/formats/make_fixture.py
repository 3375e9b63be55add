"""Write the fixture of a new log format.

    PYTHONPATH=tests python tests/released/formats/make_fixture.py

It is a log with every kind of event and run, what this version reads from it, and the sources
that its runs need to be resumed or rescored.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from support import contest
from support.commands import FAKES, REPOSITORY, new_run, start_wf, wait_until, wf
from support.logs import query
from support.old_runs import benchmark_report, evaluation_report, run_directory, saved
from support.trials import Viewer
from worldforge_host import WorldForge

LOTTERY = ("eval", "--suite", "trials.py:lottery", "--provider", "trials.py:Echo")
PICTURES = ("eval", "--suite", "trials.py:pictures", "--provider", "trials.py:Viewer")
BUDGET = ("--budget-file", "examples/benchmark-budget.json")


def evaluations():
    manifest = ("--dataset-manifest", "examples/dataset-manifests/mock-evaluation-fixtures.json")
    suite = ("--suite", "examples/custom_evaluation_suite.py:tabletop")
    yield "evaluation", new_run("eval", *suite, *manifest)
    yield "rescored", new_run("rescore", "latest", "--option", "tabletop.tolerance=0.09")
    yield "drift", new_run("drift", "latest", "--provider", "mujoco")
    yield "pictures", new_run(*PICTURES, "--episodes", 2)
    yield "digests", new_run(*PICTURES, "--episodes", 1, "--record", "digests")
    fatal = ("--option", "Echo.fatal_above=0", "--option", "Echo.api_key=made-up")
    yield "lost-workers", new_run(*LOTTERY, *fatal, "--workers", 2, expect=3)
    outcomes = len(query("SELECT 1 FROM scenario_outcomes"))
    with start_wf(*LOTTERY, "--option", "Echo.pause=0.5") as process:
        wait_until(lambda: len(query("SELECT 1 FROM scenario_outcomes")) > outcomes)
        process.kill()
    yield "killed", query("SELECT run_id FROM runs WHERE ending IS NULL")[0][0]
    yield "resumed", new_run("resume", "latest")


def measured_evaluations():
    labels = ("--name", "contest", "--tag", "step=100")
    both = [*contest.flags(weak=0.1, strong=0.9), *labels]
    yield "race", new_run(*both, "--until-decided", "--require", "success >= 0")
    crashing = ("--option", "weak.crashes_above=0.8", "--episodes", 6)
    yield "measured", new_run(*both, *crashing, "--baseline", "strong", expect=3)
    pendulum = ("eval", "--env", "Pendulum-v1", "--seeds", "0-1")
    yield "control", new_run(*pendulum, "--provider", "random", "--option", "control.max_steps=5")
    fitted = (
        "--policy",
        "mapped.py:Chunked",
        "--option",
        'Chunked.inputs={"proprio": "observation[1:]"}',
    )
    yield "mapped", new_run(*pendulum, *fitted, "--option", "control.max_steps=5")
    batch = ("--provider", "random", "--num-envs", 2, "--option", "control.max_steps=5")
    yield "waves", new_run(*pendulum, *batch)
    for shard in ("0/2", "1/2"):
        wf(*pendulum, "--provider", "random", "--option", "control.max_steps=5", "--shard", shard)
    yield "merged", new_run("runs", "merge", ".worldforge")
    wf(*pendulum, "--provider", "random", "--option", "control.max_steps=5", "--perturb", "delay=1")
    yield "perturbed", query("SELECT run_id FROM runs WHERE tags ->> 'delay' = '1'")[0][0]
    yield "prediction", new_run(*pendulum, "--provider", "copy")


def benchmarks():
    yield "benchmark", new_run("benchmark", "--iterations", 3, "--warmup", 1, *BUDGET)
    strict = saved("strict.json", [{"max_average_latency_ms": 0}])
    yield "gate", new_run("gate", "latest", "--budget-file", strict, expect=1)
    troubled = ("--provider", "timed.py:Retrying", "--provider", "timed.py:Flaky")
    yield "failures", new_run("benchmark", *troubled)
    both = ("--provider", "a=mock", "--provider", "b=mock", "--operation", "embed")
    yield "paired", new_run("benchmark", *both, "--paired", "--pairs", 5, "--iterations", 5)
    yield "skipped", new_run("benchmark", "--preset", "prepared-host")


def imports():
    old = run_directory(benchmark_report(), 1), run_directory(evaluation_report(near=1.0), 2)
    shutil.rmtree(run_directory({}, 3) / "reports")
    wf("demo", "custom-evaluation-suite")
    wf("runs", "import", "old", ".worldforge/demo-showcases/custom-evaluation-suite")
    yield from zip(
        ("imported-benchmark", "imported-evaluation"), (f.name for f in old), strict=True
    )
    yield "demo", query("SELECT run_id FROM runs WHERE kind = 'demo_showcase'")[0][0]


def runs_without_reports():
    subprocess.run(
        ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", "key"], check=True
    )
    wf("rerun", new_run("eval"), "--check")
    wf("runs", "delete", new_run("eval", "--name", "scrap"), "--yes")
    wf("sign", "contest", "--key", "key")
    wf("plugins", "check", "timed.py:Embedding", "--live", "--option", "Embedding.sleep_ms=0")
    with WorldForge() as forge:
        odd = {"frame": np.eye(2), "raw": b"\xff", "gap": float("nan"), "$thing": object()}
        forge.select_actions(Viewer(), info=odd)


def main():
    shutil.copytree(REPOSITORY / "examples", "examples")
    for name in ("trials.py", "timed.py", "mapped.py"):
        shutil.copy(FAKES.with_name(name), name)
    shutil.copy(contest.__file__, "c.py")
    makers = (evaluations, measured_evaluations, benchmarks, imports)
    runs = {name: run for made in makers for name, run in made()}
    runs_without_reports()
    folder = Path(__file__).with_name(str(query("PRAGMA user_version")[0][0]))
    folder.mkdir()
    wf("backup", folder / "events.sqlite3")
    (folder / "sources/examples").mkdir(parents=True)
    for source in ("trials.py", "examples/custom_evaluation_suite.py"):
        shutil.copy(source, folder / "sources" / source)
    for name, run in runs.items():
        for suffix in ("json",) if name in ("drift", "demo") else ("json", "csv"):
            report = wf("replay", run, "--format", suffix, expect=3 if name == "killed" else 0)
            (folder / f"{name}.{suffix}").write_bytes(report.raw)
    views = [name for (name,) in query("SELECT name FROM sqlite_master WHERE type = 'view'")]
    rows = {v: wf("query", f"SELECT * FROM {v}", "--format", "json").json for v in views}
    index = {"runs": runs, "views": rows}
    (folder / "index.json").write_text(json.dumps(index, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
