import json
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from stable_worldmodel.policy import AutoCostModel
from stable_worldmodel.wm.lewm import LeWM
from stable_worldmodel.wm.loss import SIGReg
from stable_worldmodel.wm.utils import load_pretrained

import torch
from support.commands import wf
from support.hub import COMMIT, OFFLINE, cached_as
from support.tiny_lewm import PARTS, config_of, new_model, saved_model
from worldforge_host import ProviderError, WorldForgeError
from worldforge_host.testing import assert_conforms
from worldforge_provider_leworldmodel import LeWorldModelProvider


def inputs(seed=0, frames=1, count=6):
    chance = np.random.default_rng(seed)
    shapes = {
        "pixels": (1, 1, frames, 3, 16, 16),
        "goal": (1, 1, 1, 3, 16, 16),
        "action": (1, 1, frames, 10),
    }
    info = {name: chance.standard_normal(shape, "f4") for name, shape in shapes.items()}
    return {"info": info, "action_candidates": chance.standard_normal((1, count, 4, 10), "f4")}


def directly(model, info, action_candidates):
    tensors = {name: torch.from_numpy(value) for name, value in info.items()}
    with torch.inference_mode():
        return model.eval().get_cost(tensors, torch.from_numpy(action_candidates))[0].tolist()


def scores(provider, **given):
    return provider.score_actions(**given or inputs()).scores


def values(result):
    return np.array([action.parameters["values"] for action in result.actions], "f4")


@pytest.fixture
def folder():
    return saved_model()


@pytest.fixture
def provider(folder):
    return LeWorldModelProvider(checkpoint=folder)


def test_costs_are_the_librarys_own_for_each_new_input(folder, provider):
    model = load_pretrained(folder, cache_dir="models")
    for seed, frames in enumerate((1, 1, 3)):
        given = inputs(seed, frames)
        result, expected = provider.score_actions(**given), directly(model, **given)
        assert (result.scores, result.best_score) == (expected, min(expected))
        assert len(set(expected)) == 6
        as_json = {name: value.tolist() for name, value in given["info"].items()}
        candidates = given["action_candidates"][0].tolist()
        assert scores(provider, info=as_json, action_candidates=candidates) == expected


def test_it_needs_no_get_cost(provider, monkeypatch):
    expected = scores(provider)
    monkeypatch.delattr(LeWM, "get_cost")
    assert scores(provider) == expected
    with pytest.raises(ProviderError, match="give one frame"):
        scores(provider, **inputs(frames=2))


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        (
            "pixels",
            np.zeros((1, 1, 1, 3, 16, 16), "u1"),
            r"float32 .*frames, 3, 16, 16\).*not uint8",
        ),
        ("pixels", np.full((1, 3, 16, 16), 200).tolist(), "from -10 to 10"),
        ("pixels", np.zeros((1, 1, 1, 3, 32, 32)), r"with \(1, 1, 1, 3, 32, 32\)"),
        ("pixels", np.zeros((6, 6, 1, 3, 16, 16)), r"with \(6, 6,"),
        ("pixels", np.random.default_rng(0).random((1, 6, 1, 3, 16, 16)), "same for all"),
        ("pixels", np.zeros((5, 3, 16, 16)), "5 steps at least"),
        ("goal", None, "goal .* is missing"),
        ("action_candidates", np.full((1, 6, 4, 10), np.nan), "finite"),
        ("action_candidates", np.zeros((6, 6, 4, 10)), r"\(1, candidates, steps, 10\)"),
    ],
)
def test_what_the_library_would_take_silently_is_refused(provider, name, value, complaint):
    given = inputs()
    (given if name in given else given["info"])[name] = value
    with pytest.raises(WorldForgeError, match=complaint):
        scores(provider, **given)


def test_threads_get_what_one_thread_gets(provider):
    def both(seed):
        given = inputs(seed)
        return provider.score_actions(**given), provider.select_actions(info=given["info"])

    alone = list(map(both, range(8)))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(both, range(8))) == alone


def test_a_plan_costs_what_it_says_and_less_than_chance(provider):
    info = inputs(frames=2)["info"]
    result = provider.select_actions(info=info)
    whole = np.concatenate([info["action"][0, 0, :1], values(result)])
    by_chance = np.random.default_rng(1).standard_normal((64, 6, 10))
    by_chance[:, 0] = whole[0]
    planned, *others = scores(provider, info=info, action_candidates=np.stack([whole, *by_chance]))
    assert planned == pytest.approx(result.metadata["cost"], rel=1e-4)
    assert planned < min(others)


