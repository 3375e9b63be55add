import hashlib
from pathlib import Path

import pytest

from support.commands import REPOSITORY, wf
from support.logs import query
from worldforge_host import (
    get_preset,
    list_presets,
    load_preset_budgets,
    load_preset_inputs,
    provider_profile_skip_reason,
)

PREPARED = ("benchmark", "--preset", "prepared-host", "--format", "json")
SKIPS = "SELECT provider, phase FROM events WHERE kind = 'benchmark.skipped'"
PLUGIN = """
    from worldforge_host import BenchmarkPreset, hookimpl

    def preset(name, **fields):
        fields |= {"title": "t", "summary": "s", "category": "c"}
        return BenchmarkPreset(name=name, providers=["mock"], operations=["embed"], **fields)

    @hookimpl
    def register_presets(register):
        needs = {"requires_provider_profiles": ["gr00t"]}
        register("strict", preset("strict", **needs))
        register("lenient", preset("lenient", failure_tolerance="skip-when-env-missing", **needs))
        register("junk", 5)
"""


@pytest.fixture
def robot(site):
    source = (REPOSITORY / "tests/support/timed.py").read_text()
    site.install("a-robot", source, providers={"leworldmodel": "Robot"})


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mock-smoke", "parser-overhead", "release-evidence"])
def test_a_mock_preset_runs_and_cites_its_files_by_their_true_digests(name):
    printed = wf("benchmark", "--preset", name, "--format", "json").json
    preset, settings = get_preset(name), printed["benchmark"]["run_metadata"]
    assert (printed["preset"], settings["iterations"]) == (name, preset.iterations)
    assert printed["gate"]["budgets"] == [each.to_dict() for each in load_preset_budgets(preset)]
    assert settings["inputs"] == load_preset_inputs(preset).to_dict()
    for cited in (settings["input_file"], settings["budget_file"]):
        content = (preset.data_directory / Path(cited["path"]).name).read_bytes()
        assert cited["sha256"] == hashlib.sha256(content).hexdigest()


def test_a_flag_that_a_preset_overrides_gets_a_warning():
    flags = ("--iterations", 5, "--budget-file", "absent.json", "--format", "html")
    done = wf("benchmark", "--preset", "mock-smoke", *flags)
    assert "--iterations is ignored" in done.errors
    assert "--budget-file is ignored" in done.errors
    assert "<h2>Gate</h2>" in done.text


@pytest.mark.parametrize("flag", [("--policy", "random"), ("--env", "Pendulum-v1")])
def test_a_preset_refuses_a_workload_that_it_would_not_time(flag):
    done = wf("benchmark", "--preset", "mock-smoke", *flag, expect=2)
    assert f"{flag[0]} does not go with --preset" in done.errors


def test_presets_can_be_listed_and_shown():
    rows = wf("benchmark", "--list-presets", "--show-preset", "x", "--format", "csv").text.split()
    assert rows[1] == (
        "mock-smoke,checkout-safe,mock,predict+embed,5,budget-mock-smoke.json,fail-on-violation"
    )
    shown = wf("benchmark", "--show-preset", "prepared-host", "--format", "json").json
    assert shown["configured_providers"] == []
    assert "GROOT_POLICY_HOST" in shown["skip_reason"]
    assert "mock-smoke" in wf("benchmark", "--preset", "mock", expect=2).errors


def test_missing_runtime_logs_a_skip_and_exits_0():
    done = wf(*PREPARED)
    assert (done.json["preset"], done.json["status"]) == ("prepared-host", "skipped")
    assert {code for _, code in query(SKIPS)} == {"missing_environment"}
    assert wf("replay", "latest", "--format", "json").raw == done.raw
    assert wf("runs", "list").json[0]["status"] == "skipped"


@pytest.mark.parametrize(
    ("flags", "env"), [((), {"LEWM_POLICY": "a"}), (("--option", "leworldmodel.checkpoint=a"), {})]
)
def test_a_configured_provider_is_asked_only_for_what_it_supports(robot, flags, env):
    report = wf(*PREPARED, *flags, env=env).json
    assert report["run_metadata"]["selected_operations"] == {"leworldmodel": ["score"]}
    assert [provider for provider, _ in query(SKIPS)] == ["lerobot", "gr00t"]


def test_a_runtime_that_is_set_up_but_not_installed_is_an_error():
    env = {"LEWM_POLICY": "a", "WORLDFORGE_DISABLE_ENTRY_POINTS": "1"}
    assert "unknown provider 'leworldmodel'" in wf(*PREPARED, env=env, expect=2).errors


@pytest.mark.slow
def test_a_plugin_adds_presets_under_either_tolerance(site):
    site.install("more-presets", PLUGIN, hooks=True)
    assert [preset.name for preset in list_presets()[4:]] == ["strict", "lenient"]
    assert "needs GROOT_POLICY_HOST" in wf("benchmark", "--preset", "strict", expect=2).errors
    assert "Skipped" in wf("benchmark", "--preset", "lenient").text
    assert "5/5" in wf("benchmark", "--preset", "strict", env={"GROOT_POLICY_HOST": "h"}).text
    assert "not a BenchmarkPreset" in wf("plugins").text


def test_runtime_profile_needs_a_nonblank_variable():
    assert provider_profile_skip_reason("lerobot", {"LEROBOT_POLICY": "a"}) is None
    assert "LEROBOT_POLICY_PATH" in provider_profile_skip_reason("lerobot", {"LEROBOT_POLICY": " "})
    assert "unknown" in provider_profile_skip_reason("other", {})


def test_show_preset_applies_options(robot):
    flags = ("--option", "leworldmodel.checkpoint=a", "--format", "json")
    shown = wf("benchmark", "--show-preset", "prepared-host", *flags).json
    assert shown["configured_providers"] == ["leworldmodel"]
