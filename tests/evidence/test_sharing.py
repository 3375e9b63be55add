"""What a bundle tells its receiver: what may be private, which gates failed, and what it lacks."""

import base64
import json
import random
import resource
import string
import subprocess
from pathlib import Path

import pytest

from event_store import Redactor
from event_store.strict import private_kind, random_words
from support.commands import WF, new_run, wf
from support.logs import LOG, every_byte, query, tamper
from worldforge_host import EvaluationScenario, EvaluationSuite, evaluate, replay
from worldforge_host.evidence.bundles import pages_of

pytestmark = pytest.mark.slow

PRIVATE = {
    "secret": "hunter2hunter2",
    "token": "abcDEF123456789xyz",
    "checkpoint": "/home/me/private/net.pt",
    "weights": "/fsx/me/private/net.pt",
    "revision": "/home/me/private/tag",
    "hook": "https://hooks.test/T01/XqLmVxRtKpWnYbHcZdFg7sJu",
    "aws": "wJalr7tnFEMq/K7mDeNg2bPx8fiCY3xAm9LeK4Yz",
    "url": "https://files.test/a?Expires=1&Key-Pair-Id=APKA",
    "note": "sent Zq8Lm3Vx7Rt2Kp9Wn4Yb6Hc1",
}


def manifest(folder="bundle"):
    return json.loads(Path(folder, "evidence_manifest.json").read_text())


def public_text():
    pages = ("issue.md", "issue.html", "summary.md", "summary.html", "evidence_manifest.json")
    return "".join(Path("bundle", page).read_text() for page in pages)


@pytest.mark.parametrize("key", PRIVATE)
def test_a_private_metric_is_found_and_kept_out_of_the_gallery(key):
    def fail(context):
        return context.outcome(score=0, passed=False, metrics={key: PRIVATE[key]})

    report = EvaluationSuite("S", [EvaluationScenario("a", "", [], fail)]).run_report("mock")
    telling = PRIVATE[key][-14:]
    assert telling not in report.failure_gallery().to_json() + report.to_markdown()
    wf("runs", "bundle", "latest", "--output", "bundle")
    found = manifest()
    assert (found["safe_to_attach"], telling in public_text()) == (False, False)
    assert any(one["place"].endswith(f"metrics.{key}") for one in found["findings"])
    holding = {
        file["path"]
        for file in found["files"]
        if telling in Path("bundle", file["path"]).read_text()
    }
    assert holding <= {file["path"] for file in found["files"] if file["local_only"]}
    wf("verify", "--bundle", "bundle")


def test_nearly_every_random_key_is_found_and_names_are_not():
    chance, alphabet = random.Random(0), string.ascii_letters + string.digits
    keys = ["".join(chance.choices(alphabet, k=24)) for _ in range(1000)]
    assert sum(any(random_words(key)) for key in keys) >= 975
    for name in ("Qwen2VLForConditionalGeneration", "StackGreenCubeOnYellowCube-v0", "/v1/act"):
        assert (list(random_words(name)), private_kind(name)) == ([], None)


def test_a_folder_under_a_root_of_this_machine_is_found():
    def measure(context):
        return context.outcome(score=1, passed=True, metrics={"cache": "/lib/me/cache"})

    EvaluationSuite("S", [EvaluationScenario("a", "", [], measure)]).run_report("mock")
    wf("runs", "bundle", "latest", "--output", "bundle")
    assert not manifest()["safe_to_attach"]


@pytest.mark.parametrize(
    "edit",
    [
        lambda stated: stated["runs"][0].update(observed_failure="mock"),
        lambda stated: stated.update(first_triage_step="Read nothing."),
        lambda stated: stated["files"][-1].update(size_bytes=7),
        lambda stated: stated["absent_runs"].clear(),
    ],
)
def test_an_edit_of_the_manifest_and_the_pages_is_found(edit):
    def fail(context):
        return context.outcome(score=0, passed=False, metrics={"file": PRIVATE["checkpoint"]})

    evaluate()
    EvaluationSuite("S", [EvaluationScenario("a", "", [], fail)]).run_report("mock")
    wf("runs", "bundle", "latest", "--output", "bundle")
    edit(edited := manifest())
    for name, text in {**pages_of(edited), "evidence_manifest.json": json.dumps(edited)}.items():
        Path("bundle", name).write_text(f"{text}\n")
    wf("verify", "--bundle", "bundle", expect=1)


