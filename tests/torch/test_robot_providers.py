"""The providers together. WF_WITHOUT_TORCH names a `wf` in an environment that has no torch."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import manual
from support.commands import wf
from support.gr00t_server import Server
from support.tiny_lerobot import IMAGE, STATE, saved_policy
from support.tiny_lewm import saved_model


def test_the_prepared_host_runs_all_three_and_replays_without_torch():
    saved_policy("act")
    with Server(2) as server:
        env = {"LEWORLDMODEL_POLICY": saved_model(), "LEROBOT_POLICY_PATH": "act"}
        env |= {"GROOT_POLICY_HOST": "127.0.0.1", "GROOT_POLICY_PORT": str(server.port)}
        done = wf("benchmark", "--preset", "prepared-host", "--format", "json", env=env)
    assert [
        (each["provider"], each["operation"], each["success_count"])
        for each in done.json["results"]
    ] == [
        ("leworldmodel", "score", 3),
        ("leworldmodel", "policy", 3),
        ("lerobot", "policy", 3),
        ("gr00t", "policy", 3),
    ]
    light = Path(os.environ["WF_WITHOUT_TORCH"])
    assert subprocess.run(
        [light.with_name("python"), "-c", "import torch"], capture_output=True
    ).returncode
    assert subprocess.check_output([light, "replay", "latest", "--format", "json"]) == done.raw


def test_listing_imports_no_runtime_and_says_what_to_set():
    script = """if True:
        import sys, worldforge
        found = worldforge.WorldForge().entry_point_discovery()
        print([each.name for each in found.entries], [each.reason for each in found.skipped])
        assert not {"torch", "onnxruntime", "zmq"} & sys.modules.keys()"""
    env = os.environ | {"LEWM_POLICY": "any", "LEROBOT_POLICY": "any"}
    listed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert all(
        each in listed for each in ("'leworldmodel'", "'lerobot'", "'onnx'", "GROOT_POLICY_HOST")
    )


def test_the_models_run_on_pusht_with_no_glue():
    saved_policy("state")
    saved_policy("camera", inputs=(STATE, IMAGE))
    lewm = ("--provider", "leworldmodel", "--option", f"leworldmodel.checkpoint={saved_model()}")
    control = (
        "--suite",
        "pusht-control",
        "--option",
        "pusht-control.max_steps=30",
        "--provider",
        "lerobot",
    )
    pixels = ("--option", "pusht-control.observation=pixels")
    for flags, metric, count in (
        (("--suite", "pusht-ranking", *lewm), "rank_correlation", 2),
        ((*control, "--option", "lerobot.checkpoint=state", "--workers", 2), "best_coverage", 2),
        ((*control, "--option", "lerobot.checkpoint=camera", *lewm, *pixels), "best_coverage", 4),
    ):
        results = wf("eval", *flags, "--episodes", 2, "--format", "json").json["results"]
        assert [type(each["metrics"][metric]) for each in results] == [float] * count
        if metric == "rank_correlation":  # Constant scores would give 0.
            assert any(each["metrics"][metric] for each in results)


@pytest.mark.parametrize("script", manual.scripts(marked="needs torch"))
def test_the_commands_of_a_page_work(script):
    Path("checkpoints").mkdir()
    saved_policy("checkpoints/act")
    Path(saved_model()).rename("checkpoints/lewm")
    with Server(2) as server:
        manual.run_script(script, GROOT_POLICY_PORT=str(server.port))


def test_gr00t_runs_on_pusht_control():
    def nudge(frames, states, task):
        return [states[-1] + 9] * 4

    options = (
        "gr00t.host=127.0.0.1",
        "pusht-control.observation=pixels",
        "pusht-control.max_steps=6",
    )
    command = ("eval", "--suite", "pusht-control", "--provider", "gr00t", "--episodes", 1)
    with Server(3, policy=nudge, video=[-4, 0]) as server:
        wf(*command, *(f"--option={one}" for one in (*options, f"gr00t.port={server.port}")))
    (first, start, task), (second, later, _) = server.seen
    assert (second[0] == first[1]).all()
    assert (later > start).all()
    assert task == "Push the T-shaped block onto the T-shaped target."
