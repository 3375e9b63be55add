import csv
import hashlib
import io
import json
import re
import shlex
import sqlite3
import struct
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from support.commands import REPOSITORY, fake, new_run, obey_permissions, timed, wf
from support.logs import LOG, query, tamper
from support.old_runs import benchmark_report, saved
from support.timed import Shaped
from worldforge_host import EvaluationScenario, EvaluationSuite, Metric, evaluate
from worldforge_host.log.views import VIEWS

PAGE = (REPOSITORY / "docs/auditing.md").read_text("utf-8")
FORMAT = (REPOSITORY / "docs/reference/log-format.md").read_text("utf-8")


@pytest.fixture
def history():
    wf("eval", "--suite", "planning")
    wf("eval", "--suite", "planning", "--provider", f"mock={fake('FailsToSpawn')}", expect=3)
    flags = ("--provider", timed("Flaky"), "--provider", timed("Retrying"), "--warmup", 1)
    wf("benchmark", *flags, "--iterations", 12)
    wf("gate", "latest", "--budget-file", saved("b.json", [{"max_error_count": 0}]), expect=1)
    wf("runs", "import", saved("old.json", benchmark_report()))
    cut = new_run("eval")
    tamper(f"DELETE FROM events WHERE run_id = '{cut}' AND kind = 'run.finished'")


@pytest.mark.slow
def test_each_audit_question_gets_its_answer(history):
    queries = re.findall(r"(?s)```sql\n(.*?)```", PAGE)
    answers = [wf("query", sql, "--format", "json").json for sql in queries]
    # The number of rows, and something that the first must say.
    expected = [
        (6, {"kind": "evaluation", "suite_id": "planning"}),
        (3, {"per_call_evidence": 0}),
        (5, {"provider": "mock", "distribution": "worldforge-host"}),
        (1, {"scenario": "object-spawn", "phase": "error"}),
        (0, {}),
        (1, {"provider": "flaky", "metric": "error_count", "observed": 10}),
        (6, {"provider": "flaky", "calls": 2}),
        (2, {"provider": "flaky", "successes": 2}),
        (1, {"provider": "retrying", "retries": 25 + 2}),
        (0, {}),
    ]
    assert [len(each) for each in answers] == [count for count, _ in expected]
    for rows, (_, says) in zip(answers, expected, strict=True):
        assert not says or rows[0].items() >= says.items()


def answer_to(question):
    return wf(
        "query", re.findall(r"(?s)```sql\n(.*?)```", PAGE)[question - 1], "--format", "json"
    ).json


def test_a_failure_is_explained_by_its_metrics_and_an_error_by_its_message():
    def judge(context):
        assert context.episode == 0, "no second try"
        return context.outcome(score=0, passed=False, metrics={"miss": 0.5})

    scenario = EvaluationScenario("aim", "Hit it.", ["predict"], judge)
    EvaluationSuite("Aiming", [scenario]).run_report("mock", episodes=2)
    failure, error = answer_to(4)
    assert json.loads(failure["why"]) == {"miss": 0.5}
    assert "no second try" in error["why"]


def test_luck_query_finds_only_results_that_differ_from_the_same_start():
    luck = 0

    def measure(context):
        return context.outcome(metrics={"return": context.seed + luck})

    scenario = EvaluationScenario("aim", "Hit it.", ["predict"], measure)
    suite = EvaluationSuite("Aiming", [scenario], metrics=[Metric("return")])
    for seeds in ([1, 2], [1, 2], [3, 4]):
        suite.run_report("mock", seeds=seeds)
    assert answer_to(5) == []
    luck = 0.5
    suite.run_report("mock", seeds=[4])
    (row,) = answer_to(5)
    assert (row["seed"], len(row["run_ids"].split())) == (4, 2)


@pytest.mark.slow
def test_two_live_objects_under_one_name_are_not_taken_for_one_model():
    for policy in (lambda _: [0.0], lambda _: [1.0]):
        evaluate(env="Pendulum-v1", policy={"net": policy}, options={"control.max_steps": 2})
    assert answer_to(5) == answer_to(10) == []


@pytest.mark.slow
def test_the_views_have_the_documented_columns(history):
    documented = dict(re.findall(r"^\| `(\w+)` \| [^|]+ \| (`.*) \|$", PAGE, re.MULTILINE))
    assert documented.keys() == VIEWS.keys()
    for view, columns in documented.items():
        actual = [name for (name,) in query("SELECT name FROM pragma_table_info(?)", view)]
        assert re.findall(r"`(\w+)`", columns) == actual


