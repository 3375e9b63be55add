import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support import faulty
from support.commands import REPOSITORY, wf
from support.gr00t_server import Server
from worldforge_host.testing import assert_conforms, check_provider


@pytest.mark.parametrize("provider", ["mock", "mujoco", faulty.Sound()])
def test_a_sound_provider_passes_every_check(provider):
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


def test_gr00t_passes_and_is_left_alone_unless_live():
    with Server(3) as server:
        options = ("--option", "gr00t.host=127.0.0.1", "--option", f"gr00t.port={server.port}")
        wf("plugins", "check", "gr00t", *options, expect=3)
        assert server.endpoints == []
        assert wf("plugins", "check", "gr00t", *options, "--live").text.count("passed") == 5


@pytest.mark.slow
@pytest.mark.parametrize(
    "capabilities",
    [["predict"], ["embed"], ["score"], ["policy"], ["embed", "predict", "policy", "score"]],
)
def test_a_new_provider_is_tidy_and_conforms(capabilities):
    wf("plugins", "new", "provider", "my-arm", *(f"--capability={each}" for each in capabilities))
    module = "worldforge-provider-my-arm/worldforge_provider_my_arm/__init__.py"
    checked = wf("plugins", "check", f"{module}:MyArmProvider", "--format", "json").json
    assert {(each["operation"], each["status"]) for each in checked} == {
        (c, "passed") for c in capabilities
    }
    subprocess.run(
        [sys.executable, "-m", "ruff", "check", "--isolated", "--select=F", module], check=True
    )


@pytest.mark.slow
@pytest.mark.parametrize("operations", [["act"], ["rollout"], ["act", "rollout", "encode"]])
def test_a_new_policy_or_world_model_is_tidy_and_conforms(operations):
    wf("plugins", "new", "provider", "my-arm", *(f"--capability={name}" for name in operations))
    module = "worldforge-provider-my-arm/worldforge_provider_my_arm/__init__.py"
    checked = wf("plugins", "check", f"{module}:MyArmProvider", "--format", "json").json
    assert [one["operation"] for one in checked if one["status"] == "passed"] == [
        name for name in operations for _ in range(5)
    ]
    subprocess.run(
        [sys.executable, "-m", "ruff", "check", "--isolated", "--select=F", module], check=True
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("host", "requirement"),
    [
        (REPOSITORY, f"worldforge-host @ {REPOSITORY.as_uri()}"),
        ("git@host.test:org/wf.git", "worldforge-host @ git+ssh://git@host.test/org/wf.git"),
        ("https://host.test/wf.git@v1", "worldforge-host @ git+https://host.test/wf.git@v1"),
    ],
)
def test_a_new_package_knows_where_the_host_is(host, requirement):
    wf("plugins", "new", "suite", "reach", "--host", host, "--output", "out")
    assert tomllib.loads(Path("out/pyproject.toml").read_text())["project"]["dependencies"] == [
        requirement
    ]
    assert (
        "in the way" in wf("plugins", "new", "suite", "reach", "--output", "out", expect=2).errors
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ("provider", "../up"),
        ("provider", "a", "--capability", "fly"),
        ("provider", "mock"),
        ("suite", "a", "--host", "nowhere"),
        ("suite", "a", "--host", REPOSITORY / "README.md"),
    ],
)
def test_a_bad_request_for_a_package_writes_nothing(arguments):
    wf("plugins", "new", *arguments, expect=2)
    assert list(Path().iterdir()) == []
