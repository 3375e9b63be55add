import random
import re
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest

from support.commands import REPOSITORY, cut_short, new_run, start_wf, timed, trial, wait_until, wf
from support.logs import LOG, every_byte, query, tamper
from support.old_runs import saved

pytestmark = pytest.mark.slow

LOTTERY = ("eval", "--suite", trial("lottery"), "--provider", trial("Echo"), "--episodes", 12)
JSON = ("--format", "json")
PLUGIN = """
    from worldforge.providers import MockProvider

    def make(api_key: str = "", size: int = 1, labels: list[str] | None = None):
        return MockProvider()
"""


def count(view):
    with suppress(Exception):
        return query(f"SELECT count(*) FROM {view}")[0][0] if LOG.exists() else 0
    return 0


def stop_after(view, rows, *command, sent=signal.SIGKILL, delay=0.0):
    with start_wf(*command) as process:
        wait_until(lambda: count(view) >= rows)
        time.sleep(delay)
        process.send_signal(sent)
        process.communicate()
    assert process.returncode in (-9, 130)


@pytest.mark.parametrize("seed", range(3))
def test_evaluation_killed_twice_matches_an_uninterrupted_run(seed):
    chance, command = random.Random(seed), (*LOTTERY, "--option", "Echo.pause=0.04")
    first = chance.randint(1, 6)
    stop_after("scenario_outcomes", first, *command, delay=chance.uniform(0, 0.08))
    resume = ("resume", "latest")
    sent = (signal.SIGKILL, signal.SIGINT)[seed % 2]
    stop_after(
        "scenario_outcomes", count("scenario_outcomes") + chance.randint(1, 6), *resume, sent=sent
    )
    done = wf(*resume, *JSON, "--workers", 1 + seed % 2)
    unbroken = wf(*LOTTERY, *JSON, "--workspace", "unbroken").json
    assert (done.json["complete"], done.json["results"]) == (True, unbroken["results"])
    assert done.json["provenance"]["result_digest"] == unbroken["provenance"]["result_digest"]
    assert (count("scenario_outcomes"), count("runs")) == (24, 3)
    assert done.json["provenance"]["event_count"] == count("events")
    assert wf("runs", "list").json[0]["result_summary"]["result_count"] == 24
    assert not list(LOG.parent.glob(".*.lock"))
    wf("runs", "bundle", "latest", "--output", "bundle")
    assert len(wf("verify", "--bundle", "bundle").text.splitlines()) == 3
    rescored = wf("rescore", "latest", *JSON).json
    assert rescored["results"] == unbroken["results"]


def test_a_benchmark_killed_twice_makes_each_call_once_and_counts_no_downtime():
    budget = saved("budget.json", [{"min_success_rate": 1}])
    sleeper = ("--provider", timed("Embedding"))
    flags = (
        "--option",
        "Embedding.sleep_ms=60",
        "--iterations",
        30,
        "--warmup",
        1,
        "--budget-file",
        budget,
    )
    stop_after("provider_calls", 5, "benchmark", *sleeper, *flags)
    stop_after(
        "provider_calls",
        count("provider_calls") + 5,
        "resume",
        "latest",
        *sleeper,
        sent=signal.SIGINT,
    )
    budget.unlink()
    done = wf("resume", "latest", *sleeper, *JSON).json
    (result,) = done["benchmark"]["results"]
    assert (result["iterations"], result["success_count"], done["gate"]["passed"]) == (30, 30, True)
    calls = "SELECT is_warmup, count(*) FROM provider_calls WHERE phase = 'success' GROUP BY 1"
    assert query(calls) == [(0, 30), (1, 3)]
    spans = "SELECT julianday(max(created_at)) - julianday(min(created_at)) FROM events GROUP BY"
    running_ms = sum(days * 864e5 for (days,) in query(f"{spans} run_id"))
    assert 30 * 60 <= result["total_time_ms"] < running_ms
    assert query("SELECT judged_run_id FROM budget_verdicts") == [
        (done["benchmark"]["provenance"]["run_id"],)
    ]


