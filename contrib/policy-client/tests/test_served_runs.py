"""A policy behind either server gets the results that it gets in process."""

import json
import warnings
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from vla_eval.api import serve_background

from support.commands import cut_short, new_run, wf
from support.logs import query
from support.openpi_server import Server
from support.vla_eval_servers import Model
from worldforge_host import evaluate, prepare_rendering, replay

prepare_rendering()


class Served:
    """Starts servers of one protocol, for a function of the state, the text and the frames."""

    def __init__(self, name, stack):
        self.name, self._stack = name, stack

    def __call__(self, policy, **options):
        if self.name == "openpi":
            server = Server(lambda got: policy(got["state"], got.get("prompt"), got.get("images")))
        else:
            model = Model(
                lambda got: policy(got["states"], got.get("task_description"), got["images"])
            )
            server = serve_background(model)
        options |= {"host": "127.0.0.1", "port": self._stack.enter_context(server).port}
        return {f"{self.name}.{key}": value for key, value in options.items()}

    def flags(self, policy, **options):
        pairs = self(policy, inputs=json.dumps({"state": "observation[0:3]"}), **options).items()
        return ["--provider", self.name, *(f"--option={key}={value}" for key, value in pairs)]

    @property
    def text_key(self):
        return "prompt" if self.name == "openpi" else "task_description"


@pytest.fixture(params=["openpi", "vla-eval"])
def served(request):
    with ExitStack() as stack:
        yield Served(request.param, stack)


def metrics(report):
    assert [result.error for result in report.results if result.error] == []
    return [(result.scenario, result.seed, result.metrics) for result in report.results]


def damping(state, *_):
    return np.outer([-1, -0.5, 0.25], state[2:]).astype(np.float32)


PENDULUM = ("eval", "--env", "Pendulum-v1", "--episodes", 4, "--option", "control.max_steps=9")


def test_control_with_part_of_each_chunk(served):
    options = served(damping, inputs={"state": "observation"}, chunk_steps=2)
    report = evaluate(env="Pendulum-v1", provider=served.name, options=options, episodes=2)
    in_process = evaluate(env="Pendulum-v1", policy=lambda state: damping(state)[:2], episodes=2)
    assert metrics(report) == metrics(in_process)
    assert "state ← observation" in report.to_markdown()
    assert "Actions used of a chunk: 2" in report.to_markdown()


def test_control_with_discrete_actions(served):
    options = served(
        lambda state, *_: np.float32([[state.sum() > 0]]), inputs={"state": "observation[2:4]"}
    )
    report = evaluate(env="CartPole-v1", provider=served.name, options=options, episodes=1)
    in_process = evaluate(env="CartPole-v1", policy=lambda x: int(x[2:].sum() > 0), episodes=1)
    assert metrics(report) == metrics(in_process)


def test_imitation(served):
    states = np.random.default_rng(0).normal(size=(3, 11, 3)).astype(np.float32)
    np.savez("heldout.npz", observations=states, actions=-states[:, :-1, 2:])
    options = served(damping, inputs={"state": "observation"}, chunk_steps=1)
    report = evaluate(dataset="heldout.npz", provider=served.name, options=options)
    assert [one["action_l1"] for _, _, one in metrics(report)] == [0, 0, 0]


def test_a_resumed_run_equals_a_whole_one(served):
    command = (*PENDULUM, *served.flags(damping))
    whole = replay(new_run(*command))
    cut = cut_short(*command, last_seq=10)
    resumed = new_run("resume", cut)
    assert metrics(replay(resumed)) == metrics(whole)
    sql = "SELECT count(*) FROM events WHERE run_id = ? AND kind = 'provider.call'"
    assert query(sql, resumed) == [(3 * 3,)]


def test_drift_finds_other_weights_and_only_those(served):
    same = served.flags(damping)
    run = new_run(*PENDULUM, *same)
    wf("drift", run, "--check", *same)
    wf("drift", run, "--check", *served.flags(lambda state, *_: damping(state) * 1.1), expect=1)


def test_workers_need_the_users_word_that_no_state_is_shared(served):
    flags = served.flags(damping)
    refused = wf(*PENDULUM, *flags, "--workers", 2, expect=2)
    assert f"--option {served.name}.stateless=true" in refused.errors
    assert not Path(".worldforge").exists()
    parallel = new_run(*PENDULUM, *flags, "--workers", 2, f"--option={served.name}.stateless=true")
    assert metrics(replay(parallel)) == metrics(replay(new_run(*PENDULUM, *flags)))


def test_the_conformance_checks_pass(served):
    wf("plugins", "check", "--live", *served.flags(damping)[1:])


@pytest.fixture(scope="module")
def benchmark():
    import metaworld

    return metaworld.MT10(seed=42)


@pytest.fixture
def expert(benchmark, monkeypatch):
    """Meta-World's own policies, with nothing of ours between them and the server."""
    from metaworld.policies import ENV_POLICY_MAP

    monkeypatch.setattr("metaworld.MT10", lambda seed: {42: benchmark}[seed])  # It takes seconds.
    warnings.filterwarnings("ignore", module="metaworld")

    def act(state, task, frames):
        act.frames.append(frames)
        return np.clip(ENV_POLICY_MAP[task]().get_action(state.copy()), -1, 1).astype(np.float32)

    act.frames = []
    return act


def test_metaworlds_expert_solves_the_same_episodes(served, expert):
    # Goal 40 of door-open is the one that it misses.
    seeds = [0, 17, 40] if served.name == "vla-eval" else [40]
    run = {"suite": "metaworld-mt10", "seeds": seeds}
    inputs = {"inputs": {"state": "observation", "prompt": "instruction"}}
    options = served(expert, **inputs if served.name == "openpi" else {})
    found = metrics(evaluate(provider=served.name, options=options, **run))
    assert found == metrics(evaluate(provider="metaworld-expert", **run))
    assert [(task, seed) for task, seed, one in found if not one["success"]] == [
        ("door-open-v3", 40)
    ]


def test_metaworlds_frames_reach_the_server_turned_and_resized(served, expert):
    inputs = {"images.front": "pixels", "state": "state", served.text_key: "instruction"}
    suite = {"tasks": "reach-v3", "observation": "both", "frame_size": 64, "max_steps": 1}
    suite = {f"metaworld-mt10.{key}": value for key, value in suite.items()}
    for changes in ({}, {"orientation": "rotate180"}, {"image_size": 32}):
        options = served(expert, inputs=inputs, **changes) | suite
        metrics(evaluate(suite="metaworld-mt10", provider=served.name, options=options, seeds=[0]))
    upright, turned, small = (frames["front"] for frames in expert.frames)
    assert upright.std() > 10
    assert np.array_equal(turned, upright[::-1, ::-1])
    assert small.shape == (32, 32, 3)
