import numpy as np
import pytest
from stable_worldmodel.wm.utils import load_pretrained
from torchvision.transforms import v2

import torch
from support.swm_pusht import SCALER, STATISTICS, TRANSFORM
from support.tiny_lewm import saved_model
from worldforge_host import BenchmarkInputs, WorldForgeError
from worldforge_host.testing import check_provider
from worldforge_provider_leworldmodel import LeWorldModelProvider

FRAMES = np.random.default_rng(0).integers(0, 256, (40, 24, 24, 3), "u1")
ACTIONS = np.random.default_rng(1).uniform(-1, 1, (4, 20, 2))
BOX = {"type": "Box", "shape": [2]}


@pytest.fixture
def folder():
    return saved_model()


def prepared(frames):
    """As the paper's evaluation does: normalise, and then resize."""
    return torch.stack([v2.Resize(16)(TRANSFORM(frame)) for frame in frames])


@pytest.mark.parametrize("context", [1, 3])
def test_latents_are_the_librarys_own(forge, folder, context):
    forge.register(LeWorldModelProvider(checkpoint=folder, context=context, **STATISTICS))
    past = np.random.default_rng(2).uniform(-1, 1, (5 * context - 5, 2))
    seen = {"camera": {"front": FRAMES[:context]}, "state": np.zeros((context, 3))}
    predicted = forge.rollout("leworldmodel", seen, ACTIONS, past_actions=past).latent
    steps = [SCALER.transform([*past, *sequence]).reshape(-1, 10) for sequence in ACTIONS]
    model = load_pretrained(folder, cache_dir="models").eval()
    with torch.inference_mode():
        info = {"pixels": prepared(FRAMES[:context])[None, None]}
        expected = model.rollout(info, torch.tensor(np.array([steps])))["predicted_emb"][0]
        encoded = model.encode({"pixels": prepared(FRAMES)[None]})["emb"][0]
    assert predicted == pytest.approx(expected[:, context:].numpy(), abs=1e-5)
    assert predicted.shape == (4, 4, 32)
    assert forge.encode("leworldmodel", FRAMES) == pytest.approx(encoded.numpy(), abs=1e-5)


def test_a_score_is_the_distance_of_the_last_latent_from_the_goals(folder):
    provider = LeWorldModelProvider(checkpoint=folder, image_key="side", **STATISTICS)
    seen = {"top": FRAMES[2], "side": FRAMES[0], "goal": FRAMES[1]}
    info = {"observation": seen, "action_space": BOX}
    ends = provider.rollout({"side": FRAMES[:1]}, ACTIONS)["latent"][:, -1]
    expected = np.square(ends - provider.encode({"side": FRAMES[1:2]})).sum(axis=1)
    assert provider.score_actions(info=info, action_candidates=ACTIONS).scores == pytest.approx(
        expected, rel=1e-5
    )


@pytest.mark.parametrize(
    ("options", "seen", "actions", "complaint"),
    [
        ({}, FRAMES[:1], ACTIONS, r"give the options move_mean and move_std .* for PushT"),
        (STATISTICS, FRAMES[:1], ACTIONS * 512, "gym-pusht takes targets"),
        (STATISTICS, FRAMES[:1], ACTIONS[:, :7], "7 actions are not whole steps of 5"),
        (STATISTICS, FRAMES[:2], ACTIONS, "past_actions .* is missing"),
        (STATISTICS, FRAMES[:1] / 255, ACTIONS, "uint8"),
        (STATISTICS, np.zeros((1, 7)), ACTIONS, r"has observation \(7,\).*from_pixels"),
        (STATISTICS, {"a": FRAMES[:1], "b": FRAMES[:1]}, ACTIONS, r"b \(24, 24, 3\).*image_key"),
        (
            {"move_mean": [0], "move_std": [1]},
            FRAMES[:1],
            ACTIONS[..., :1],
            "Set the option stride=10",
        ),
        (
            {"move_mean": [0], "move_std": [1, 2, 3]},
            FRAMES[:1],
            ACTIONS,
            "has 2 values, but move_mean has 1 and",
        ),
    ],
)
def test_what_does_not_fit_the_model_is_refused(folder, options, seen, actions, complaint):
    with pytest.raises(WorldForgeError, match=complaint):
        LeWorldModelProvider(checkpoint=folder, **options).rollout(seen, actions)


@pytest.mark.parametrize(
    ("seen", "space", "complaint"),
    [
        (FRAMES[0], BOX, "and the image `goal`"),
        ({"pixels": FRAMES[0], "goal": FRAMES[1]}, {"type": "Discrete"}, "only for a Box"),
    ],
)
def test_a_plan_needs_a_goal_and_continuous_actions(folder, seen, space, complaint):
    provider = LeWorldModelProvider(checkpoint=folder, **STATISTICS)
    with pytest.raises(WorldForgeError, match=complaint):
        provider.select_actions(info={"observation": seen, "action_space": space})


def test_it_conforms_as_a_world_model(folder):
    provider = LeWorldModelProvider(checkpoint=folder, samples=4, rounds=1, **STATISTICS)
    inputs = BenchmarkInputs(rollout_info={"observations": FRAMES[:1], "actions": ACTIONS})
    results = check_provider(provider, inputs=inputs)
    assert [result for result in results if result.status == "failed"] == []
    assert {"rollout", "encode"} <= {one.operation for one in results if one.status == "passed"}


@pytest.mark.parametrize("option", ["move_mean", "move_std"])
def test_half_of_the_statistics_is_refused(option):
    with pytest.raises(WorldForgeError, match="both move_mean and move_std"):
        LeWorldModelProvider(**{option: [0.2]})
