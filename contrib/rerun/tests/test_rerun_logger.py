import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
import rerun
from rerun.chunk import RrdReader

from worldforge_host import WorldForge, WorldForgeError, run_benchmark
from worldforge_rerun import RerunArtifactLogger, RerunRecordingConfig, RerunSession

ROOT = "/worldforge/benchmarks"


def read_back(path):
    """Return each entity's rows, as pairs of the result's index and the value."""
    rows = defaultdict(list)
    for chunk in RrdReader(path).stream():
        batch = chunk.to_record_batch()
        for row in batch.select(
            [name for name in batch.column_names if name != "log_time"]
        ).to_pylist():
            for value in row.get("Scalars:scalars") or row.get("TextDocument:text") or ():
                rows[str(chunk.entity_path)].append((row.get("worldforge_benchmark_result"), value))
    return dict(rows)


def recorded(report):
    with RerunSession(config=RerunRecordingConfig(save_path="out/report.rrd")) as session:
        RerunArtifactLogger(session=session).log_benchmark_report(report)
    return read_back("out/report.rrd")


def test_every_figure_is_in_the_recording():
    report = run_benchmark("mock")
    rows = recorded(report)
    assert json.loads(rows.pop(f"{ROOT}/report")[0][1]) == report.to_dict()
    for index, result in enumerate(report.results):
        place = f"{ROOT}/mock/{result.operation}/"
        assert json.loads(rows.pop(f"{place}result")[0][1]) == result.to_dict()
        scalars = {path.removeprefix(place): rows[path] for path in rows if path.startswith(place)}
        assert scalars == {name: [(index, getattr(result, name))] for name in scalars}
        assert len(scalars) == 7


def test_a_name_stays_one_part_and_no_latency_is_made_up():
    class Broken:
        name, profile = "a/b c", None

        def embed(self, *, text):
            raise OSError

    forge = WorldForge()
    forge.register(Broken())
    rows = recorded(run_benchmark("a/b c", forge=forge))
    assert rows[rf"{ROOT}/a\/b\ c/embed/error_count"] == [(0, 5.0)]
    assert not [path for path in rows if "latency" in path]


def test_without_a_path_the_callers_recording_is_used():
    with rerun.RecordingStream("mine") as recording:
        recording.save("mine.rrd")
        RerunArtifactLogger().log_benchmark_report(run_benchmark("mock"))
    recording.disconnect()
    assert read_back("mine.rrd")[f"{ROOT}/mock/embed/success_rate"] == [(1, 1.0)]


def test_a_report_that_would_go_nowhere_is_refused():
    with pytest.raises(WorldForgeError, match=r"set save_path, or call rerun\.init"):
        RerunArtifactLogger().log_benchmark_report(run_benchmark("mock"))


def test_a_missing_sdk_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rerun", None)
    with pytest.raises(WorldForgeError, match="pip install rerun-sdk"):
        RerunArtifactLogger().log_benchmark_report(run_benchmark("mock"))


def test_the_readmes_example_writes_a_recording():
    readme = Path(__file__).parents[1].joinpath("README.md").read_text()
    subprocess.run(
        [sys.executable, "-c", re.search(r"(?s)```python\n(.*?)```", readme)[1]], check=True
    )
    assert f"{ROOT}/report" in read_back("benchmark.rrd")
