"""Checkpoints on disk: their statistics, old zips, and the commands."""

import json
import re
import shlex
import subprocess
import sys
import zipfile
from base64 import b64decode, b64encode
from collections import OrderedDict
from pathlib import Path

import cloudpickle
import gymnasium
import numpy as np
import pytest
import yaml
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from support.commands import wf
from support.logs import query, tamper
from support.tiny_sb3 import noise, our_returns, their_returns, trained, untrained
from worldforge_host import WorldForgeError, evaluate
from worldforge_provider_sb3 import SB3Provider
from worldforge_provider_sb3.statistics import TrainingTrace

PENDULUM = ("eval", "--env", "Pendulum-v1", "--seeds", "0-3")
JSON = ("--format", "json")


def pendulum():
    return gymnasium.make("Pendulum-v1")


def returns_in(report, provider):
    return [one["metrics"]["return"] for one in report["results"] if one["provider"] == provider]


def saved_as_the_zoo_does(model, **config):
    Path("ppo/Noise-v0_1/Noise-v0").mkdir(parents=True)
    model.save("ppo/Noise-v0_1/Noise-v0.zip")
    text = yaml.dump(OrderedDict(policy="MlpPolicy", **config))
    Path("ppo/Noise-v0_1/Noise-v0/config.yml").write_text(text)
    return "ppo/Noise-v0_1/Noise-v0.zip"


def test_the_zoos_statistics_and_frame_stack_are_used_and_recorded():
    def wrap(env):
        return VecFrameStack(VecNormalize(env), 2)

    model = trained(wrap=wrap)
    normalize = "{'norm_obs': True, 'norm_reward': False}"
    zipped = saved_as_the_zoo_does(model, normalize=normalize, frame_stack=2, env_wrapper=None)
    with pytest.raises(WorldForgeError, match="was trained with VecNormalize"):
        SB3Provider(checkpoint=zipped)
    model.get_vec_normalize_env().save("ppo/Noise-v0_1/Noise-v0/vecnormalize.pkl")
    report = evaluate(env=noise(), policy=Path(zipped), seeds=range(4)).to_dict()
    expected = pytest.approx(their_returns(model, noise(), wrap), abs=1e-4)
    assert returns_in(report, "Noise-v0") == expected
    files = report["provenance"]["plugins"][0]["files"]
    names = [Path(file["path"]).name for file in files]
    assert names == ["Noise-v0.zip", "config.yml", "vecnormalize.pkl"]
    model.save("ppo/Noise-v0_1/best_model")
    assert our_returns("ppo/Noise-v0_1/best_model.zip", noise()) == expected
    model.learn(8, reset_num_timesteps=False)
    model.get_vec_normalize_env().save("ppo/Noise-v0_1/Noise-v0/vecnormalize.pkl")
    with pytest.raises(WorldForgeError, match=r"Nothing shows that \S+vecnormalize\.pkl belongs"):
        SB3Provider(checkpoint="ppo/Noise-v0_1/best_model.zip")


@pytest.mark.parametrize("key", ["env_wrapper", "vec_env_wrapper"])
def test_the_zoos_wrappers_are_refused_until_the_user_vouches_for_them(key):
    zipped = saved_as_the_zoo_does(model := trained(), **{key: ["my.Delay"]})
    with pytest.raises(WorldForgeError, match=r"my\.Delay.*ignore_wrappers=true"):
        SB3Provider(checkpoint=zipped)
    assert our_returns(zipped, noise(), ignore_wrappers=True) == our_returns(model, noise())


@pytest.mark.parametrize("normalize", [{"norm_obs": False}, "dict(norm_obs=False)"])
def test_normalised_rewards_need_no_statistics(normalize):
    model = trained(wrap=lambda env: VecNormalize(env, norm_obs=False))
    expected = our_returns(model, noise())
    assert our_returns(saved_as_the_zoo_does(model, normalize=normalize), noise()) == expected
    model.save("alone")
    assert our_returns("alone.zip", noise(), vecnormalize="none") == expected


@pytest.mark.parametrize(
    ("algorithm", "space"),
    [
        (PPO, gymnasium.spaces.Box(-9, 9, (3,))),
        (SAC, gymnasium.spaces.Box(0, 1, (8,))),
        (SAC, gymnasium.spaces.Box(-9, 9, (3,), np.float64)),
        (SAC, gymnasium.spaces.Box(np.float32([0, -0.01, -99]), np.float32([0.01, 0, 99]))),
    ],
)
def test_a_zip_that_shows_normalisation_is_refused_without_its_statistics(algorithm, space):
    model = trained(algorithm, noise(space), VecNormalize)
    model.save("agent")
    for checkpoint in ("agent.zip", algorithm.load("agent")):
        with pytest.raises(WorldForgeError, match="was trained with VecNormalize"):
            SB3Provider(checkpoint=checkpoint)
    model.get_env().save("mine.pkl")
    expected = our_returns(model, noise(space))
    assert our_returns("agent.zip", noise(space), vecnormalize="mine.pkl") == expected


