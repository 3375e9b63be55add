import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

import torch
from support.commands import wf
from support.hub import COMMIT, OFFLINE, cached_as
from support.tiny_lerobot import IMAGE, SCENE, STATE, DiffusionConfig, saved_policy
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


def directly(parts, seen, count=4):
    policy, before, after = parts
    tensors = {name: torch.from_numpy(value) for name, value in seen.items()}
    return [after(policy.select_action(before(tensors)))[0].tolist() for _ in range(count)]


def act(provider, **info):
    return [each.parameters["values"] for each in provider.select_actions(info=info).actions]


def edit(file, change):
    Path(file).write_text(change(Path(file).read_text()))


def test_each_call_is_the_librarys_own_chunk_in_real_units():
    parts, provider = saved_policy("act"), LeRobotProvider(checkpoint="act")
    for seed in range(3):  # A queue would answer the later ones with what the first left in it.
        seen = observation(seed)
        expected = directly(parts, seen)
        assert act(provider, observation=seen) == expected
        as_json = {name: value.tolist() for name, value in seen.items()}
        assert act(provider, observation=as_json, action_horizon=1) == expected[:1]
        assert np.min(expected) > 100
    provider._policy.kind = "any other"
    assert [act(provider, observation=seen) for _ in range(2)] == [expected] * 2


def test_images_and_the_frames_of_a_task_work(seeing):
    folder, parts = seeing
    provider, seen = LeRobotProvider(checkpoint=str(folder)), observation(names=(STATE,))
    frame = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    seen[IMAGE] = np.ascontiguousarray(frame.transpose(2, 0, 1)) / np.float32(255)
    expected = directly(parts, seen)
    assert act(provider, observation={k: v.astype("f8") for k, v in seen.items()}) == expected
    assert np.allclose(act(provider, state=seen[STATE], frame=frame), expected)
    assert len(act(provider, state=seen[STATE], frame=np.zeros((96, 96, 3), np.uint8))) == 4
    with pytest.raises(WorldForgeError, match=r"needs observation\.image"):
        act(provider, state=seen[STATE])


@pytest.mark.parametrize(
    ("image", "complaint"),
    [
        (np.zeros((3, 32, 32), np.uint8), r"float32 with the shape \(3, 32, 32\).*not uint8"),
        (np.full((3, 32, 32), 255.0), "from 0 to 1"),
        (np.zeros((3, 48, 48)), r"not float64 with \(3, 48, 48\)"),
        (np.zeros((32, 32, 3)), r"with \(32, 32, 3\)"),
        (np.full((3, 32, 32), np.nan), "finite"),
        (None, "is missing"),
    ],
)
def test_a_wrong_image_is_refused_with_the_right_one(seeing, image, complaint):
    with pytest.raises(WorldForgeError, match=complaint):
        act(LeRobotProvider(checkpoint=str(seeing[0])), observation={STATE: [1, 2], IMAGE: image})


def test_diffusion_is_seeded_and_sees_its_history():
    parts, provider = saved_policy("dp", DiffusionConfig), LeRobotProvider(checkpoint="dp", seed=5)
    older, seen = observation(1), observation(2)
    torch.manual_seed(5)
    assert directly(parts, seen) == act(provider, observation=seen)
    assert act(provider, observation=seen, seed=6) != act(provider, observation=seen)
    parts[0].reset()
    directly(parts, older)
    torch.manual_seed(5)
    parts[0]._queues["action"].clear()
    expected = directly(parts, seen)
    assert act(provider, observation={k: np.stack([older[k], seen[k]]) for k in seen}) == expected
    previous, now = (
        {"state": each[STATE], "environment_state": each[SCENE]} for each in (older, seen)
    )
    assert act(provider, previous=previous, **now) == expected


@pytest.mark.parametrize("kind", [{}, {"kind": DiffusionConfig}])
def test_threads_get_what_one_thread_gets(kind):
    saved_policy("policy", **kind)
    provider = LeRobotProvider(checkpoint="policy")
    alone = [act(provider, observation=observation(n)) for n in range(12)]
    with ThreadPoolExecutor(4) as pool:
        assert (
            list(pool.map(lambda n: act(provider, observation=observation(n)), range(12))) == alone
        )


def test_a_checkpoint_from_a_gpu_loads_and_downloads_no_backbone(seeing, monkeypatch):
    shutil.copytree(seeing[0], "gpu")
    for name in ("config.json", "policy_preprocessor.json"):
        edit(f"gpu/{name}", lambda text: text.replace('"cpu"', '"cuda"'))
    backbone = {"pretrained_backbone_weights": "ResNet18_Weights.IMAGENET1K_V1"}
    edit("gpu/config.json", lambda text: json.dumps(json.loads(text) | backbone))
    monkeypatch.setenv("TORCH_HOME", "torch-home")
    monkeypatch.delattr(torch.hub, "download_url_to_file")
    seen = observation(names=(STATE, IMAGE))
    assert act(LeRobotProvider(checkpoint="gpu"), observation=seen) == directly(seeing[1], seen)


def test_what_cannot_be_loaded_whole_is_refused():
    saved_policy("act")
    for options, complaint in (
        ({"policy_type": "pi0"}, "of the type act"),
        ({"device": "cuda:9"}, "cuda:9"),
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
    assert torch.__version__.startswith(manifest["versions"]["torch"])


@pytest.mark.parametrize("kind", [{}, {"kind": DiffusionConfig}])
def test_it_conforms(kind):
    saved_policy("policy", **kind)
    assert_conforms(LeRobotProvider(checkpoint="policy"))
