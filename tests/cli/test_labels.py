from pathlib import Path

import pytest

import worldforge_host
from support.commands import cut_short, new_run, wf
from support.logs import query, tamper

pytestmark = pytest.mark.slow

JSON = ("--format", "json")


def test_a_name_resolves_to_its_newest_run_wherever_an_id_works():
    new_run("eval", "--name", "ppo", "--tag", "step=1")
    newest = new_run("eval", "--name", "ppo", "--tag", "step=2", "--tag", "lr=3e-4")
    timed = new_run("benchmark", "--name", "speed")
    Path("ppo").mkdir()  # As the folder of its checkpoints would be.
    provenance = wf("replay", "ppo", *JSON).json["provenance"]
    assert (provenance["run_id"], provenance["tags"]) == (newest, {"step": "2", "lr": "3e-4"})
    assert worldforge_host.replay("speed").run_id == timed
    for command in (
        "verify ppo",
        "events ppo",
        "runs compare ppo ppo",
        "drift ppo --provider mock",
    ):
        wf(*command.split())
    wf("rescore", "ppo")
    assert query("SELECT name, tags ->> 'step' FROM runs WHERE name = 'ppo' ORDER BY 2") == [
        ("ppo", "1"),
        ("ppo", "2"),
    ]

    listed = wf("runs", "list", "--name", "ppo", "--tag", "step=2").json
    assert [run["run_id"] for run in listed] == [newest]
    assert "2 of 2 passed" in wf("runs", "list", "--name", "ppo", "--format", "markdown").text


def test_a_resumed_run_keeps_its_labels():
    cut_short("eval", "--name", "ppo", "--tag", "step=1")
    resumed = new_run("resume", "ppo")
    manifest = wf("runs", "show", "ppo").json
    assert (manifest["run_id"], manifest["tags"]) == (resumed, {"step": "1"})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--name", "latest"], "would be taken for"),
        (["--name", "20261226T10"], "would be taken for"),
        (["--name", "a/b"], "would be taken for"),
        (["--tag", "step"], "KEY=VALUE"),
        (["--tag", "a=1", "--tag", "a=2"], "more than once"),
        (["--tag", "password=hunter22"], "no secret"),
    ],
)
def test_a_label_that_would_mislead_is_refused(flags, message):
    assert message in wf("eval", *flags, expect=2).errors


def test_a_damaged_name_does_not_resolve_to_another_run():
    first, newest = (new_run("eval", "--name", "ppo", "--seed", seed) for seed in (1, 2))
    flip = "UPDATE events SET payload = replace(payload, '{}', '{}') WHERE run_id = '{}'"
    tamper(flip.format('"name":"ppo"', '"name":"ppn"', newest))
    assert newest in wf("replay", "ppo", expect=1).errors
    tamper(flip.format('"name":"ppn"', '"name":"ppo"', newest))
    tamper(flip.format('"name":"ppo"', '"name":"ppn"', first))
    assert worldforge_host.replay("ppo").run_id == newest
    assert first in wf("table", "ppo", expect=1).errors


def test_importing_an_older_run_does_not_take_its_name_from_the_newest():
    new_run("eval", "--name", "ppo", "--workspace", "earlier")
    wf("runs", "bundle", "ppo", "--workspace", "earlier", "--output", "bundle")
    newest = new_run("eval", "--name", "ppo")
    wf("runs", "import", "bundle")
    assert worldforge_host.replay("ppo").run_id == newest
