from pathlib import Path

import pytest

from support import faulty
from support.commands import wf
from support.gr00t_server import Server
from worldforge_host.testing import assert_conforms, check_provider


@pytest.mark.parametrize("provider", ["mock", "mujoco", faulty.Sound()])
def test_a_correct_provider_passes_every_check(provider):
    assert {each.status for each in check_provider(provider)} == {"passed"}
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("provider", "check", "says"),
    [
        (faulty.Boastful, "capabilities", "does not implement select_actions"),
        (faulty.Empty, "results", "expected EmbeddingResult, got None"),
        (faulty.Contrary, "results", "best_index"),
        (faulty.Meddling, "inputs-unchanged", "world_state.scene.objects.cube.pose.position.x"),
        (faulty.Moody, "determinism", "vector[0]"),
        (faulty.Racy, "concurrency", "vector[0]"),
        (faulty.Brittle, "bad-input", "IndexError"),
        (faulty.Credulous, "bad-input", "unknown object"),
    ],
)
def test_each_fault_fails_its_own_check_with_a_fix(provider, check, says):
    (failure,) = (each for each in check_provider(provider()) if each.status == "failed")
    assert (failure.check, says in failure.detail) == (check, True)
    with pytest.raises(AssertionError) as raised:
        assert_conforms(provider())
    assert failure.fix in str(raised.value) != failure.detail


def test_answers_that_cannot_be_compared_pass_no_concurrency_check():
    statuses = {each.check: each.status for each in check_provider(faulty.Moody())}
    assert statuses["concurrency"] == "skipped"


@pytest.mark.slow
def test_the_command_exits_1_and_calls_a_remote_provider_only_when_live():
    assert "Fix: " in wf("plugins", "check", f"{faulty.__file__}:Racy", expect=1).text
    remote = ("plugins", "check", f"{faulty.__file__}:Remote")
    assert "nothing was checked" in wf(*remote, expect=3).errors
    with pytest.raises(AssertionError, match="live=True"):
        assert_conforms(faulty.Remote())
    assert not Path("called").exists()
    assert {each["status"] for each in wf(*remote, "--live", "--format", "json").json} == {"passed"}


def test_gr00t_passes_and_is_only_called_when_live():
    with Server(3) as server:
        options = ("--option", "gr00t.host=127.0.0.1", "--option", f"gr00t.port={server.port}")
        wf("plugins", "check", "gr00t", *options, expect=3)
        assert server.endpoints == []
        assert wf("plugins", "check", "gr00t", *options, "--live").text.count("passed") == 5


BATCHED = """
import numpy as np

def act(observation): return np.tanh(observation[2:])
def act_batch(observations): return np.tanh(observations[:, 2:])

class Stale:
    def act(self, observation): return -act(observation)
    def act_batch(self, observations): return act_batch(observations)

class Centred:
    def act_batch(self, observations): return act_batch(observations - observations.mean(0))

class Single:
    def act_batch(self, observations): return act_batch(observations[:1])

class Samples:
    def reset(self, seed): self.generator = np.random.default_rng(seed)
    def act_batch(self, observations): return self.generator.normal(size=(len(observations), 1))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "check", "status", "says"),
    [
        ("act", "rows", "passed", ""),
        ("Stale", "rows", "failed", "alone in act,"),
        ("Centred", "rows", "failed", "alone in act_batch,"),
        ("Single", "results", "failed", "a row for each of the 5 observations"),
        ("Samples", "rows", "skipped", "vary"),
    ],
)
def test_a_batch_is_checked_with_several_rows(policy, check, status, says):
    Path("b.py").write_text(BATCHED)
    flags = ("--policy", f"b.py:{policy}", "--env", "Pendulum-v1")
    text = wf("plugins", "check", *flags, expect=int(status == "failed")).text
    (line,) = (line for line in text.splitlines() if f"act_batch {check}" in line)
    assert (line.split()[0].lower(), says in line) == (status, True)