def test_secrets_with_plain_names_never_reach_an_issue():
    Path("p.py").write_text(
        "import base64\nclass P:\n"
        "    def __init__(self, webhook='', login='', wandb='', api_key='', later=''):\n"
        "        self.key = api_key\n"
        "    def act(self, _):\n"
        "        raise OSError(base64.b64encode(b'me:' + self.key.encode()).decode())"
    )
    given = {
        "webhook": "https://hooks.test/T0001/Zq8Lm3Vx7Rt2Kp9Wn4Yb6Hc1",
        "login": "Tr0ub4dor-x91",
        "wandb": "3f9a1c7e5b2d8f4a6c0e9b7d1a3f5c8e2b4d6f0a",
        "api_key": "Hv72kQpz91LmXw45",
        "later": "correct-horse-battery",
    }
    options = [word for key in given for word in ("--option", f"P.{key}={given[key]}")]
    wf("eval", "--env", "Pendulum-v1", "--episodes", 1, "--policy", "p.py:P", *options, expect=3)
    assert base64.b64encode(b"me:Hv72kQpz91LmXw45")[5:20] not in every_byte()
    printed = wf("runs", "bundle", "latest", "--output", "bundle", env={"MY_TOKEN": given["later"]})
    assert not [value for value in given.values() if value[-13:] in printed.text + public_text()]
    places = " ".join(one["place"] for one in manifest()["findings"])
    assert all(f"options.{key}" in places for key in given.keys() - {"api_key"})
    wf("verify", "--bundle", "bundle")


def test_ordinary_runs_are_safe_to_attach():
    evaluate(env="Pendulum-v1", episodes=2, video="all", options={"control.max_steps": 5})
    evaluate(env="Pendulum-v1", suite="prediction", episodes=2)
    wf("eval", "--suite", "planning")
    wf("benchmark", "--iterations", 2)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key"], check=True)
    wf("evidence", "--output", "bundle", "--key", "key", "--full")
    assert (manifest()["findings"], manifest()["safe_to_attach"]) == ([], True)
    assert [run["operation"] for run in manifest()["runs"] if run["kind"] == "benchmark"] == [
        "predict, embed"
    ]

    Path("signers").write_text(f"ci@example.org {Path('key.pub').read_text()}")
    wf("verify", "--bundle", "bundle", "--signers", "signers")
    wf("runs", "import", "bundle", "--signers", "signers", "--workspace", "audit")
    late = [new_run("eval") for _ in range(2)]
    wf("runs", "import", ".worldforge", "--signers", "signers", "--workspace", "strict", expect=1)
    assert not Path("strict").exists()
    wf("sign", *late, "--key", "key")
    wf("verify", "--signers", "signers")


@pytest.mark.parametrize(
    "message",
    ["missing key 'observation1state2x'", "unknown token: pickup", "no frame on /run/camera/rgb"],
)
def test_a_message_keeps_its_diagnosis(message):
    assert Redactor.for_this_host().text(message) == message


def test_a_failed_comparison_is_in_the_log_and_in_the_candidates_bundle():
    settings = {"env": "CartPole-v1", "episodes": 8, "options": {"control.max_steps": 40}}
    old = evaluate(policy={"p": lambda o: int(o[2] + 0.5 * o[3] > 0)}, name="v1", **settings)
    new = evaluate(policy={"p": lambda _: 0}, name="v2", **settings)
    wf("runs", "compare", "v1", "v2")
    wf("runs", "compare", "v1", "v2", "--check", "--margin", 3, expect=1)
    columns = "baseline_run_id, judged_run_id, passed, status, metric, margin"
    assert query(f"SELECT {columns} FROM gate_verdicts") == [
        (old.run_id, new.run_id, 0, "regressed", "return", 3)
    ]
    assert replay("latest").run_id == new.run_id
    summary = wf("evidence", "--run-id", "v2", "--output", "bundle").text
    assert ("regressed" in summary, old.run_id in wf("verify", "--bundle", "bundle").text) == (
        True,
        True,
    )
    wf("runs", "import", "bundle", "--workspace", "audit")
    assert query("SELECT passed FROM gate_verdicts", log=Path("audit", LOG.name)) == [(0,)]
    issue = wf("runs", "bundle", "v2").text
    assert ("regressed" in issue, "without a failure" in issue) == (True, False)
    assert "v2: return" in issue

    # Deleting the verdict does not hide it, though other runs have come between.
    ((first,),) = query("SELECT run_id FROM gate_verdicts")
    evaluate()
    wf("runs", "delete", first, "--yes")
    assert "deleted, failed, regressed" in wf("runs", "bundle", "v2", "--overwrite").text


