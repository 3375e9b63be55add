from pathlib import Path

import pytest

from support.commands import wf


def test_doctor_names_what_a_provider_lacks():
    report = wf("doctor", "--capability", "policy").json
    states = {state["name"]: state for state in report["providers"]}
    assert "mock" not in states
    assert (states["gr00t"]["registered"], states["gr00t"]["health"]["healthy"]) == (False, False)
    assert any("GROOT_POLICY_HOST" in issue for issue in report["issues"])


def test_providers_are_described_with_the_keys_of_0_5():
    without_plugins = {"WORLDFORGE_DISABLE_ENTRY_POINTS": "1"}
    (mock,) = wf("providers", env=without_plugins).json
    assert mock.keys() >= {"name", "capabilities", "is_local", "description"}
    shown = wf("provider", "info", "mock").json
    assert (shown["registered"], shown["health"]["healthy"], shown["info"]) == (True, True, mock)


def test_a_contract_that_is_broken_fails():
    Path("silent.py").write_text(
        "class Silent:\n    name = 's'\n    def embed(self, *, text): ...\n"
    )
    flags = ("--factory", "silent.py:Silent", "--live", "--format", "json")
    results = wf("provider", "contract", *flags, expect=1).json
    assert "failed" in {result["status"] for result in results}


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("world list", "World.from_state"),
        ("runs prune --apply", "The log only grows"),
        ("eval --profile=ci.toml", "--config FILE"),
        ("eval --suite generation", "`prediction`"),
    ],
)
def test_a_retired_command_or_flag_says_what_to_use(typed, advice):
    errors = wf(*typed.split(), expect=2).errors
    assert advice in errors
    assert "No such command" not in errors


def test_a_plugins_command_comes_before_one_of_0_5(site):
    source = """
        from worldforge_host import hookimpl

        def doctor():
            print("the plugin's")

        @hookimpl
        def register_commands(register):
            register("doctor", doctor)
    """
    site.install("clinic", source, hooks=True)
    assert wf("doctor").text == "the plugin's\n"