def test_a_preset_and_a_paired_run_are_resumed():
    cut_short("benchmark", "--preset", "mock-smoke")
    done = wf("resume", "latest", *JSON).json
    assert [each["iterations"] for each in done["benchmark"]["results"]] == [5, 5]
    assert (done["preset"], done["gate"]["passed"]) == ("mock-smoke", True)
    cut_short("benchmark", "--provider", "a=mock", "--provider", "b=mock", "--paired", last_seq=40)
    done = wf("resume", "latest", *JSON).json
    assert [each["iterations"] for each in done["results"]] == [150] * 4
    assert [each["pairs"] for each in done["paired"]] == [30, 30]


def test_a_live_complete_or_resumed_run_is_refused():
    with start_wf(*LOTTERY, "--option", "Echo.pause=60") as process:
        wait_until(lambda: count("events") > 1)
        errors = wf("resume", "latest", expect=2).errors
        process.kill()
    assert "still running" in errors
    first = cut_short("eval")
    second = new_run("resume", first)
    assert f"resumed already, as run {second}" in wf("resume", first, expect=2).errors
    assert "is complete" in wf("resume", second, expect=2).errors
    tamper(f"DELETE FROM events WHERE run_id = '{first}' AND seq = 4")
    assert "does not end as it did" in wf("replay", second, expect=1).errors


def test_options_are_kept_secrets_are_asked_for_and_a_new_version_is_refused(site):
    info = site.install("mine", PLUGIN, providers={"mine": "make"})
    options = ("size=2", 'labels=["a"]', "api_key=sesame")
    cut_short("eval", "--provider", "mine", *(f"--option=mine.{each}" for each in options))
    assert "--option mine.api_key=VALUE" in wf("resume", "latest", expect=2).errors
    resume = ("resume", "latest", "--option", "mine.api_key=sesame")
    assert "its options went from" in wf(*resume, "--option", "mine.size=3", expect=2).errors
    metadata = (info / "METADATA").read_text()
    (info / "METADATA").write_text(metadata.replace("1.2.3", "1.2.4"))
    assert "version went from '1.2.3' to '1.2.4'" in wf(*resume, expect=2).errors
    (info / "METADATA").write_text(metadata)
    assert "Resumes run" in wf(*resume).text
    assert b"sesame" not in every_byte()


def test_a_changed_suite_or_input_is_refused():
    suite = Path("suite.py")
    suite.write_text("from worldforge_builtin.physics import physics_suite as s\n")
    cut_short("eval", "--suite", "suite.py:s")
    suite.write_text(f"{suite.read_text()}# changed\n")
    assert "the suite has changed" in wf("resume", "latest", expect=2).errors
    cut_short("benchmark", "--input-file", saved("in.json", {"embedding_text": "a"}))
    saved("in.json", {"embedding_text": "b"})
    assert "in.json has changed" in wf("resume", "latest", expect=2).errors
    assert count("runs") == 2


def test_an_edit_to_an_editable_plugin_is_refused(site):
    info = site.install("mine", PLUGIN, providers={"mine": "make"})
    saved(info / "direct_url.json", {"url": info.parent.as_uri(), "dir_info": {"editable": True}})
    cut_short("eval", "--provider", "mine")
    (module,) = site.folder.glob("plugin_*.py")
    source = module.read_text()
    module.write_text(f"{source}# changed\n")
    assert "its source digest went from" in wf("resume", "latest", expect=2).errors
    module.write_text(source)
    wf("resume", "latest")


def test_an_evaluation_may_move_to_another_device_and_a_benchmark_may_not():
    Path("p.py").write_text(
        "import os\nfrom worldforge.providers import MockProvider\n"
        "class P(MockProvider):\n"
        "    def runtime_manifest(self): return {'device': os.environ.get('WHERE', 'cpu')}\n"
    )
    cut_short("eval", "--provider", "p.py:P")
    wf("resume", "latest", env={"WHERE": "cuda"})
    first = cut_short("benchmark", "--provider", "p.py:P")
    errors = wf("resume", "latest", env={"WHERE": "cuda"}, expect=2).errors
    assert "its device went from 'cpu' to 'cuda'" in errors
    second = new_run("resume", "latest")
    assert query("SELECT run_id FROM runs WHERE resumed_from = ?", first) == [(second,)]
    questions = re.findall(r"(?s)```sql\n(.*?)```", (REPOSITORY / "docs/auditing.md").read_text())
    assert query(questions[1]) == []
    reported = wf("replay", second, *JSON).json["results"]
    assert {row[2]: row[4] for row in query(questions[7]) if row[0] == second} == pytest.approx(
        {each["operation"]: each["average_latency_ms"] for each in reported}
    )
