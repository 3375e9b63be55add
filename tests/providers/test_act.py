import shutil
from pathlib import Path

import numpy as np
import pytest

from support.commands import FAKES, cut_short, new_run, wf
from worldforge_host import BaseProvider, ProviderCapabilities, ProviderError, WorldForge

SUITE = ("eval", "--suite", "m.py:targets")
JSON = ("--format", "json")


@pytest.fixture(autouse=True)
def _users_file():
    shutil.copy(FAKES.with_name("measuring.py"), "m.py")


def test_functions_and_classes_are_policies_in_the_order_typed():
    flags = ("--policy", "m.py:half", "--provider", "m.py:act", "--policy", "low=m.py:Scaled")
    report = wf(*SUITE, *flags, "--option", "low.gain=0.5", *JSON).json
    assert report["provenance"]["providers"] == ["half", "act", "low"]
    errors = {
        one["provider"]: one["metrics"]["error"]["mean"] for one in report["provider_summaries"]
    }
    assert errors["act"] == 0 < errors["half"] == errors["low"]
    on_workers = wf(*SUITE, *flags, "--option", "low.gain=0.5", "--workers", 1, *JSON).json
    assert on_workers["results"] == report["results"]


@pytest.mark.slow
def test_a_policy_can_be_resumed_rescored_and_drifted():
    flags = ("--policy", "m.py:half", "--policy", "m.py:Scaled")
    whole = wf(*SUITE, *flags, *JSON).json
    cut_short(*SUITE, *flags, last_seq=9)
    assert wf("resume", "latest", *JSON).json["results"] == whole["results"]
    assert wf("rescore", "latest", *JSON).json["results"] == whole["results"]
    wf("drift", "latest", "--policy", "m.py:half", "--check")
    wf("drift", "latest", "--policy", "m.py:act", "--from", "Scaled", "--check")
    wf("drift", "latest", "--policy", "m.py:act", "--from", "half", "--check", expect=1)
    errors = wf("drift", "latest", "--policy", "m.py:Scaled", "--from", "half", expect=2).errors
    assert "takes instruction, which was not logged" in errors


def test_a_reset_beside_the_function_starts_each_episode():
    Path("counting.py").write_text(
        "calls = 0\n"
        "def reset():\n    global calls\n    calls = 0\n"
        "def act(observation):\n    global calls\n    calls += 1\n    return observation + calls\n"
    )
    results = wf(*SUITE, "--policy", "counting.py:act", *JSON).json["results"]
    assert [result["metrics"]["error"] for result in results] == [pytest.approx(6)] * 4


def test_a_benchmark_says_where_inputs_come_from_and_takes_them_from_a_file():
    assert "--env" in wf("benchmark", "--policy", "m.py:act", expect=2).errors
    Path("in.json").write_text('{"policy_info": {"observation": [1.0, 2.0]}}')
    run = new_run("benchmark", "--policy", "m.py:act", "--input-file", "in.json")
    (result,) = wf("replay", run, *JSON).json["results"]
    assert (result["operation"], result["success_count"]) == ("act", 5)


def test_act_gets_only_the_keywords_in_its_signature():
    given = {"instruction": "go", "seed": 3}
    with WorldForge() as forge:
        assert forge.act(lambda observation, **rest: len(rest), 0, **given) == 0
        assert forge.act(lambda observation, seed: seed, 0, **given) == 3
        assert forge.act(lambda observation, instruction="stay": instruction, 0) == "stay"
        assert forge.act(lambda observation, instruction: instruction is None, 0) is True


def test_neither_side_can_change_the_others_arrays():
    kept = np.zeros(2)

    def act(observation):
        observation += 1
        return kept

    observation = np.zeros(2)
    with WorldForge() as forge:
        forge.act(act, observation)[:] = 5
    assert (observation.tolist(), kept.tolist()) == ([0, 0], [0, 0])


@pytest.mark.parametrize(
    ("returned", "named"), [(None, "the action must be"), ((1, None), r"the action\[1\]")]
)
def test_invalid_action_is_a_provider_error(returned, named):
    with WorldForge() as forge, pytest.raises(ProviderError, match=named):
        forge.act(lambda observation: returned, 0)


def test_base_provider_offers_the_policy_methods_that_it_overrides():
    class Acting(BaseProvider):
        def act(self, observation):
            return 1

    with WorldForge() as forge:
        forge.register(Acting("acting", capabilities=ProviderCapabilities(policy=True)))
        assert (forge.provider_operations("acting"), forge.act("acting", 0)) == (["act"], 1)


def test_reset_is_found_whatever_shape_the_function_has():
    Path("agents.py").write_text(
        "class Counter:\n"
        "    calls = 0\n"
        "    def reset(self):\n        self.calls = 0\n"
        "    def step(self, observation, by=1):\n"
        "        self.calls += by\n        return observation + self.calls\n"
        "def wrapping(function):\n    return lambda observation: function(observation)\n"
    )
    Path("beside.py").write_text(
        "import agents, functools\n"
        "agent = agents.Counter()\n"
        "def reset():\n    agent.reset()\n"
        "wrapped = agents.wrapping(agent.step)\n"
        "partial = functools.partial(wrapped)\n"
    )
    Path("owned.py").write_text("import agents\nagent = agents.Counter()\n")
    Path("assigned.py").write_text(
        "import agents\nagent = agents.Counter()\nreset = agent.reset\n"
        "def act(observation):\n    return agent.step(observation)\n"
    )
    Path("foreign.py").write_text("def reset():\n    raise SystemExit\n")
    Path("importing.py").write_text("from foreign import reset\nplus = lambda seen: seen + 2\n")
    references = ["beside.py:wrapped", "beside.py:partial", "owned.py:agent.step"]
    references += ["assigned.py:act", "importing.py:plus"]
    results = wf(*SUITE, *(f"--policy={one}" for one in references), *JSON).json["results"]
    assert [result["metrics"]["error"] for result in results] == [pytest.approx(6)] * 20


def test_a_function_that_hangs_starts_anew_without_its_modules_state():
    Path("hanging.py").write_text(
        "import os, time\nstate = []\n"
        "def act(observation):\n"
        "    assert not state\n"
        "    if not os.path.exists('hung'):\n"
        "        state.append(open('hung', 'w').close()), time.sleep(600)\n"
        "    return observation\n"
    )
    done = wf(*SUITE, "--policy", "hanging.py:act", "--timeout", 2, *JSON, expect=3)
    assert [bool(result.get("error")) for result in done.json["results"]] == [1, 0, 0, 0]