def test_a_tasks_targets_become_moves_and_back(folder):
    provider = LeWorldModelProvider(checkpoint=folder, move_mean=[0.1, 0.0], move_std=[0.2, 0.5])
    frames = {
        name: np.full((40, 40, 3), level, "u1")
        for name, level in (("frame", 255), ("goal_frame", 0))
    }
    task = {**frames, "state": [100, 200], "action_bounds": [[-1e4, -1e4], [1e4, 1e4]]}
    mean, std = (
        np.reshape(each, (1, 3, 1, 1)) for each in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    )
    own = {
        "pixels": (np.ones((1, 3, 16, 16)) - mean) / std,
        "goal": (np.zeros((1, 3, 16, 16)) - mean) / std,
    }
    moves = [[[2.0, 0.0, -0.5, 1.0, *[-0.5, 0.0] * 3]]]
    expected = scores(provider, info=own, action_candidates=moves)
    assert scores(
        provider, info=task, action_candidates=[[[150, 200], [150, 250]]]
    ) == pytest.approx(expected, rel=1e-4)
    plan = provider.select_actions(info=task)
    assert values(plan).shape == (25, 2)
    assert scores(provider, info=task, action_candidates=values(plan)[None]) == pytest.approx(
        [plan.metadata["cost"]], rel=1e-4
    )


def test_a_plan_is_costed_within_the_tasks_bounds(provider):
    frame, goal = np.random.default_rng(0).integers(0, 256, (2, 16, 16, 3), "u1")
    task = {"frame": frame, "goal_frame": goal, "state": [5, 500]}
    task["action_bounds"] = [[0, 0], [512, 512]]
    plan = provider.select_actions(info=task)
    assert 0 <= values(plan).min() <= values(plan).max() <= 512
    assert scores(provider, info=task, action_candidates=values(plan)[None]) == pytest.approx(
        [plan.metadata["cost"]], rel=1e-4
    )


def test_a_seed_may_be_numpys_integer(provider):
    def plan(seed):
        return provider.select_actions(info=inputs()["info"] | {"seed": seed})

    assert plan(np.int64(3)) == plan(3) != plan(4)
    with pytest.raises(WorldForgeError, match="must be an integer"):
        plan(True)


def test_an_image_size_may_be_a_pair_if_it_is_square(provider):
    configs = {f"w{width}": config_of(image_size=[16, width]) for width in (16, 24)}
    square, wide = (
        saved_model(name, config, new_model(config | {"_convert_": "all"}))
        for name, config in configs.items()
    )
    assert scores(LeWorldModelProvider(checkpoint=square)) == scores(provider)
    with pytest.raises(ProviderError, match=r"must be square, not \[16, 24\]"):
        LeWorldModelProvider(checkpoint=wide).warmup()


def test_a_pickle_loads_only_if_it_is_trusted():
    torch.save(torch.nn.ModuleDict({"model": new_model(config_of())}), "run_object.ckpt")
    with pytest.raises(ProviderError, match=r"pickle.*trust_checkpoint"):
        scores(LeWorldModelProvider(checkpoint="run"))
    provider = LeWorldModelProvider(checkpoint="run", trust_checkpoint=True)
    assert scores(provider) == directly(AutoCostModel("run", cache_dir="."), **inputs())


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("ran").absolute(),)


def test_neither_config_nor_weights_can_run_code(folder):
    config, weights = Path(folder, "config.json"), Path(folder, "weights.pt")
    torch.save({"a": Trap()}, weights)
    with pytest.raises(ProviderError, match="holds more than tensors") as refusal:
        scores(LeWorldModelProvider(checkpoint=folder))
    assert "weights_only" not in "".join(traceback.format_exception(refusal.value))
    config.write_text(
        json.dumps(config_of() | {"extra": [{"_target_": "os.mkdir", "_args_": ["ran"]}]})
    )
    with pytest.raises(ProviderError, match=r"would call 'os\.mkdir'"):
        scores(LeWorldModelProvider(checkpoint=folder))
    assert not Path("ran").exists()


def test_the_published_layout_loads(folder, provider):
    """Its encoder is stable-pretraining's, with the weight names of transformers 4."""
    expected, config = scores(provider), config_of()
    sizes = config["encoder"]["config"] | {"_target_": "stable_pretraining.backbone.utils.vit_hf"}
    config["encoder"] = sizes | {"size": "tiny", "pretrained": False, "use_mask_token": False}
    Path(folder, "config.json").write_text(json.dumps(config))
    old_names = {
        "layers.0.attention.q_proj": "encoder.layer.0.attention.attention.query",
        "layers.0.attention.k_proj": "encoder.layer.0.attention.attention.key",
        "layers.0.attention.v_proj": "encoder.layer.0.attention.attention.value",
        "layers.0.attention.o_proj": "encoder.layer.0.attention.output.dense",
        "layers.0.mlp.fc1": "encoder.layer.0.intermediate.dense",
        "layers.0.mlp.fc2": "encoder.layer.0.output.dense",
        "layers.0.layernorm_before": "encoder.layer.0.layernorm_before",
        "layers.0.layernorm_after": "encoder.layer.0.layernorm_after",
    }
    weights = torch.load(Path(folder, "weights.pt"))
    for new, old in old_names.items():
        for part in ("weight", "bias"):
            weights[f"encoder.{old}.{part}"] = weights.pop(f"encoder.{new}.{part}")
    torch.save(weights, Path(folder, "weights.pt"))
    assert scores(LeWorldModelProvider(checkpoint="lewm", cache_dir=Path("models"))) == expected


