"""Fine-tuned checkpoints, whose config is still their base's, against LeRobot's own action."""

from importlib.metadata import requires

import numpy as np
import pytest
from lerobot.envs.utils import preprocess_observation
from lerobot.policies.factory import make_pre_post_processors
from lerobot.processor import LiberoProcessorStep
from lerobot.utils.random_utils import set_seed
from packaging.requirements import Requirement
from scipy.spatial.transform import Rotation

import torch
from support.tiny_lerobot import CAMERAS, PUSHT_TASK, STATE, SmolVLAConfig, saved_policy, statistics
from worldforge_host import WorldForgeError
from worldforge_provider_lerobot import LeRobotProvider

TOP, WRIST, SIDE = np.random.default_rng(0).integers(0, 256, (3, 48, 48, 3), np.uint8)


def finetuned(cameras, width=2):
    """Save a SmolVLA whose base had three cameras and two numbers of state. Return its action."""
    policy = saved_policy("policy", SmolVLAConfig, (STATE, *CAMERAS))[0]
    stats = {"action": statistics((2,), 0, 1), STATE: statistics((width,), 0.1, 0.5)}
    stats |= dict.fromkeys(cameras.values(), statistics((3, 1, 1), 0.5, 0.2))
    before, after = make_pre_post_processors(policy.config, dataset_stats=stats)
    renames = {f"observation.images.{name}": feature for name, feature in cameras.items()}
    before.steps[0].rename_map = {old: new for old, new in renames.items() if old != new}
    for part in (before, after):
        part.save_pretrained("policy")

    def act(batch):
        set_seed(0)
        with torch.inference_mode():
            return after(policy.select_action(before(batch | {"task": [PUSHT_TASK]})))[0].numpy()

    return act


def ours(observation, **options):
    return LeRobotProvider(checkpoint="policy", **options).act(observation, instruction=PUSHT_TASK)


@pytest.mark.parametrize("names", [("top", "wrist"), ("camera1", "camera2")])
def test_a_camera_that_was_empty_in_training_stays_empty(names):
    theirs = finetuned(dict(zip(names, CAMERAS[:2], strict=True)))
    pixels = dict(zip(names, (TOP, WRIST), strict=True)) | {"side": SIDE}
    seen = {"agent_pos": np.ones(2), "pixels": pixels}
    assert np.array_equal(ours(seen), expected := theirs(preprocess_observation(seen)))
    assert not np.array_equal(ours(seen, inputs={CAMERAS[2]: "pixels.side"}), expected)


@pytest.mark.parametrize("pixels", [{"top": TOP, "side": SIDE}, {"side": SIDE}, SIDE])
def test_a_trained_camera_gets_no_frame_of_another_name(pixels):
    finetuned({"top": CAMERAS[0], "wrist": CAMERAS[1]})
    with pytest.raises(WorldForgeError, match=r"nothing says whether .*camera. is pixels"):
        ours({"agent_pos": np.ones(2), "pixels": pixels})


def test_the_state_has_the_width_of_the_statistics():
    theirs = finetuned({"top": CAMERAS[0]}, width=8)
    seen = {"agent_pos": np.arange(8.0), "pixels": {"top": TOP}}
    assert np.array_equal(ours(seen), theirs(preprocess_observation(seen)))
    with pytest.raises(WorldForgeError, match=r"observation\.state: state \(8\)"):
        ours(seen | {"agent_pos": np.ones(2)})
    LeRobotProvider(checkpoint="policy").warmup()


@pytest.mark.parametrize("wrist", ["image2", "wrist_image"])
def test_liberos_observation_needs_no_option(wrist):
    theirs = finetuned({"image": CAMERAS[0], wrist: CAMERAS[1]}, width=8)
    # More than half a turn, which only robosuite's convention leaves so.
    position, rotation, fingers = np.array([0.1, 0.2, 0.9]), [3.2, 0.1, -0.2], np.array([0.04, 0.0])
    hand = {"pos": position[None], "quat": Rotation.from_rotvec([rotation]).as_quat()}
    raw = {"pixels": {"image": TOP, wrist: WRIST}}
    raw["robot_state"] = {"eef": hand, "gripper": {"qpos": fingers[None]}}
    expected = theirs(LiberoProcessorStep().observation(preprocess_observation(raw)))
    seen = {"agentview": TOP[::-1, ::-1], "wrist": WRIST[::-1, ::-1]}
    seen["state"] = np.r_[position, rotation, fingers]
    seen["state.libero_controller_pose"] = np.zeros(6)
    assert ours(seen) == pytest.approx(expected, abs=1e-5)


def test_the_plugin_alone_brings_lerobots_bound_on_pyav():
    def needs(distribution, name):
        return [one for one in map(Requirement, requires(distribution)) if one.name == name]

    (lerobot,) = needs("worldforge-provider-lerobot", "lerobot")
    extras = [{"extra": extra} for extra in lerobot.extras]
    bounds = [av.specifier for av in needs("lerobot", "av") if any(map(av.marker.evaluate, extras))]
    assert any("18.1.1" not in bound for bound in bounds)
