"""`select_actions`, and finding and loading a checkpoint."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import diffusers
import huggingface_hub
import numpy as np
import pytest
import torchvision
from huggingface_hub.utils import filter_repo_objects
from lerobot.configs.types import NormalizationMode
from lerobot.policies.factory import make_pre_post_processors
from lerobot.policies.vqbet.modeling_vqbet import VQBeTModel
from lerobot.processor import ProcessorStep
from safetensors.torch import load_file, save_file

import torch
from support.commands import wf
from support.hub import COMMIT, OFFLINE, cached_as
from support.tiny_lerobot import (
    CAMERAS,
    IMAGE,
    PUSHT_TASK,
    SCENE,
    STATE,
    DiffusionConfig,
    SmolVLAConfig,
    VQBeTConfig,
    saved_policy,
)
from worldforge_host import ProviderError, WorldForgeError
from worldforge_host.testing import assert_conforms
from worldforge_provider_lerobot import LeRobotProvider


@pytest.fixture(scope="module")
def seeing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeing")
    return folder, saved_policy(folder, inputs=(STATE, IMAGE))


def observation(seed=0, names=(STATE, SCENE)):
    chance = np.random.default_rng(seed)
    values = {
        STATE: chance.random(2, "f4") * 512,
        SCENE: chance.random(16, "f4") * 512,
        IMAGE: chance.random((3, 32, 32), "f4"),
    }
    return {name: values[name] for name in names}


def directly(parts, seen, count=4, task=""):
    policy, before, after = parts
    tensors = {name: torch.from_numpy(value) for name, value in seen.items()} | {"task": task}
    return [after(policy.select_action(before(tensors)))[0].tolist() for _ in range(count)]


def chunk(provider, **info):
    return [each.parameters["values"] for each in provider.select_actions(info=info).actions]


def edit(file, change):
    Path(file).write_text(change(Path(file).read_text()))


def test_each_call_is_the_librarys_own_chunk_in_real_units():
    parts, provider = saved_policy("act"), LeRobotProvider(checkpoint="act")
    for seed in range(3):  # A queue would answer the later ones with what the first left in it.
        seen = observation(seed)
        expected = directly(parts, seen)
        assert chunk(provider, observation=seen) == expected
        as_json = {name: value.tolist() for name, value in seen.items()}
        assert chunk(provider, observation=as_json, action_horizon=1) == expected[:1]
        assert np.min(expected) > 100


def test_images_and_the_frames_of_a_task_work(seeing):
    folder, parts = seeing
    provider, seen = LeRobotProvider(checkpoint=str(folder)), observation(names=(STATE,))
    frame = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    seen[IMAGE] = np.ascontiguousarray(frame.transpose(2, 0, 1)) / np.float32(255)
    expected = directly(parts, seen)
    assert chunk(provider, observation={k: v.astype("f8") for k, v in seen.items()}) == expected
    assert np.allclose(chunk(provider, state=seen[STATE], frame=frame), expected)
    large, seen[IMAGE] = np.tile(frame, (2, 2, 1)), np.tile(seen[IMAGE], (1, 2, 2))
    parts[0].reset()
    expected = directly(parts, seen)  # LeRobot resizes nothing.
    assert np.allclose(chunk(provider, state=seen[STATE], frame=large), expected)
    assert chunk(provider, observation=seen) == expected
    with pytest.raises(WorldForgeError, match=r"needs observation\.image"):
        chunk(provider, state=seen[STATE])


@pytest.mark.parametrize(
    ("image", "complaint"),
    [
        (
            np.zeros((3, 32, 32), np.uint8),
            r"float32 with the shape \(3, height, width\).*not uint8",
        ),
        (np.full((3, 32, 32), 255.0), "from 0 to 1"),
        (np.zeros((32, 32, 3)), r"with \(32, 32, 3\)"),
        (np.full((3, 32, 32), np.nan), "finite"),
        (None, "is missing"),
    ],
)
def test_a_wrong_image_is_refused_with_the_right_one(seeing, image, complaint):
    with pytest.raises(WorldForgeError, match=complaint):
        chunk(LeRobotProvider(checkpoint=str(seeing[0])), observation={STATE: [1, 2], IMAGE: image})


def test_diffusion_is_seeded_and_sees_its_history():
    parts, provider = saved_policy("dp", DiffusionConfig), LeRobotProvider(checkpoint="dp", seed=5)
    older, seen = observation(1), observation(2)
    torch.manual_seed(5)
    assert directly(parts, seen) == chunk(provider, observation=seen)
    assert chunk(provider, observation=seen, seed=6) != chunk(provider, observation=seen)
    parts[0].reset()
    directly(parts, older)
    torch.manual_seed(5)
    parts[0].drop_queued_actions()
    expected = directly(parts, seen)
    assert chunk(provider, observation={k: np.stack([older[k], seen[k]]) for k in seen}) == expected
    previous, now = (
        {"state": each[STATE], "environment_state": each[SCENE]} for each in (older, seen)
    )
    assert chunk(provider, previous=previous, **now) == expected


def test_vqbet_gives_a_whole_chunk_from_its_history(monkeypatch):
    parts = saved_policy("bet", VQBeTConfig, (STATE, IMAGE), n_obs_steps=3)
    provider = LeRobotProvider(checkpoint="bet", seed=5)
    *older, seen = history = [observation(n, (STATE, IMAGE)) for n in range(3)]
    torch.manual_seed(5)
    alone = directly(parts, seen)
    parts[0].reset()
    for each in older:
        directly(parts, each, count=1)
    parts[0].drop_queued_actions()
    torch.manual_seed(5)
    expected = directly(parts, seen)
    assert expected != alone
    stacked = {name: np.stack([each[name] for each in history]) for name in seen}
    assert chunk(provider, observation=stacked) == expected
    passes, forward = [], VQBeTModel.forward
    monkeypatch.setattr(VQBeTModel, "forward", lambda *a, **k: passes.append(1) or forward(*a, **k))
    assert chunk(provider, observation=seen) == alone
    assert len(passes) == 1


def test_smolvla_takes_one_camera_of_any_size_and_its_task():
    parts = saved_policy("vla", SmolVLAConfig, (STATE, *CAMERAS), empty_cameras=1)
    provider, state = LeRobotProvider(checkpoint="vla"), observation()[STATE]
    frame = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    image = np.ascontiguousarray(frame.transpose(2, 0, 1)) / np.float32(255)
    torch.manual_seed(0)
    expected = directly(parts, {STATE: state, CAMERAS[1]: image}, task=PUSHT_TASK)
    for info in (
        {"observation": {STATE: state, CAMERAS[1]: image}, "task": PUSHT_TASK},
        {"observation": {STATE: state, CAMERAS[1]: frame, "task": PUSHT_TASK}},
        {"observation": {"agent_pos": state, "pixels": frame}, "instruction": PUSHT_TASK},
        {"state": state, "frame": frame, "instruction": PUSHT_TASK},
    ):
        assert chunk(provider, **info) == expected
    assert chunk(provider, state=state, frame=frame, instruction="") != expected
    with pytest.raises(WorldForgeError, match="reads an instruction, and the task has none"):
        chunk(provider, state=state, frame=frame)
    told = LeRobotProvider(checkpoint="vla", instruction=PUSHT_TASK, chunk_steps=2)
    assert chunk(told, observation={STATE: state, CAMERAS[0]: image}, task="no") == expected[:2]
    assert "tokenizer/tokenizer.json" in provider.runtime_manifest()["files"]


def test_numpys_integers_are_integers():
    saved_policy("dp", DiffusionConfig)
    provider, seen = LeRobotProvider(checkpoint="dp"), observation()
    given = chunk(provider, observation=seen, seed=np.int64(6), action_horizon=np.int32(2))
    assert given == chunk(provider, observation=seen, seed=6)[:2]
    for wrong in ({"seed": True}, {"seed": 1.0}, {"action_horizon": np.int64(0)}):
        with pytest.raises(WorldForgeError, match="must be an integer"):
            chunk(provider, observation=seen, **wrong)


@pytest.mark.parametrize(("which", "lacking"), [(0, STATE), (1, "action")])
def test_a_processor_without_statistics_is_refused(which, lacking):
    config = saved_policy("act")[0].config
    make_pre_post_processors(config)[which].save_pretrained("act")
    with pytest.raises(ProviderError, match=f"no statistics for {lacking}"):
        LeRobotProvider(checkpoint="act").warmup()


def test_processors_need_no_statistics_or_device_that_they_do_not_use():
    policy = saved_policy("act")[0]
    modes = policy.config.normalization_mapping
    modes |= dict.fromkeys(modes, NormalizationMode.IDENTITY)
    before, after = make_pre_post_processors(policy.config)
    after.steps = after.steps[:1]
    for part in (before, after):
        part.save_pretrained("act")
    expected = directly((policy, before, after), observation())
    assert chunk(LeRobotProvider(checkpoint="act"), observation=observation()) == expected


@pytest.mark.parametrize("kind", [{}, {"kind": DiffusionConfig}])
def test_threads_get_what_one_thread_gets(kind, monkeypatch):
    def set_and_yield(step, name, value):
        object.__setattr__(step, name, value)
        time.sleep(0.001)  # Lets another thread overwrite what a step has put aside.

    monkeypatch.setattr(ProcessorStep, "__setattr__", set_and_yield, raising=False)
    saved_policy("policy", **kind)
    provider = LeRobotProvider(checkpoint="policy")
    alone = [chunk(provider, observation=observation(n)) for n in range(12)]
    with ThreadPoolExecutor(4) as pool:
        assert (
            list(pool.map(lambda n: chunk(provider, observation=observation(n)), range(12)))
            == alone
        )


def test_a_checkpoint_from_a_gpu_loads_and_downloads_no_backbone(seeing, monkeypatch):
    shutil.copytree(seeing[0], "gpu")
    for name in ("config.json", "policy_preprocessor.json", "policy_postprocessor.json"):
        edit(f"gpu/{name}", lambda text: text.replace('"cpu"', '"cuda"'))
    backbone = {"pretrained_backbone_weights": "ResNet18_Weights.IMAGENET1K_V1"}
    edit("gpu/config.json", lambda text: json.dumps(json.loads(text) | backbone))
    monkeypatch.setenv("TORCH_HOME", "torch-home")
    monkeypatch.delattr(torch.hub, "download_url_to_file")
    seen = observation(names=(STATE, IMAGE))
    assert chunk(LeRobotProvider(checkpoint="gpu"), observation=seen) == directly(seeing[1], seen)


def test_what_cannot_be_loaded_whole_is_refused():
    saved_policy("act")
    for options, complaint in (
        ({"policy_type": "pi0"}, "of the type act"),
        ({"device": "cuda:9"}, "cuda:9"),
        ({"chunk_steps": 7}, "LeRobot refuses chunk_steps=7"),
    ):
        with pytest.raises(ProviderError, match=complaint):
            LeRobotProvider(checkpoint="act", **options).warmup()
    weights = load_file("act/model.safetensors")
    lost, _ = weights.popitem()
    save_file(weights, "act/model.safetensors")
    with pytest.raises(RuntimeError, match=lost):
        LeRobotProvider(checkpoint="act").warmup()
    Path("act/policy_preprocessor.json").unlink()
    with pytest.raises(ProviderError, match="no processor files"):
        LeRobotProvider(checkpoint="act").warmup()


def test_a_hub_checkpoint_is_benchmarked_from_its_variables():
    saved_policy("act")
    env = {"LEROBOT_POLICY": "lab/act", "LEROBOT_CACHE_DIR": cached_as("lab/act", "act"), **OFFLINE}
    report = wf("benchmark", "--provider", "lerobot", "--format", "json", env=env).json
    assert report["results"][0]["success_count"] == 5
    manifest = report["provenance"]["runtime_manifests"]["lerobot"]
    assert (manifest["revision"], manifest["device"], manifest["policy_type"]) == (
        COMMIT,
        "cpu",
        "act",
    )
    assert {"model.safetensors", "policy_postprocessor.json"} < manifest["files"].keys()
    for library in (torch, torchvision, diffusers):
        assert library.__version__.startswith(manifest["versions"][library.__name__])


def test_a_step_of_a_training_run_is_a_checkpoint():
    parts = saved_policy("act/checkpoints/001000/pretrained_model")
    provider = LeRobotProvider(checkpoint="act/checkpoints/001000")
    assert chunk(provider, observation=observation()) == directly(parts, observation())
    assert "model.safetensors" in provider.runtime_manifest()["files"]
    with pytest.raises(ProviderError, match=r"no config\.json"):
        LeRobotProvider(checkpoint="act/checkpoints").warmup()


@pytest.mark.parametrize("inner", ["", "pretrained_model"])
def test_a_download_takes_what_the_processors_name_and_no_training_state(inner, monkeypatch):
    parts, snapshot = saved_policy(Path("remote", inner)), Path(COMMIT)
    state = {path.relative_to("remote") for path in Path("remote").rglob("*")}
    for name in ("training_state/optimizer_state.safetensors", "models/old/model.safetensors"):
        Path("remote", name).parent.mkdir(parents=True)
        Path("remote", name).touch()

    def download(_, allow_patterns, **__):
        names = [path.relative_to("remote").as_posix() for path in Path("remote").rglob("*.*")]
        for name in filter_repo_objects(names, allow_patterns=allow_patterns):
            (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(Path("remote", name), snapshot / name)
        return str(snapshot)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    provider = LeRobotProvider(checkpoint="lab/act")
    assert chunk(provider, observation=observation()) == directly(parts, observation())
    assert {path.relative_to(snapshot) for path in snapshot.rglob("*")} == state


@pytest.mark.parametrize("kind", [{}, {"kind": DiffusionConfig}])
def test_it_conforms(kind):
    saved_policy("policy", **kind)
    assert_conforms(LeRobotProvider(checkpoint="policy"))