def test_stacked_frames_outside_their_reordered_bounds_are_no_sign_of_normalisation():
    frame = gymnasium.spaces.Box(np.float32([-1, -2]), np.float32([1, 2]))
    space = VecFrameStack(DummyVecEnv([noise(frame)]), 2).observation_space
    older, newer = np.float32([[0, 0.5, 0, 0.5]]), np.float32([[0, 1.5, 0, 0.5]])
    attributes = {"_last_original_obs": older, "_last_obs": newer, "observation_space": space}
    assert TrainingTrace(attributes | {"buffer_size": 1}).had_vecnormalize() is None


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_the_statistics_of_another_model_are_not_used(algorithm):
    make = noise(gymnasium.spaces.Box(-9, 9, (3,)))
    model = trained(algorithm, make, VecNormalize)
    model.save("agent")
    model.learn(16).get_env().save("vec_normalize.pkl")
    with pytest.raises(WorldForgeError, match=r"Nothing shows that vec_normalize\.pkl belongs"):
        SB3Provider(checkpoint="agent.zip")
    plain = trained(make=make)
    plain.save("plain")
    assert our_returns("plain.zip", make) == our_returns(plain, make)


def test_a_zip_from_the_old_gym_and_another_python_loads():
    model = trained()
    model.save("new")
    with zipfile.ZipFile("new.zip") as new, zipfile.ZipFile("old.zip", "w") as old:
        data = json.loads(new.read("data"))
        for key in ("observation_space", "action_space"):
            as_text = cloudpickle.dumps(cloudpickle.loads(b64decode(data[key][":serialized:"])), 2)
            renamed = as_text.replace(b"gymnasium.spaces", b"gym.spaces")
            data[key][":serialized:"] = b64encode(renamed).decode()
        data["lr_schedule"][":serialized:"] = b64encode(b"bytecode of Python 3.6").decode()
        old.writestr("data", json.dumps(data))
        old.writestr("policy.pth", new.read("policy.pth"))
    assert our_returns("old.zip", noise()) == our_returns(model, noise())


def test_wrong_files_are_named():
    Path("text.zip").write_text("no zip")
    with pytest.raises(WorldForgeError, match=r"text\.zip is no Stable-Baselines3 checkpoint"):
        SB3Provider(checkpoint="text.zip")
    trained().save("agent")
    with pytest.raises(WorldForgeError, match=r"there is no file lost\.pkl"):
        SB3Provider(checkpoint="agent", vecnormalize="lost.pkl")
    other = VecNormalize(DummyVecEnv([lambda: gymnasium.make("CartPole-v1")]))
    other.reset()
    other.save("other.pkl")
    with pytest.raises(WorldForgeError, match=r"the mean of the statistics has \(4,\)"):
        SB3Provider(checkpoint="agent", vecnormalize="other.pkl")


EXTRACTOR = """
from stable_baselines3.common.torch_layers import FlattenExtractor

class Halved(FlattenExtractor):
    def forward(self, observations):
        return observations / 2
"""


def test_two_zips_on_a_worker_after_a_resume_and_in_a_rerun(monkeypatch):
    Path("halving.py").write_text(EXTRACTOR)
    monkeypatch.syspath_prepend(".")
    network = {"features_extractor_class": __import__("halving").Halved}
    first = trained(PPO, pendulum, VecNormalize)
    second = trained(SAC, pendulum, policy_kwargs=network)
    for folder, model in (("a", first), ("b", second)):
        Path(folder).mkdir()
        model.save(f"{folder}/best")
    first.get_env().save("a/vecnormalize.pkl")
    policies = ("--policy", "a/best.zip", "--policy", "b/best.zip")
    report = wf(*PENDULUM, *policies, "--num-envs", 2, "--workers", 1, *JSON).json
    expected = their_returns(first, pendulum, VecNormalize), their_returns(second, pendulum)
    assert returns_in(report, "a-best") == pytest.approx(expected[0], rel=1e-4)
    assert returns_in(report, "b-best") == pytest.approx(expected[1], rel=1e-4)
    assert '"halving.py"' in json.dumps(report["provenance"]["plugins"])

    ((last,),) = query("SELECT max(seq) FROM events")
    tamper(f"DELETE FROM events WHERE seq > {last // 3}")
    statistics = Path("a/vecnormalize.pkl").read_bytes()
    Path("a/vecnormalize.pkl").write_bytes(statistics + b"\n")
    assert "vecnormalize.pkl has other content" in wf("resume", "latest", expect=2).errors
    Path("a/vecnormalize.pkl").write_bytes(statistics)
    page = wf("resume", "latest").text
    assert wf("replay", "latest", *JSON).json["results"] == report["results"]

    command = shlex.split(re.search(r"Rerun: `wf (.*?)`", page)[1])
    assert min(returns_in(wf(*command, *JSON).json, "a-best")) == min(returns_in(report, "a-best"))


def test_a_sweep_gives_each_checkpoint_the_statistics_of_its_step():
    model = untrained(PPO, VecNormalize(DummyVecEnv([pendulum])))
    model.learn(16, CheckpointCallback(8, "runs", save_vecnormalize=True))
    table = wf(*PENDULUM, "--checkpoints", "runs/rl_model_{step}_steps.zip").text
    for step in (8, 16):
        statistics = f"runs/rl_model_vecnormalize_{step}_steps.pkl"
        returns = our_returns(f"runs/rl_model_{step}_steps.zip", pendulum, vecnormalize=statistics)
        assert re.search(rf"\| {step} +\|.*{np.mean(returns):.2f}", table)


def test_other_commands_import_neither_torch_nor_numpy():
    code = "import sys, worldforge_provider_sb3.hooks; print({'numpy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
