"""`wf eval --shard` and `wf runs merge`."""

import shutil
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from support.commands import FAKES, wf
from support.logs import query, tamper
from worldforge_host import WorldForgeError, evaluate, replay
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.origins import ScenarioRecord, SuiteRecord

PENDULUM = {"env": "Pendulum-v1", "episodes": 7, "options": {"control.max_steps": 4}, "name": "big"}


def shards(count, only=None, **settings):
    for number in range(count) if only is None else only:
        evaluate(shard=(number, count), workspace=f"shards/{number}", **settings)
    return sorted(Path("shards").iterdir())


@given(*(st.integers(1, most) for most in (5, 20, 4, 9)))
def test_shards_deal_each_episode_once_and_evenly(scenarios, episodes, num_envs, count):
    texts = dict.fromkeys(("id", "name", "suite_version", "claim_boundary", "metric_semantics"), "")
    suite = SuiteRecord(
        **texts, scenarios=[ScenarioRecord(str(n), "", []) for n in range(scenarios)]
    )
    settings = {"suite": suite, "providers": [], "dataset_manifests": [], "episodes": episodes}
    hands = [
        EvaluationHeader(**settings, num_envs=num_envs, shard=[n, count]).trials()
        for n in range(count)
    ]
    assert sorted(trial for hand in hands for trial in hand) == [
        (s, e) for s in range(scenarios) for e in range(episodes)
    ]
    waves = [len({(place, number // num_envs) for place, number in hand}) for hand in hands]
    assert max(waves) - min(waves) <= 1


@pytest.mark.parametrize(
    "settings",
    [
        {**PENDULUM, "provider": {"a": "random", "b": "random"}},
        {**PENDULUM, "num_envs": 2},
        {"suite": "planning"},
    ],
)
def test_the_merged_run_is_the_whole_run(settings):
    whole = evaluate(workspace="whole", **settings)
    merged = wf("runs", "merge", *shards(3, **settings), "--format", "json").json["provenance"]
    for key in ("result_digest", "input_digest", "name", "host"):
        assert merged[key] == getattr(whole.provenance, key)
    heads = [replay("latest", workspace=f"shards/{n}").provenance.log_head for n in range(3)]
    assert [cited["log_head"] for cited in merged["merged_from"]] == heads
    assert all(replay("latest", workspace="shards/2").artifacts().values())


@pytest.mark.slow
def test_a_merged_run_is_judged_bundled_rescored_and_made_only_once():
    folders = shards(2, require="return > 0", **PENDULUM)
    assert not query("SELECT * FROM requirement_verdicts", log=folders[0] / "events.sqlite3")
    for _ in range(2):
        wf("runs", "merge", *folders, expect=1)
    assert query("SELECT episodes FROM requirement_verdicts") == [(7,)]
    assert wf("table", "big", "--format", "json").json["rows"][0]["count"] == 7
    digest = replay("big").provenance.result_digest
    assert (
        wf("rescore", "big", "--format", "json", expect=1).json["provenance"]["result_digest"]
        == digest
    )
    wf("runs", "bundle", "big", "--output", "bundle")
    assert wf("verify", "--bundle", "bundle").text.count("rebuilt from") == 3
    (shard,) = query("SELECT run_id FROM runs WHERE shard = '[0,2]'")[0]
    assert "wf runs merge" in wf("runs", "compare", shard, "big", expect=2).errors
    tamper(f"DELETE FROM events WHERE run_id = '{shard}' AND kind = 'run.finished'")
    wf("replay", "big", expect=1)


@pytest.mark.slow
def test_shards_that_do_not_make_a_whole_are_named_and_nothing_is_merged():
    shutil.copy(FAKES.with_name("environments.py"), "e.py")
    settings = {**PENDULUM, "policy": "e.py:swing"}
    shards(5, [0, 1, 1, 2], **settings)
    tamper("DELETE FROM events WHERE seq > 8", Path("shards/2/events.sqlite3"))
    Path("e.py").write_text(Path("e.py").read_text().replace("-4 *", "-3 *"))
    errors = wf("runs", "merge", *shards(5, [4], **settings), expect=2).errors
    for fault in (
        "shard 1 is there 2 times",
        "shards/2) is unfinished",
        "are missing: 3",
        "shards/4) did other work",
    ):
        assert fault in errors
    assert not Path(".worldforge").exists()


@pytest.mark.slow
def test_the_weights_that_shards_read_must_be_the_same_and_are_the_merged_runs():
    Path("p.py").write_text(
        "from pathlib import Path\n"
        "def act(_):\n    return [float(max(Path().glob('w*.txt')).read_text())]"
    )
    Path("w1.txt").write_text("0")
    wf("runs", "merge", *shards(2, policy="p.py:act", **PENDULUM))
    ((identity,),) = query("SELECT DISTINCT identity FROM run_providers")
    assert "w1.txt" in identity
    Path("w2.txt").write_text("1")
    evaluate(shard="1/2", workspace="later", policy="p.py:act", **PENDULUM)
    errors = wf("runs", "merge", "shards/0", "later", "--workspace", "other", expect=2).errors
    assert ("w1.txt in shard 0" in errors, "w2.txt in shard 1" in errors) == (True, True)


@pytest.mark.slow
def test_shards_of_a_live_object_merge_only_on_the_users_word():
    for number in range(2):
        policy = {"net": lambda _, torque=float(number): [torque]}
        folders = shards(2, [number], policy=policy, **PENDULUM)
    doubt = "cannot show that all shards ran the same model"
    assert doubt in wf("runs", "merge", *folders, expect=2).errors
    assert not Path(".worldforge").exists()
    assert doubt in wf("runs", "merge", *folders, "--assume-same-model").text


@pytest.mark.slow
def test_a_resumed_shard_and_a_sweeps_shards_merge_in_their_own_workspace():
    settings = {**PENDULUM, "perturb": {"delay": [1]}, "provider": "random"}
    runs = [evaluate(shard=f"{n}/2", **settings).run_ids for n in range(2)]
    tamper(f"DELETE FROM events WHERE run_id = '{runs[1][1]}' AND seq > 10")
    wf("resume", runs[1][1])
    wf("runs", "merge", ".worldforge")
    rows = wf("table", "big", "--format", "json").json["rows"]
    assert [row["mean"] for row in rows] == [
        row["mean"] for row in evaluate(workspace="whole", **settings).to_dict()["rows"]
    ]
    assert Counter(run["status"] for run in wf("runs", "list").json) == {
        "completed": 6,
        "incomplete": 1,
    }


@pytest.mark.parametrize(
    ("shard", "message"), [("4/4", "from 0 to N - 1"), ("1", "I/N"), ("0/8", "only 7 episodes")]
)
def test_a_shard_that_cannot_be_is_refused(shard, message):
    with pytest.raises(WorldForgeError, match=message):
        evaluate(shard=shard, **PENDULUM)
