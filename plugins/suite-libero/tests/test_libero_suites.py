"""The suites' tasks, options and refusals, and the host's features on them."""

import os
import pty
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import av
import numpy as np
import pytest

from support.commands import wf
from support.openpi_server import Server
from worldforge_host import EvaluationSuite, WorldForgeError, evaluate
from worldforge_suite_libero import SpatialSuite, library

library.tasks_of("libero_spatial")  # So that a test can patch what this imports.


def spatial(**options):
    return {f"libero-spatial.{key}": value for key, value in ({"tasks": "0"} | options).items()}


def still(observation):
    return np.zeros(7)


@pytest.mark.parametrize(
    ("name", "count", "limit", "first"),
    [
        ("spatial", 10, 220, "pick up the black bowl between the plate and the ramekin and place"),
        ("object", 10, 280, "pick up the alphabet soup and place it in the basket"),
        ("goal", 10, 300, "open the middle drawer of the cabinet"),
        ("10", 10, 520, "put both the alphabet soup and the tomato sauce in the basket"),
        ("90", 90, 400, "close the top drawer of the cabinet"),
    ],
)
def test_each_task_is_a_scenario_with_fifty_starts(name, count, limit, first):
    suite = EvaluationSuite.from_registered(f"libero-{name}")
    assert (len(suite.scenarios), suite.episodes) == (count, 50)
    assert suite.scenarios[0].description.startswith(first)
    assert f"max_steps={limit}, idle_steps=10, image_size=256" in suite.metric_semantics
    assert {len(task.start_states()) for task in library.tasks_of(f"libero_{name}")} == {50}


def test_objects_in_their_goal_state_are_a_success():
    def dropped(environment, bowl):
        data, step = environment.simulator.sim.data, environment.step

        def drop_the_bowl(action):
            x, y, z = data.get_joint_qpos("plate_1_joint0")[:3]
            data.set_joint_qpos(f"akita_black_bowl_{bowl}_joint0", [x, y, z + 0.03, 1, 0, 0, 0])
            environment.step = step
            return step(action)

        environment.step = drop_the_bowl
        return environment

    options = spatial(observation="state", max_steps=10)
    sweep = evaluate(
        suite="libero-spatial", policy=still, seeds=[0], options=options, perturb={dropped: [1, 2]}
    )
    clean, right_bowl, wrong_bowl = (report.results[0].metrics for report in sweep.reports)
    assert [one["success"] for one in (clean, right_bowl, wrong_bowl)] == [0, 1, 0]
    assert right_bowl["steps"] < clean["steps"] == 10


@pytest.mark.parametrize(("observation", "frames"), [("both", 4), ("state", 0)])
def test_frames_are_drawn_only_when_the_policy_is_asked(observation, frames, monkeypatch):
    drawn, seen = [], []
    black, draw = np.zeros((8, 8, 3), np.uint8), "worldforge_suite_libero.cameras.Renderer.draw"
    monkeypatch.setattr(draw, lambda *_: drawn.append(1) or black)

    def chunked(observation, instruction):
        seen.append((list(observation), instruction))
        return np.zeros((3, 7))

    options = spatial(observation=observation, max_steps=6)
    evaluate(suite="libero-spatial", policy=chunked, seeds=[0], options=options)
    keys = ["agentview", "wrist", "state"] if frames else ["state", "objects"]
    keys.append("state.libero_controller_pose")
    instruction = library.tasks_of("libero_spatial")[0].instruction
    assert (len(drawn), seen) == (frames, [(keys, instruction)] * 2)


def test_an_episode_is_the_same_alone_after_another_and_in_a_wave():
    class Watcher:
        def __init__(self):
            self.seen = []

        def act_batch(self, observations):
            self.seen += zip(observations["agentview"], observations["state"], strict=True)
            return np.full((len(observations["state"]), 7), 0.5)

    def last_seen(**how):
        options, watcher = spatial(image_size=32, max_steps=2), Watcher()
        evaluate(suite="libero-spatial", policy=watcher, options=options, **how)
        frame, state = watcher.seen[-1]
        assert frame.std() > 10
        return frame.tobytes(), state.tobytes()

    alone = last_seen(seeds=[2])
    assert alone == last_seen(seeds=[3, 2]) == last_seen(seeds=[3, 52], num_envs=2)