def test_a_bundle_names_the_runs_that_build_on_its_own():
    wf("benchmark", "--iterations", 2)
    gates = []
    for limit, code in ((1e-9, 1), (1e9, 0)):
        Path("b.json").write_text(json.dumps([{"max_average_latency_ms": limit}]))
        gates.append(new_run("gate", "latest", "--budget-file", "b.json", expect=code))
        evaluate()
    wf("runs", "bundle", gates[1], "--output", "bundle")
    states = {one["run_id"]: one["state"] for one in manifest()["absent_runs"]}
    assert "failed" in states[gates[0]]


def test_a_backup_tells_its_receiver_of_deleted_and_removed_runs():
    deleted, removed, _, last = (evaluate().run_id for _ in range(4))
    wf("runs", "delete", deleted, "--yes")
    wf("runs", "import", ".worldforge", "--workspace", "audit")
    assert f"deleted {deleted}" in wf("verify", "--workspace", "audit").text
    tamper(f"DELETE FROM events WHERE run_id = '{removed}'")
    assert removed in wf("runs", "import", ".worldforge", "--workspace", "other", expect=1).errors
    assert removed in wf("runs", "bundle", last, expect=1).text


def test_a_bundle_names_other_tries_and_a_run_that_was_removed():
    first, second, third, last = (evaluate(seed=seed, name="rel").run_id for seed in range(4))
    wf("runs", "delete", first, "--yes")
    assert f"newest, {last}" in wf("evidence", "--run-id", "rel", "--output", "bundle").errors
    lines = wf("verify", "--bundle", "bundle").text.splitlines()
    assert sorted(line.split()[1] for line in lines if line.startswith("absent")) == sorted(
        f"{one}:" for one in (first, second, third)
    )
    # Only the run just before it is in the bundle's events.
    assert {line.split()[1] for line in lines if "the sender says" in line} == {
        f"{first}:",
        f"{second}:",
    }

    tamper(f"DELETE FROM events WHERE run_id = '{second}'")
    wf("evidence", "--output", "bundle", "--overwrite", expect=1)
    assert f"BROKEN {second}" in wf("verify", "--bundle", "bundle", expect=1).text


def test_a_full_disk_leaves_the_old_bundle():
    wf("eval")
    wf("evidence", "--output", "bundle")
    before = manifest()
    wf("benchmark", "--iterations", 2000)
    wf("backup", "idle/events.sqlite3")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    wf(
        "evidence",
        "--output",
        "bundle",
        "--overwrite",
        "--workspace",
        "idle",
        preexec_fn=limit,
        expect=3,
    )
    assert manifest() == before
    assert sorted(path.name for path in Path().iterdir()) == [".worldforge", "bundle", "idle"]
    wf("verify", "--bundle", "bundle")


def test_a_workspace_or_its_private_backup_imports_whole():
    runs = {new_run("eval", "--workspace", ".worldforge"), new_run("eval")}
    LOG.chmod(0o600)
    wf("backup", "copy.db")
    assert Path("copy.db").stat().st_mode & 0o777 == 0o600
    for source, target in ((".worldforge", "a"), ("copy.db", "b")):
        assert {
            line.split()[1]
            for line in wf("runs", "import", source, "--workspace", target).text.splitlines()
        } == runs


def test_an_open_pager_does_not_block_a_run_without_wal(monkeypatch):
    monkeypatch.setenv("WORLDFORGE_JOURNAL_MODE", "delete")
    evaluate(env="Pendulum-v1", episodes=3)
    for command in (["events", "latest"], ["query", "SELECT * FROM events", "--format", "json"]):
        with subprocess.Popen([WF, *command], stdout=subprocess.PIPE) as pager:
            pager.stdout.readline()
            assert evaluate().complete
            assert len(pager.stdout.read()) > 100_000
