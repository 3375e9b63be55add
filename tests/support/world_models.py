"""World models with known faults, and the physics that they get right, written from the manuals."""

import gymnasium
import numpy as np


def swing(observations, actions, gravity=10.0):
    cos, sin, speed = np.tile(observations[-1].astype(float), (len(actions), 1)).T
    angle, path = np.arctan2(sin, cos), []
    for torque in actions[:, :, 0].T:
        speed = np.clip(speed + (1.5 * gravity * np.sin(angle) + 3 * torque) * 0.05, -8, 8)
        angle = angle + 0.05 * speed
        path.append(np.stack([np.cos(angle), np.sin(angle), speed], axis=1))
    return np.stack(path, axis=1)


def exact(observations, actions):
    return swing(observations, actions)


def ignores(observations, actions):
    return swing(observations, 0 * actions)


def wrong_sign(observations, actions):
    return swing(observations, -actions)


def half_gravity(observations, actions):
    return swing(observations, actions, gravity=5.0)


def delayed(actions):
    return np.concatenate([0 * actions[:, :1], actions[:, :-1]], axis=1)


def late(observations, actions):
    return swing(observations, delayed(actions))


def swing_cost(observations, actions):
    angle = np.arctan2(observations[..., 1], observations[..., 0])
    return angle**2 + 0.1 * observations[..., 2] ** 2 + 0.001 * actions[..., 0] ** 2


def cart(observations, actions):
    """CartPole-v1."""
    place, speed, angle, spin = np.tile(observations[-1].astype(float), (len(actions), 1)).T
    path = []
    for force in (20.0 * actions - 10).T:
        push = (force + 0.05 * spin**2 * np.sin(angle)) / 1.1
        turn = (9.8 * np.sin(angle) - np.cos(angle) * push) / (
            0.5 * (4 / 3 - 0.1 * np.cos(angle) ** 2 / 1.1)
        )
        place, speed = place + 0.02 * speed, speed + 0.02 * (push - turn * np.cos(angle) / 22)
        angle, spin = angle + 0.02 * spin, spin + 0.02 * turn
        path.append(np.stack([place, speed, angle, spin], axis=1))
    return np.stack(path, axis=1)


def cart_cost(observations, actions):
    return observations[..., 2] ** 2 + 0.01 * observations[..., 0] ** 2


class Latent:
    """Pendulum-v1 in another basis. With a `scale` of 0, the encoder has collapsed."""

    def __init__(self, scale=1.0, change=lambda actions: actions):
        self.basis, self.change = scale * np.random.default_rng(0).normal(size=(3, 5)), change

    def encode(self, observations):
        return observations @ self.basis

    def rollout(self, observations, actions):
        return {"latent": self.encode(swing(observations, self.change(actions)))}


SIDE = 16


def draw(places):
    """Pictures of a blob at each place (..., 2). The first pixel's colour holds the place."""
    rows, columns = np.mgrid[:SIDE, :SIDE] * 256 / SIDE
    y, x = (places[..., axis, None, None] for axis in (0, 1))
    glow = 255 * np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / 20_000)
    frames = np.repeat(glow[..., None], 3, axis=-1).astype(np.uint8)
    frames[..., 0, 0, :2] = places
    return frames


def slide(place, actions):
    path = []
    for action in actions.swapaxes(0, 1):
        path.append(place := np.clip(place + np.round(12 * action), 0, 255))
    return np.stack(path, axis=1)


class Blob(gymnasium.Env):
    """A blob that actions push about, seen as pixels, or in a dict with its place and a goal."""

    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def __init__(self, as_dict=False):
        self.as_dict = as_dict

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.integers(60, 200, 2).astype(float)
        return self.observe(), {}

    def step(self, action):
        self.place = slide(self.place, action[None, None])[0, 0]
        gap = float(np.linalg.norm(self.place - 30))
        return self.observe(), -gap, False, False, {"success": gap < 15}

    def observe(self):
        frame = draw(self.place)
        return {"camera": frame, "place": self.place, "task": "go"} if self.as_dict else frame


def blob(observations, actions):
    if isinstance(observations, dict):
        places = slide(observations["place"][-1], actions)
        return {"camera": draw(places), "place": places}
    return draw(slide(observations[-1, 0, 0, :2].astype(float), actions))
