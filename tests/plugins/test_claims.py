"""A plugin claims a model's file or a live object, which then stands where a provider does."""

from pathlib import Path

import pytest

from support.commands import wf
from worldforge_host import ProviderError, evaluate

GAINS = """
from pathlib import Path
from worldforge_host import hookimpl

class Gain:
    def __init__(self, checkpoint, sign: int = 1):
        is_file = isinstance(checkpoint, str)
        self.gain = sign * float(Path(checkpoint).read_text() if is_file else checkpoint)
        self.scales = [file.read_text() for file in Path().glob("*.scale")]

    def act(self, observation):
        return self.gain * observation[2:]

@hookimpl
def claim_model(model):
    if isinstance(model, Path):
        return ("gain", str(model)) if model.suffix == ".gain" else None
    return ("gain", model) if isinstance(model, float) else None
"""
PENDULUM = ("eval", "--env", "Pendulum-v1", "--seeds", 1)


@pytest.fixture
def gains(site):
    site.install("gains", GAINS, providers={"gain": "Gain"}, hooks=True)
    for folder, gain in (("lr=1", "0.1"), ("lr=2", "-0.1")):
        Path(folder).mkdir()
        Path(folder, "best.gain").write_text(gain)


def returns_of(report):
    return {result["provider"]: result["metrics"]["return"] for result in report["results"]}


@pytest.mark.usefixtures("gains")
def test_files_get_distinct_names_and_take_options():
    Path("found.scale").write_text("2")
    policies = ("lr=1/best.gain", "lr=2/best.gain", "turned=lr=1/best.gain")
    flags = [f"--policy={policy}" for policy in policies]
    report = wf(*PENDULUM, *flags, "--option", "turned.sign=-1", "--format", "json").json
    returns = returns_of(report)
    assert returns["lr=1-best"] != returns["lr=2-best"] == returns["turned"]
    first = next(one for one in report["provenance"]["plugins"] if one["name"] == "lr=1-best")
    assert [file["path"] for file in first["files"]] == ["lr=1/best.gain", "found.scale"]
    live = evaluate(env="Pendulum-v1", policy=[0.1, Path("lr=2/best.gain")], seeds=[1])
    assert returns_of(live.to_dict()) == {"float": returns["lr=1-best"], "best": returns["turned"]}


@pytest.mark.usefixtures("gains")
def test_a_claimed_file_cannot_be_replaced_by_an_option():
    flags = ("--policy", "lr=1/best.gain", "--option", "gain.checkpoint=lr=2/best.gain")
    assert "gain.checkpoint is given more than once" in wf(*PENDULUM, *flags, expect=2).errors


@pytest.mark.usefixtures("gains")
def test_a_sweep_needs_no_provider():
    table = wf(*PENDULUM, "--checkpoints", "lr={lr}/best.gain").text
    mean = evaluate(env="Pendulum-v1", policy=-0.1, seeds=[1]).scalars()["return"]
    assert f"{mean:.2f}" in table


def test_stable_baselines3_without_its_plugin_is_told_what_to_install():
    advice = "pip install ./plugins/provider-sb3"
    assert "no such file" in wf(*PENDULUM, "--policy", "ppo.zip", expect=2).errors
    Path("ppo.zip").touch()
    assert advice in wf(*PENDULUM, "--policy", "ppo.zip", expect=2).errors
    assert advice in wf(*PENDULUM, "--checkpoints", "*.zip", expect=2).errors
    members = {"__module__": "stable_baselines3.common.base_class", "predict": print}
    with pytest.raises(ProviderError, match=advice):
        evaluate(provider=type("BaseAlgorithm", (), members)())
