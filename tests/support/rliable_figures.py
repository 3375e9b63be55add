"""Figures of rliable, which `tests/peers/test_rliable.py` holds against the library itself."""

import random

# By training seeds and tasks: what rliable 1.2.0 gives for `scores`, with 5,000 resamples.
RLIABLE = {
    (5, 26): {"mean": (0.75738674, 0.7217, 0.7938), "iqm": (0.76679943, 0.7199, 0.8173)},
    (10, 10): {"mean": (0.71540837, 0.6725, 0.7589), "iqm": (0.70007171, 0.6477, 0.7519)},
    (20, 50): {"mean": (0.74209971, 0.7278, 0.7565), "iqm": (0.73889553, 0.7215, 0.7562)},
}


def scores(seeds, tasks):
    draw = random.Random(seeds).random
    return [[task / tasks + draw() * draw() for _ in range(seeds)] for task in range(tasks)]
