"""Whole episodes through a GR00T server, against loops that use nothing of ours."""

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import FrameStackObservation

from support.commands import wf
from support.gr00t_server import KEYS, Server
from worldforge_host import WorldForgeError, evaluate
from worldforge_provider_gr00t import Gr00tProvider

STEPS = 23


class Cart(gymnasium.Env):
    """Like many simulators, it writes each observation into the same arrays."""

    observation_space = gymnasium.spaces.Dict(
        camera=gymnasium.spaces.Box(0, 255, (6, 6, 3), np.uint8),
        place=gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float32),
    )
    action_space = gymnasium.spaces.Box(-9, 9, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = {"camera": np.zeros((6, 6, 3), np.uint8), "place": np.zeros(2, np.float32)}
        return self.step(self.np_random.normal(size=2))[0], {}

    def step(self, action):
        self.seen["place"] += action
        self.seen["camera"][:] = self.np_random.integers(0, 256, (6, 6, 3))
        return self.seen, -float(np.abs(self.seen["place"]).sum()), False, False, {}


gymnasium.register("Gr00tCart-v0", Cart, max_episode_steps=STEPS, disable_env_checker=True)


def steer(frames, states, task):
    """Depends on each frame and state, on their order, and on which way up the frames are."""
    weights = np.arange(1, len(frames) + 1)
    pull = (frames[:, 0, 0, 0] * weights).sum() / 2000 - 0.4 * states[-1] + 0.1 * states[0]
    return np.float32([pull / step for step in (1, 2, 3, 4)])


def bare_return(seed, video, state, used):
    copying = gymnasium.wrappers.TransformObservation(
        Cart(), lambda seen: {key: value.copy() for key, value in seen.items()}, None
    )
    environment, total, chunk = FrameStackObservation(copying, 16), 0.0, []
    stack, _ = environment.reset(seed=seed)
    for _ in range(STEPS):
        frames, states = stack["camera"][np.add(video, 15)], stack["place"][np.add(state, 15)]
        chunk = chunk or list(steer(frames, states, "")[:used])
        stack, reward, *_ = environment.step(chunk.pop(0))
        total += reward
    return total


def options(server, **more):
    given = {"host": "127.0.0.1", "port": server.port, "instruction": "park", **more}
    return {f"gr00t.{key}": value for key, value in given.items()}


def on_the_cart(server, **more):
    run = {"env": "Gr00tCart-v0", "provider": "gr00t", "seeds": [3, 4]}
    return evaluate(**run, options=options(server, **more))


@pytest.mark.parametrize(
    ("dialect", "video", "state", "used"),
    [(1, [0], [0], None), (2, [-15, 0], [0], 3), (3, [-2, -1, 0], [-5, 0], None), (3, [0], [0], 1)],
)
def test_an_episode_equals_a_bare_loop_over_gymnasiums_frame_stack(dialect, video, state, used):
    with Server(dialect, policy=steer, video=video, state=state) as server:
        report = on_the_cart(server, chunk_steps=used).to_dict()
    returns = [result["metrics"]["return"] for result in report["results"]]
    assert returns == [bare_return(seed, video, state, used) for seed in (3, 4)]
    assert len(server.seen) == 2 * -(-STEPS // (used or 4))
    provenance = report["provenance"]
    assert provenance["runtime_manifests"]["gr00t"]["modalities"]["video"]["delta_indices"] == video
    assert [row["source"] for row in provenance["input_mappings"][0]["inputs"]] == [
        "camera: image (6, 6, 3)",
        "place: state (2)",
        "the text 'park'",
    ]


@pytest.mark.parametrize("video", [[0], [-3, 0]])
def test_a_suites_chunk_steps_counts_with_a_history_and_without(video, caplog):
    with Server(2, policy=steer, video=video) as server:
        given = options(server) | {"control.chunk_steps": 2}
        (result,) = evaluate(env="Gr00tCart-v0", provider="gr00t", seeds=[3], options=given).results
    assert result.metrics["return"] == bare_return(3, video, [0], 2)
    assert "no effect" not in caplog.text


def test_frames_are_turned_and_resized_only_if_asked():
    with Server(2, policy=steer) as server:
        firsts = []
        for changes in ({}, {"orientation": "rotate180"}, {"image_size": 12}):
            server.seen.clear()
            on_the_cart(server, **changes)
            firsts.append(server.seen[0][0][0])
    assert np.array_equal(firsts[1], firsts[0][::-1, ::-1])
    assert [frame.shape[0] for frame in firsts] == [6, 6, 12]


@pytest.mark.parametrize(
    ("deltas", "changes", "complaint"),
    [
        ({}, {"instruction": None}, "language.task needs a text"),
        ({}, {"state_widths": {"arm": 7}}, "state.arm: state (7)"),
        ({"video": [0, 1]}, {}, "not yet been observed"),
    ],
)
def test_what_does_not_fit_is_never_sent(deltas, changes, complaint):
    with Server(2, **deltas) as server:
        assert complaint in on_the_cart(server, **changes).results[0].error
    assert server.seen == []


def test_an_observation_with_its_own_history_is_sent_as_it_is():
    frames = np.arange(96, dtype=np.uint8).reshape(2, 4, 4, 3)
    observation = {"video.front": frames, "state.arm": [[1.0]]}
    with Server(2) as server:
        address = {"host": "127.0.0.1", "port": server.port}
        assert Gr00tProvider(**address).act(observation, instruction="lift").shape == (4, 2)
        with pytest.raises(WorldForgeError, match="orientation can have no effect"):
            Gr00tProvider(**address, orientation="rotate180").act(observation)
    ((sent, _, task),) = server.seen
    assert (sent.tolist(), task) == (frames.tolist(), "lift")


@pytest.mark.parametrize("way", ["suite", "option", "select_actions"])
def test_one_instruction_serves_droids_three_language_keys(way, monkeypatch):
    keys = ["task", "task_2", "task_3"]
    monkeypatch.setitem(KEYS, "language", keys)
    sent, seen = [], {"camera": np.zeros((4, 4, 3), np.uint8), "place": np.zeros(1)}
    with Server(3, video=[0]) as server:
        answer = server._actions
        server._actions = lambda data: sent.append(data["observation"]["language"]) or answer(data)
        address = {"host": "127.0.0.1", "port": server.port}
        if way == "suite":
            Gr00tProvider(**address).act(seen, instruction="lift")
        elif way == "option":
            Gr00tProvider(**address, instruction="lift").act(seen)
        else:
            seen = {"video.front": seen["camera"][None], "state.arm": [[0.0]], "task": "lift"}
            Gr00tProvider(**address).select_actions(info={"observation": seen})
    assert sent == [{key: [["lift"]] for key in keys}]


def test_imitation():
    chance = np.random.default_rng(0)
    frames = chance.integers(0, 256, (2, 6, 4, 4, 3), np.uint8)
    states = chance.normal(size=(2, 6, 2)).astype(np.float32)
    parts = {"observations/camera": frames, "observations/place": states}
    np.savez("heldout.npz", **parts, actions=-states[:, :-1])
    with Server(2, policy=lambda frames, states, task: -states) as server:
        report = evaluate(dataset="heldout.npz", provider="gr00t", options=options(server))
    assert [result.metrics["action_l1"] for result in report.results] == [0, 0]
    assert np.array_equal(server.seen[3][0], frames[0, 2:4])


def test_workers_are_refused_unless_the_user_says_that_the_server_keeps_no_state():
    with Server(2) as server:
        flags = [f"--option={k}={v}" for k, v in options(server).items()]
        command = ("eval", "--env", "Pendulum-v1", "--provider", "gr00t", "--workers", 2)
        assert "gr00t.stateless=true" in wf(*command, *flags, expect=2).errors
