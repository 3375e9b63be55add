import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from worldforge_host import evaluate

COLOUR = np.random.default_rng(0).integers(0, 256, (2, 12, 16, 3), dtype=np.uint8)
GREY = COLOUR[..., :1]


def first(frames):
    return np.moveaxis(frames, -1, 1)


def stack(frames):
    return np.stack([frames] * 4, axis=1)


LAYOUTS = {
    "channels last": (COLOUR, COLOUR),
    "channels first": (COLOUR, first(COLOUR)),
    "floats": (COLOUR, first(COLOUR) / 255),
    "stack": (COLOUR, stack(COLOUR)),
    "stack with channels first": (COLOUR, stack(first(COLOUR))),
    "stack in the channels": (COLOUR, np.tile(COLOUR, 3)),
    "grey": (GREY, GREY[..., 0]),
    "grey with a channel": (GREY, GREY),
    "grey with a channel first": (GREY, first(GREY)),
    "grey stack": (GREY, stack(GREY[..., 0])),
    "grey stack in the channels": (GREY, np.tile(GREY, 4)),
}


def result_on(frames, change):
    def model(observations, actions):
        return change(observations[None])

    np.savez("frames.npz", observations=frames[None], actions=np.zeros((1, 1, 1)))
    options = {"prediction.horizons": 1}
    return evaluate(dataset="frames.npz", model=model, episodes=1, options=options).results[0]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gets_scikit_images_figures_and_refuses_another_scale(layout):
    (before, after), frames = LAYOUTS[layout]
    metrics = result_on(frames, lambda same: same).metrics
    assert metrics["psnr@1"] == pytest.approx(peak_signal_noise_ratio(after, before))
    assert metrics["ssim@1"] == pytest.approx(structural_similarity(after, before, channel_axis=-1))
    rescaled = (lambda x: (x * 255).astype(np.uint8)) if layout == "floats" else lambda x: x / 255
    assert "the predicted images" in result_on(frames, rescaled).error


@pytest.mark.parametrize("frames", [COLOUR[:, 0, :, 0], COLOUR[:, :4, :, 0], COLOUR - 9.0])
def test_memory_and_tables_of_numbers_are_no_images(frames):
    metrics = result_on(frames, lambda same: same).metrics
    assert ("mse@1" in metrics, "psnr@1" in metrics) == (True, False)