PAPERS_NAMES = {"LeWM": "JEPA", "Predictor": "ARPredictor"}


def test_a_config_from_the_papers_repository_loads(folder, provider):
    expected, config = scores(provider), Path(folder, "config.json")
    text = config.read_text().replace(f"{PARTS}.module", "module").replace(PARTS, "jepa")
    for ours, theirs in PAPERS_NAMES.items():
        text = text.replace(f'.{ours}"', f'.{theirs}"')
    config.write_text(text)
    assert all(f'"{name}"' in text for name in ("jepa.JEPA", "module.ARPredictor", "module.MLP"))
    for trust in (False, True):
        assert scores(LeWorldModelProvider(checkpoint=folder, trust_checkpoint=trust)) == expected


def test_a_pickle_from_the_papers_repository_loads(provider, monkeypatch):
    """Its classes are in top-level files, and keep none of their sizes as attributes."""
    model, files = new_model(config_of()), {name: ModuleType(name) for name in ("jepa", "module")}
    for layer in model.modules():
        if (kind := type(layer)).__module__.startswith(PARTS):
            file = "jepa" if kind is LeWM else "module"
            name = PAPERS_NAMES.get(kind.__name__, kind.__name__)
            renamed = type(name, (torch.nn.Module,), {"__module__": file})
            layer.__class__ = vars(files[file]).setdefault(name, renamed)
            for size in ("input_dim", "num_frames", "emb_dim", "hidden_dim", "output_dim"):
                vars(layer).pop(size, None)
    with monkeypatch.context() as saving:
        for name, file in files.items():
            saving.setitem(sys.modules, name, file)
        torch.save(model, "run_object.ckpt")
        vars(files["module"])["Gone"] = gone = type("Gone", (), {"__module__": "module"})
        torch.save(gone(), "other_object.ckpt")
    assert scores(LeWorldModelProvider(checkpoint="run", trust_checkpoint=True)) == scores(provider)
    with pytest.raises(ProviderError, match="needs code that is not installed"):
        scores(LeWorldModelProvider(checkpoint="other", trust_checkpoint=True))


def blobs(places):
    grid = torch.linspace(-1, 1, 16)
    across, down = (((grid - places[..., axis, None]) ** 2) for axis in (0, 1))
    return (
        torch.exp(-(across[..., None, :] + down[..., None]) / 0.3)[..., None, :, :].expand(
            *places.shape[:-1], 3, 16, 16
        )
        * 3
    )


def test_a_trained_model_ranks_moves_by_where_they_end():
    config = config_of(action_width=2)
    model, regulariser = new_model(config), SIGReg(num_proj=64)
    optimiser = torch.optim.AdamW(model.parameters(), 2e-3)
    for _ in range(400):
        start, move = torch.rand(32, 1, 2) - 0.5, torch.randn(32, 1, 2)
        seen = model.encode(
            {"pixels": blobs(torch.cat([start, start + move / 4], dim=1)), "action": move}
        )
        error = model.predict(seen["emb"][:, :1], seen["act_emb"]) - seen["emb"][:, 1:]
        (error.square().mean() + 0.09 * regulariser(seen["emb"].transpose(0, 1))).backward()
        optimiser.step()
        optimiser.zero_grad()
    provider, correlations = LeWorldModelProvider(checkpoint=saved_model("blob", config, model)), []
    for start, goal in (torch.rand(10, 2, 1, 2) - 0.5) * 0.8:
        moves = torch.randn(32, 1, 2)
        costs = scores(
            provider, info={"pixels": blobs(start), "goal": blobs(goal)}, action_candidates=moves
        )
        distances = (start + moves[:, 0] / 4 - goal).norm(dim=1).tolist()
        correlations.append(
            np.corrcoef([np.argsort(np.argsort(each)) for each in (costs, distances)])[0, 1]
        )
    assert np.mean(correlations) > 0.5


def test_a_hub_checkpoint_is_benchmarked_from_its_variables(folder):
    env = {
        "LEWM_POLICY": "lab/lewm",
        "LEWORLDMODEL_CACHE_DIR": cached_as("lab/lewm", folder),
        **OFFLINE,
    }
    report = wf("benchmark", "--provider", "leworldmodel", "--format", "json", env=env).json
    assert [(each["operation"], each["success_count"]) for each in report["results"]] == [
        ("score", 5),
        ("policy", 5),
    ]
    manifest = report["provenance"]["runtime_manifests"]["leworldmodel"]
    assert (manifest["revision"], sorted(manifest["files"])) == (
        COMMIT,
        ["config.json", "weights.pt"],
    )
    assert "stable-worldmodel" in manifest["versions"]


def test_it_conforms(provider):
    assert_conforms(provider)
