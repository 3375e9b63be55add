import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from distributed import LocalCluster

from support.commands import WF, start_wf, trial, wait_until, wf
from support.logs import LOG, every_byte, query
from worldforge_dask.executor import dask_executor

pytestmark = pytest.mark.slow

LOTTERY = ("eval", "--suite", trial("lottery"), "--provider", trial("Echo"), "--format", "json")
OUTCOMES = "SELECT scenario, episode FROM scenario_outcomes"
EXECUTORS = [("--workers", 2), ("--executor", "dask", "--workers", 2)]
ONE_ON_DASK = ("--executor", "dask", "--workers", 1)
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def lottery_with(*lines):
    """Return a command whose provider runs `lines` once an episode, and gives their `answer`."""
    Path("p.py").write_text(
        "import multiprocessing, os, time\nfrom worldforge_host import EmbeddingResult\n"
        "class P:\n    name = 'p'\n    def embed(self, *, text):\n"
        + "".join(f"        {line}\n" for line in lines)
        + "        return EmbeddingResult('p', 'm', [answer])\n"
    )
    suite = ("--suite", trial("lottery"), "--option", "lottery.calls=1")
    return ("eval", *suite, "--provider", "p.py:P", "--format", "json")


def digest(done):
    return done.json["provenance"]["result_digest"]


def builders():
    pids = list(map(int, Path("built").read_text().split()))
    Path("built").unlink()
    return pids


def has_outcomes(count):
    with suppress(Exception):
        return LOG.exists() and len(query(OUTCOMES)) >= count


@pytest.mark.parametrize("flags", EXECUTORS)
def test_workers_build_once_and_give_the_same_results(flags):
    settings = ("--episodes", 15, "--option", "Echo.pause=0.02", "--option", "Echo.api_key=tiny")
    alone = wf(*LOTTERY, *settings, "--workspace", "alone")
    builders()
    assert digest(wf(*LOTTERY, *settings, *flags)) == digest(alone)
    assert len(set(pids := builders())) == len(pids) <= 2
    calls = "SELECT scenario, episode, request_digest, response_digest FROM provider_calls"
    assert sorted(query(calls)) == sorted(query(calls, log="alone/events.sqlite3"))
    assert b"tiny" not in every_byte()
    wf("verify")


@pytest.mark.parametrize(
    ("flags", "asked", "threads"),
    [
        ((), None, 0),
        (("--workers", 1), None, 1),
        (("--workers", 2), "3", 3),
        (ONE_ON_DASK, None, 1),
        (ONE_ON_DASK, "3", 3),
    ],
)
def test_every_worker_has_the_same_count_of_threads(flags, asked, threads, monkeypatch):
    for library in ("OMP", "MKL", "OPENBLAS"):
        monkeypatch.delenv(f"{library}_NUM_THREADS", raising=False)
    # MKL and OpenBLAS each obey their own variable first.
    command = lottery_with(
        "limits = [os.getenv(f'{each}_NUM_THREADS') for each in ('MKL', 'OPENBLAS', 'OMP')]",
        "answer = int(next(filter(None, limits), 0)) / 10",
    )
    done = wf(*command, *flags, env=asked and {"OMP_NUM_THREADS": asked})
    assert {each["score"] for each in done.json["results"]} == {threads / 10}


def test_a_provider_on_dask_may_start_a_process():
    command = lottery_with(
        "child = multiprocessing.get_context('spawn').Process(target=int)",
        "child.start(), child.join()",
        "answer = 1 - child.exitcode",
    )
    assert [each["score"] for each in wf(*command, *ONE_ON_DASK).json["results"]] == [1, 1]


def test_the_hosts_own_cluster_asks_for_its_key():
    def listening():
        from distributed import get_worker

        worker = get_worker()
        context = worker.security.get_listen_args("scheduler")["ssl_context"]
        return worker.scheduler.address[:6], worker.address[:6], context.verify_mode.name

    with dask_executor(workers=1, scheduler=None) as executor:
        assert executor.submit(listening).result(60) == ("tls://", "tls://", "CERT_REQUIRED")


def test_a_running_cluster_serves_one_run_after_another():
    with LocalCluster(n_workers=1, threads_per_worker=2, **LOOPBACK) as cluster:
        flags = ("--executor", "dask", "--scheduler", cluster.scheduler_address)
        for loss in (0, 0.1):
            command = (
                *LOTTERY,
                "--episodes",
                6,
                "--option",
                f"Echo.loss={loss}",
                "--option",
                "Echo.pause=0.01",
            )
            assert digest(wf(*command, *flags)) == digest(wf(*command))


@pytest.mark.parametrize("flags", EXECUTORS)
def test_killed_worker_loses_and_duplicates_no_episode(flags):
    command = (*LOTTERY, "--episodes", 20)
    with start_wf(*command, "--option", "Echo.pause=0.04", *flags) as process:
        wait_until(lambda: has_outcomes(6))
        os.kill(builders()[0], signal.SIGKILL)
        _, errors = process.communicate()
    assert process.returncode == 0, errors
    assert len(query(OUTCOMES)) == len(set(query(OUTCOMES))) == 40
    assert digest(wf("replay", "latest", "--format", "json")) == digest(wf(*command))