def test_a_server_in_a_child_process_with_a_video_and_the_record():
    flags = [f"--option={k}={v}" for k, v in spatial(image_size=32, max_steps=2).items()]
    flags += ["--provider=openpi", "--option=openpi.robot=libero", "--video=all", "--seeds=0"]
    with Server(lambda _: np.zeros((10, 7))) as server:
        flags += [f"--option=openpi.host=127.0.0.1:{server.port}", "--format=json"]
        done = wf("eval", "--suite=libero-spatial", *flags, f"--python=openpi={sys.executable}")
    provenance = done.json["provenance"]
    (mapping,) = provenance["input_mappings"]
    assert [row["input"] for row in mapping["inputs"]] == list(server.requests[0])
    assert mapping["inputs"][1]["source"] == "wrist: image (32, 32, 3), pad to 224 x 224"
    for package in ("hf-libero", "mujoco", "robosuite"):
        assert provenance["packages"][package] == version(package)
    text = wf("replay", "latest").text
    assert "layout_seed=7" in text
    assert "config.yaml" not in text  # Its paths would keep runs of two machines apart.
    assert "<video" in wf("replay", "latest", "--format=html").text
    wf("render", "latest", "--output=episode.mp4")
    with av.open("episode.mp4") as video:
        assert [frame.width for frame in video.decode()] == [32] * 3


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"tasks": "0,10"}, "'10' is not a task. Give numbers from 0 to 9"),
        ({"tasks": "1,1"}, "the scenario"),
        ({"max_steps": 0}, "max_steps must be from 1"),
        ({"image_size": 10**5}, "image_size must be from 16 to 2048"),
    ],
)
def test_a_bad_option_is_refused(options, complaint):
    with pytest.raises(WorldForgeError, match=complaint):
        SpatialSuite(**options)


@pytest.mark.parametrize("how", [{"episodes": 51}, {"seeds": [1, 51]}])
def test_no_start_counts_twice(how):
    with pytest.raises(WorldForgeError, match="50"):
        evaluate(suite="libero-spatial", policy=still, **how)


def test_a_mujoco_that_changes_the_score_needs_the_users_word(monkeypatch):
    monkeypatch.setattr(library, "version", lambda _: "3.3.2")
    SpatialSuite()
    for newer in ("3.3.3", "3.10.0"):
        monkeypatch.setattr(library, "version", lambda _, newer=newer: newer)
        with pytest.raises(WorldForgeError, match=f"MuJoCo {newer} .*accept_mujoco=true"):
            SpatialSuite()
        SpatialSuite(accept_mujoco=True)


def test_missing_assets_are_named_before_any_episode(monkeypatch):
    monkeypatch.setattr("libero.libero.get_assets_path", lambda: "nowhere")
    with pytest.raises(WorldForgeError, match="assets are missing: nowhere has no"):
        evaluate(suite="libero-spatial", policy=still)


def test_a_missing_libero_is_named():
    Path("libero.py").write_text("raise ModuleNotFoundError(name='libero')")
    command = ("eval", "--suite=libero-goal", "--provider=mock")
    errors = wf(*command, env={"PYTHONPATH": "."}, expect=2).errors
    assert "needs the module libero" in errors
    assert "suite-libero[hf]" in errors


def test_the_first_import_asks_nothing_and_leaves_nothing_at_home(tmp_path):
    """The makers' code asks even without a terminal, and hf-libero if there is one."""
    terminal, ours = pty.openpty()
    code = "from worldforge_suite_libero import GoalSuite; GoalSuite(); print('built')"
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), ours)
    env = os.environ | {"HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=env, timeout=100, check=True, **streams)
    assert os.read(terminal, 1000).split() == [b"built"]
    assert not (tmp_path / ".libero").exists()
    os.close(terminal)
    os.close(ours)
