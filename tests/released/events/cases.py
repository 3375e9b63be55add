"""A use of each command that writes events.

    PYTHONPATH=tests python -m released.events.cases [CASE ...]

That writes `released/CASE.txt`. Do it for a new case, or for a release when the tests pass.
"""

import shutil
import sys
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from released.events.shapes import LABELS, shape_of, to_lines
from released.fixtures import RUNS, copy_format_1, rewind_to
from support.commands import FAKES, REPOSITORY, wf
from support.fakes import suite_of
from support.logs import LOG, query, tamper
from support.old_runs import benchmark_report, evaluation_report, run_directory, saved
from support.timed import Broken, Retrying
from support.trials import Viewer
from worldforge_host import Action, ProviderError, ProviderEvent, WorldForge, run_benchmark

SHAPES = Path(__file__).with_name("released")
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def shapes_written_by(name):
    """Run a case in the working directory, and return the shapes of the events that it adds."""
    shutil.copytree(REPOSITORY / "examples", "examples")
    copy_format_1()
    for file in (FAKES, FAKES.with_name("timed.py"), Path(__file__).with_name("plugins.py")):
        shutil.copy(file, ".")
    earlier = set(query("SELECT hash FROM events"))
    log = CASES[name]() or LOG
    columns = ("hash", "kind", *LABELS, "duration_ms", "payload")
    rows = query(f"SELECT {', '.join(columns)} FROM events ORDER BY rowid", log=log)
    return [
        shape_of(dict(zip(columns, row, strict=True))) for row in rows if row[:1] not in earlier
    ]


@case
def evaluation():
    manifest = "examples/dataset-manifests/mock-evaluation-fixtures.json"
    providers = ("--provider", "mock", "--provider", "fakes.py:FailsToSpawn")
    wf("eval", "--suite", "planning", *providers, "--dataset-manifest", manifest, expect=3)


@case
def evaluation_with_workers():
    suite = ("--suite", "trials.py:pictures", "--episodes", 1, "--record", "digests")
    wf("eval", *suite, "--provider", "trials.py:Viewer", "--workers", 2, "--timeout", 60)


@case
def evaluation_with_a_lost_worker():
    provider = ("--provider", "plugins.py:DiesOnce", "--option", "DiesOnce.api_key=made-up")
    wf("eval", "--suite", "plugins.py:one_call", *provider, "--workers", 1)


@case
def resumed_evaluation():
    rewind_to("killed", seq=6)
    wf("resume", RUNS["killed"])


@case
def resumed_benchmark():
    run_id = run_benchmark("mock", operations=["embed"]).run_id
    tamper(f"DELETE FROM events WHERE run_id = '{run_id}' AND seq > 4")
    wf("resume", "latest")


@case
def rescore():
    wf("rescore", RUNS["resumed"], "--option", "lottery.calls=3", expect=3)


@case
def drift():
    wf("drift", RUNS["evaluation"], "--provider", "fakes.py:Overshooting", "--ignore", "*metadata")


@case
def drift_of_failures():
    wf("drift", RUNS["failures"], "--provider", "timed.py:Flaky", "--from", "flaky")


@case
def drift_without_requests():
    wf("drift", RUNS["digests"], "--provider", "trials.py:Viewer", expect=3)


@case
def benchmark_with_budgets():
    providers = ("--provider", "mock", "--provider", "timed.py:Retrying")
    budget = saved("budget.json", [{"max_retry_count": 0, "max_p95_latency_ms": 60_000}])
    files = ("--budget-file", budget, "--input-file", "examples/benchmark-inputs.json")
    wf("benchmark", *providers, *files, "--iterations", 2, "--warmup", 1, expect=1)


@case
def paired_benchmark():
    both = ("--provider", "a=mock", "--provider", "b=mock", "--operation", "embed")
    wf("benchmark", *both, "--paired", "--pairs", 2, "--iterations", 2)


@case
def skipped_benchmark():
    wf("benchmark", "--preset", "prepared-host")


@case
def gate():
    budget = saved("budget.json", [{"max_average_latency_ms": 0, "max_error_count": 0}])
    wf("gate", RUNS["benchmark"], "--budget-file", budget, expect=1)


@case
def plugins_check():
    wf("plugins", "check", "timed.py:Embedding", "--live")


@case
def demo():
    wf("demo", "custom-evaluation-suite")
    return LOG.parent / "demo-showcases/custom-evaluation-suite" / LOG.name


@case
def runs_import():
    run_directory(benchmark_report(), 11)
    run_directory(evaluation_report(near=1.0), 12)
    shutil.rmtree(run_directory({}, 13) / "reports")
    wf("runs", "import", "old")


@case
def interrupted_evaluation_from_python():
    def interrupt(context):
        raise KeyboardInterrupt

    suite = suite_of(raises=lambda context: 1 / 0, invalid=lambda context: None, last=interrupt)
    with WorldForge() as forge, suppress(KeyboardInterrupt):
        suite.run_report("mock", forge=forge, world=forge.create_world("table", "mock"))


@case
def calls_from_python():
    with WorldForge() as forge:
        forge.create_world("table", "mock").predict(Action.spawn_object("cube"))
        forge.select_actions(Viewer(), info={"frame": np.eye(2), "password": "made-up"})
        forge.embed(Retrying(), text="a")
        with suppress(ProviderError):
            forge.embed(Broken(), text="a")
        with suppress(KeyError):
            forge.embed(Unwrapped(), text="a")


class Unwrapped(Retrying):
    def embed(self, *, text):
        details = {"status_code": 503, "message": "busy", "metadata": {"queue": 2}}
        self._emit_event(
            ProviderEvent(self.name, "embed", "retry", attempt=2, max_attempts=3, **details)
        )
        raise KeyError(text)


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        with TemporaryDirectory() as scratch, chdir(scratch):
            lines = to_lines(shapes_written_by(name))
            (SHAPES / f"{name}.txt").write_text("\n".join(lines) + "\n", "utf-8")
