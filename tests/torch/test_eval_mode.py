"""Torch modules run in eval mode, and their owner gets them back as they were."""

import copy
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import torch
from support.commands import wf
from torch import nn
from worldforge_host import evaluate


class Actor(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(
            nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1)
        )

    def forward(self, observation):
        return self.get_action(observation)

    def get_action(self, observation):
        rows = torch.as_tensor(observation) * torch.tensor([[1.0], [2.0]])
        return self.layers(nn.functional.dropout(rows, training=self.training))[0]


def outcomes(policy, **keywords):
    options = {"control.max_steps": 10}
    report = evaluate(env="Pendulum-v1", policy=policy, seeds=[0, 1], options=options, **keywords)
    return [result.error or result.metrics["return"] for result in report.results]


def modes(module):
    return [layer.training for layer in module.modules()]


def assert_same_values(module, state):
    torch.testing.assert_close(module.state_dict(), state, rtol=0, atol=0)


class Slotted:
    __slots__ = ("parts",)

    def __init__(self, actor):
        self.parts = {"nets": [SimpleNamespace(actor=actor)]}

    def act(self, observation):
        return self.parts["nets"][0].actor.get_action(observation)


def in_a_global(actor):
    names = {"actor": actor}
    exec("def helper(o): return actor.forward(o)\ndef act(o): return helper(o)", names)
    return names["act"]


HOLDERS = {
    "module": lambda actor: actor,
    "method": lambda actor: actor.get_action,
    "closure": lambda actor: torch.no_grad()(lambda observation: actor.get_action(observation)),
    "partial": lambda actor: partial(Actor.get_action, actor),
    "attribute": Slotted,
    "class attribute": lambda actor: type(
        "Holder", (), {"net": actor, "act": lambda self, seen: self.net(seen)}
    ),
    "global": in_a_global,
    "compiled": lambda actor: torch.compile(actor, backend="eager"),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_module_runs_in_eval_mode_however_it_is_held(holder):
    actor = Actor()
    actor.layers[0].eval()
    before, state = modes(actor), copy.deepcopy(actor.state_dict())
    assert outcomes({"it": HOLDERS[holder](actor)}) == outcomes(Actor().eval())
    assert modes(actor) == before
    assert_same_values(actor, state)


def test_a_scripted_module_runs_in_eval_mode_also_under_a_timeout():
    layers = nn.Sequential(nn.Dropout(), nn.Linear(3, 1))
    scripted = torch.jit.script(layers)
    ours = outcomes(lambda seen: scripted(torch.as_tensor(seen)), timeout=60)
    layers.eval()
    assert ours == outcomes(lambda seen: layers(torch.as_tensor(seen)))
    assert all(modes(scripted))


def test_a_world_model_does_not_learn_from_the_starts():
    norm = nn.BatchNorm1d(3)

    def model(observations, actions):
        rows = torch.as_tensor(observations[-1] + actions)
        return norm(rows.flatten(0, 1)).reshape(rows.shape)

    ours = evaluate(env="Pendulum-v1", model=model, episodes=2)
    assert (norm.training, norm.num_batches_tracked) == (True, 0)
    norm.eval()
    assert ours.results == evaluate(env="Pendulum-v1", model=model, episodes=2).results


def test_a_policy_that_learns_gives_back_its_weights_buffers_and_gradients():
    actor = Actor()
    optimizer = torch.optim.SGD(actor.parameters(), lr=0.01)
    actor(np.ones(3, np.float32)).backward()
    state = copy.deepcopy(actor.state_dict())
    gradients = [parameter.grad.clone() for parameter in actor.parameters()]

    def learn(observation):
        (action := actor(observation)).backward()
        optimizer.step()
        actor.layers[1].running_mean = actor.layers[1].running_mean + 1
        return action

    assert all(isinstance(total, float) for total in outcomes(learn))
    assert_same_values(actor, state)
    torch.testing.assert_close([parameter.grad for parameter in actor.parameters()], gradients)


def test_the_caller_can_finish_a_backward_pass_that_it_began_before():
    actor = Actor()
    loss = actor(np.ones(3, np.float32))
    outcomes(actor)
    loss.backward()
    assert actor.layers[3].bias.grad == 1


def test_an_interrupted_run_gives_back_the_mode():
    actor = Actor()

    def interrupt(observation):
        actor(observation)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        outcomes(interrupt)
    assert all(modes(actor))
    assert not torch.nn.modules.module._global_forward_pre_hooks


def test_a_layer_that_stays_in_training_mode_gives_no_number():
    actor = Actor()

    def hides_the_error(observation):
        try:
            return Actor()(observation)
        except Exception:
            return np.zeros(1)

    for policy in (hides_the_error, lambda seen: actor.train()(seen)):
        assert ["Call eval()" in error for error in outcomes(policy)] == [True, True]
    harmless = outcomes(lambda seen: nn.Dropout(0)(nn.Tanh()(torch.zeros(1))))
    assert harmless == outcomes(lambda seen: np.zeros(1, np.float32))


def test_a_policy_may_keep_training_mode_beside_one_that_shares_its_module():
    actor, seen = Actor(), []

    def policy(name):
        return lambda observation: seen.append((name, actor.training)) or actor(observation)

    policies = {name: policy(name) for name in ("first", "noisy", "last")}
    policies["noisy"].keeps_training_mode = True
    outcomes(policies)
    assert set(seen) == {("first", False), ("noisy", True), ("last", False)}
    assert_same_values(actor, Actor().state_dict())


def test_workers_drift_and_benchmarks_use_eval_mode_too():
    Path("net.py").write_text(
        "import torch\nnet = torch.nn.Dropout()\n"
        "def act(seen):\n    assert not net.training\n    return net(torch.as_tensor(seen[:1]))"
    )
    policy = ("--policy", "net.py:act")
    wf("eval", "--env", "Pendulum-v1", *policy, "--episodes", 1, "--workers", 1)
    wf("drift", "latest", *policy, "--check")
    timed = wf("benchmark", "--env", "Pendulum-v1", *policy, "--format", "json").json
    assert timed["results"][0]["success_count"] == 5


def test_a_first_call_that_imports_torch_and_runs_dropout_gives_no_number():
    Path("net.py").write_text(
        "def act(seen):\n    global net\n    import torch\n"
        "    net = torch.nn.Dropout()\n    return net(torch.as_tensor(seen[:1]))"
    )
    command = ("eval", "--env", "Pendulum-v1", "--policy", "net.py:act", "--episodes", 1)
    assert "Call eval()" in wf(*command, "--option", "control.max_steps=1", expect=3).text


def test_a_policy_that_owns_its_modules_keeps_their_mode():
    actor, modes = Actor(), []

    def policy(observation):
        return modes.append(actor.training) or actor(observation)

    policy.owns_its_modules = True
    outcomes(policy)
    assert set(modes) == {True}