@pytest.mark.slow
def test_the_chain_can_be_recomputed_from_its_description(history):
    order = re.search(r"(?s)\(null for the first\),(.*?)\.", FORMAT)[1].replace("`", "")

    def encoded(value):
        if value is None:
            return b"N"
        if isinstance(value, str):
            return b"T" + struct.pack(">q", len(value.encode())) + value.encode()
        return (
            b"I" + struct.pack(">q", value)
            if isinstance(value, int)
            else b"R" + struct.pack(">d", value)
        )

    heads = {}
    with closing(sqlite3.connect(LOG)) as log:
        for *values, stored in log.execute(
            f"SELECT {order}, hash FROM events ORDER BY run_id, seq"
        ):
            joined = b"".join(map(encoded, [heads.get(values[0]), *values]))
            heads[values[0]] = hashlib.sha256(joined).hexdigest()
            assert heads[values[0]] == stored
    assert heads == dict(query("SELECT run_id, log_head FROM runs"))


@pytest.mark.slow
def test_the_log_opens_in_datasette():
    run_id = new_run("eval")
    name, *arguments = shlex.split(re.search(r"^datasette .*", PAGE, re.MULTILINE)[0])
    command = [Path(sys.executable).with_name(name), *arguments]
    done = subprocess.run(
        [*command, "--get", "/events/runs.json?_shape=array"], capture_output=True
    )
    assert [each["run_id"] for each in json.loads(done.stdout)] == [run_id]


def test_values_stay_exact_and_text_in_every_format():
    wf("eval")
    sql = "SELECT 0.1 + 0.2 AS a, '=1\n\x1b' AS a, x'00ff' AS b, NULL AS c, 1e999 AS d"
    assert wf("query", sql, "--format", "json").json == [
        {"a": 0.1 + 0.2, "a:2": "=1\n\x1b", "b": "00ff", "c": None, "d": {"$float": "inf"}}
    ]
    _, row = csv.reader(io.StringIO(wf("query", sql, "--format", "csv").text))
    assert row == [repr(0.1 + 0.2), "'=1\n\\x1b", "00ff", "", "inf"]
    assert wf("query", sql).text.splitlines()[2].split() == [
        repr(0.1 + 0.2),
        r"=1\n\x1b",
        "00ff",
        "NULL",
        "inf",
    ]
    assert wf("query", "SELECT 1 WHERE 0", "--format", "json").json == []


@pytest.mark.slow
def test_a_query_changes_nothing():
    wf("eval")
    before = LOG.read_bytes()
    for sql in (
        "DROP TRIGGER events_no_delete",
        "INSERT INTO blobs VALUES ('a', 0, 'none', '') RETURNING 1",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'other.db'",
        "PRAGMA user_version = 9",
        "SELECT 1; SELECT 2",
        "SELEKT",
        "",
    ):
        assert "error: the" in wf("query", sql, expect=2).errors
    assert (LOG.read_bytes(), Path("other.db").exists()) == (before, False)


def test_a_broken_log_can_be_queried_but_does_not_pass():
    wf("eval")
    tamper("UPDATE events SET phase = 'failed' WHERE kind = 'scenario.outcome'")
    sql = "SELECT sum(passed) AS n FROM scenario_outcomes"
    done = wf("query", sql, "--format", "json", expect=1)
    assert (done.json, "is broken" in done.errors) == ([{"n": 0}], True)
    wf("query", sql, "--no-verify")
    assert wf("events", "latest", expect=1).raw == b""


def test_events_are_filtered_and_a_call_shows_its_arrays(forge):
    forge.register(Shaped())
    forge.embed("mock", text="a")
    forge.score_actions("shaped", info={"a": b"\xff"}, action_candidates=np.ones((1, 3), "f4"))
    forge.close()
    ((run_id,),) = query("SELECT run_id FROM runs")
    lines = wf("events", run_id, "--kind", "provider.call", "--kind", "run.finished").text
    assert [json.loads(line)["seq"] for line in lines.splitlines()] == [2, 3, 4]
    blobs = wf("events", run_id, "--provider", "shaped", "--seq", 3, "--blobs").json["blobs"]
    assert blobs["request"] == {
        "info": {"a": {"$base64": "/w=="}},
        "action_candidates": {"$array": {"dtype": "<f4", "shape": [1, 3], "values": [[1, 1, 1]]}},
    }
    assert blobs["response"]["scores"] == [0.0]


@pytest.mark.slow
def test_every_reading_command_works_on_a_read_only_copy_and_loads_no_plugin(site):
    site.install("trap", "import os; os._exit(9)", providers={"trap": "a"}, suites={"trap": "a"})
    runs = [new_run("benchmark") for _ in range(2)]
    saved("report.json", wf("replay", "latest", "--format", "json").json)
    wf("backup", "copy/events.sqlite3")
    LOG.unlink()
    for path in (Path("copy/events.sqlite3"), Path("copy")):
        path.chmod(0o555)
    for command in (
        ("query", "SELECT * FROM runs"),
        ("events", "latest", "--blobs"),
        ("runs", "compare", *runs, "--mode", "regression"),
        ("runs", "bundle", "latest", "--output", "a"),
        ("evidence", "--output", "b"),
        ("calibrate", *runs, "--output", "c"),
        ("verify", "--report", "report.json"),
    ):
        assert wf(*command, "--workspace", "copy", preexec_fn=obey_permissions).raw
    assert [each.name for each in Path("copy").iterdir()] == [LOG.name]
