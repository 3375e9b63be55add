"""Workers hold only a little of an episode in memory, and the log gets all of it."""

import os
from pathlib import Path

import pytest
from distributed import LocalCluster

from event_store import LogError, Redactor
from support.commands import trial, wf
from support.logs import query
from worldforge_dask.executor import dask_executor
from worldforge_host.running.shipping import Destination, Shipment

SUITE = """
import numpy
from worldforge_host import EvaluationScenario, EvaluationSuite

def peak_megabytes():
    lines = open("/proc/self/status").read().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1000

def watch(context):
    chance, before = numpy.random.default_rng(context.seed), peak_megabytes()
    for _ in range(500):
        frame = chance.integers(256, size=(224, 448, 3), dtype="uint8")
        context.forge.select_actions(context.provider, info={"frame": frame})
    return context.outcome(score=1, passed=True, metrics={"grew": peak_megabytes() - before})

suite = EvaluationSuite("Long", [EvaluationScenario("watch", "", ["policy"], watch)])
"""


@pytest.mark.slow
def test_an_episode_of_150_megabytes_passes_through_a_worker():
    Path("s.py").write_text(SUITE)
    command = ("eval", "--suite", "s.py:suite", "--provider", trial("Viewer"), "--format", "json")
    (result,) = wf(*command, "--workers", 1).json["results"]
    assert result["metrics"]["grew"] < 50
    assert not list(Path(".worldforge").glob(".*"))
    wf("verify")
    assert query("SELECT count(DISTINCT request_digest) FROM provider_calls") == [(500,)]


def pack(destination):
    shipment = Shipment(destination)
    with shipment.packing(Redactor.for_this_host(()), keeps_arrays=True) as events:
        for number in range(30):
            events.append("note", episode=number, blobs={"frame": events.put(os.urandom(300_000))})
            events.flush()
    return shipment


class Received(list):
    absorb = list.append


def test_events_are_fetched_from_a_dask_worker_that_shares_no_folder():
    with (
        LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        dask_executor(workers=None, scheduler=cluster.scheduler_address) as executor,
    ):
        folder = Path("spill").absolute()  # It comes to be only once the worker has looked.
        future = executor.submit(pack, Destination("run", str(folder), can_fetch=True))
        shipment = future.result()
        folder.mkdir()
        shipment.fetch(lambda *call: executor.run_beside(future, *call))
    shipment.unpack_into(batches := Received())
    assert [event[0].values[5] for batch in batches for event in batch.events] == [*range(30)]
    assert max(len(batch.events) for batch in batches) <= 4
    assert not list(folder.iterdir())


def test_unwritable_spill_file_is_a_log_error(tmp_path):
    (folder := tmp_path / "file").touch()
    with pytest.raises(LogError, match="cannot put an episode's events on disk"):
        pack(Destination("run", str(folder), can_fetch=False))