def test_episode_that_kills_its_worker_fails_alone():
    command = (*LOTTERY, "--episodes", 4, "--option", "lottery.calls=1")
    expected = wf(*command).json["results"]
    highest, second = sorted((each["score"] for each in expected), reverse=True)[:2]
    fatal = ("--option", f"Echo.fatal_above={(highest + second) / 2}")
    local, on_dask = (wf(*command, *fatal, *flags, expect=3) for flags in EXECUTORS)
    pairs = zip(expected, local.json["results"], strict=True)
    (lost,) = (pair for pair in pairs if pair[0] != pair[1])
    assert (lost[0]["score"], lost[1]["error"].partition(":")[0]) == (highest, "WorkerLostError")
    assert digest(on_dask) == digest(local)


@pytest.mark.parametrize(
    ("flags", "cause"), [(("--workers", 1), "BrokenProcessPool"), (ONE_ON_DASK, "KilledWorker")]
)
def test_a_fatal_episode_kills_three_workers_and_each_is_logged(flags, cause):
    # The first episode to be run stays the fatal one.
    command = lottery_with(
        "with open('calls', 'a') as calls: print(text, file=calls)",
        "if text == open('calls').read().split()[0]: os._exit(9)",
        "answer = 1",
    )
    done = wf(*command, *flags, expect=3)
    calls = Path("calls").read_text().split()
    assert calls.count(calls[0]) == 3
    ((fatal,),) = query("SELECT scenario FROM scenario_outcomes WHERE phase = 'error'")
    losses = "SELECT payload FROM events WHERE kind = 'worker.lost' AND scenario = ?"
    assert [cause in payload for (payload,) in query(losses, fatal)] == [True] * 3
    assert done.errors.count(f"warning: episode 0 of {fatal} with p did not come back") == 2


def test_unfetchable_dask_result_is_an_error_and_does_not_hang():
    class Unreadable:
        def __reduce__(self):
            return int, ("garbled",)

    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as cluster,
        dask_executor(workers=None, scheduler=cluster.scheduler_address) as executor,
    ):
        assert "garbled" in str(executor.submit(Unreadable).exception(timeout=30))


@contextmanager
def on_a_cluster(*arguments):
    """Start `wf` on a cluster that has no workers yet."""
    with LocalCluster(n_workers=0, threads_per_worker=1, **LOOPBACK) as cluster:
        flags = ("--executor", "dask", "--scheduler", cluster.scheduler_address)
        with Path("errors").open("w") as errors:
            command = [WF, *map(str, arguments), *flags]
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        try:
            yield cluster, process
        finally:
            process.kill()
            process.wait()


def said():
    return Path("errors").read_text()


def test_run_reports_waiting_for_workers_and_can_be_resumed_when_the_scheduler_stops():
    command = lottery_with("time.sleep(0.3 * os.path.exists('slow'))", "answer = 1")
    Path("slow").touch()
    with on_a_cluster(*command, "--episodes", 100) as (cluster, process):
        wait_until(lambda: "waiting for workers" in said())
        cluster.scale(1)
        wait_until(lambda: has_outcomes(2))
        cluster.scale(0)
        wait_until(lambda: said().count("waiting for workers") == 2)
        cluster.close()
        assert process.wait(60) == 3, said()
    ((run_id,),) = query("SELECT run_id FROM runs")
    assert "error: the scheduler stopped" in said()
    assert said().splitlines()[-1].startswith(f"run {run_id} is incomplete")
    assert f"`wf resume {run_id}`" in said()
    assert "Traceback" not in said()
    Path("slow").unlink()
    wf("resume", run_id, "--suite", trial("lottery"), "--provider", "p.py:P")
    assert len(query(OUTCOMES)) == len(set(query(OUTCOMES))) == 200


def test_a_scheduler_that_stops_before_it_has_workers_starts_no_run():
    with on_a_cluster(*LOTTERY) as (cluster, process):
        wait_until(lambda: "waiting for workers" in said())
        cluster.close()
        assert process.wait(60) == 2, said()
    assert said().splitlines()[-1].startswith("error: the scheduler stopped")
    assert not LOG.exists()


@pytest.mark.parametrize("flags", EXECUTORS)
@pytest.mark.parametrize(("sent", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_workers_end_with_the_coordinator(sent, code, flags):
    with start_wf(*LOTTERY, "--episodes", 500, "--option", "Echo.pause=0.02", *flags) as process:
        wait_until(lambda: has_outcomes(4))
        workers = list(map(psutil.Process, builders()))
        process.send_signal(sent)
        process.communicate()
    assert process.returncode == code

    def is_gone(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(is_gone, workers)))
    assert len(wf("replay", "latest", "--format", "json", expect=3).json["results"]) >= 4


def test_a_worker_with_another_model_stops_the_run():
    Path("p.py").write_text(
        "import os, time\nfrom worldforge.providers import MockProvider\n"
        "class P(MockProvider):\n"
        "    def runtime_manifest(self): return {'weights': os.getpid()}\n"
        "    def reset(self): time.sleep(0.2)\n"
    )
    done = wf("eval", "--provider", "p.py:P", "--episodes", 50, "--workers", 2, expect=2)
    assert "a worker differs from the rest of the run" in done.errors


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (("--workers", 2, "--provider", "nobody"), "unknown provider 'nobody'"),
        (("--workers", 2, "--provider", trial("Echo")), "lacks the capability predict"),
        (("--executor", "ray"), "Installed: local, dask"),
        (("--scheduler", "tcp://127.0.0.1:1"), "goes with --executor dask"),
    ],
)
def test_a_bad_setup_is_found_before_the_run(flags, complaint):
    assert complaint in wf("eval", *flags, expect=2).errors
    assert not LOG.exists()
