"""stable-worldmodel's own PushT: its evaluation loop, and a world model that is the simulator."""

from types import SimpleNamespace

import gymnasium
import numpy as np
from sklearn.preprocessing import StandardScaler
from stable_worldmodel import PlanConfig, World
from stable_worldmodel.envs.pusht.env import PushT
from stable_worldmodel.policy import WorldModelPolicy
from stable_worldmodel.solver import CEMSolver
from torchvision.transforms import v2
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

import torch

MEAN, STD = np.array([-0.0087, 0.0068]), np.array([0.2019, 0.2002])
STATISTICS = {"move_mean": MEAN.tolist(), "move_std": STD.tolist()}
SCALER = StandardScaler().fit([MEAN - STD, MEAN + STD])
TRANSFORM = v2.Compose(
    [
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD),
    ]
)


class Reseeded(CEMSolver):
    """The host gives each plan a seed, where the library's one generator runs on."""

    seeds = ()

    def solve(self, *arguments, **keywords):
        self.torch_gen.manual_seed(next(self.seeds))
        return super().solve(*arguments, **keywords)


def evaluate(model, seeds, *, samples, elites, rounds, horizon, steps, size, **reset):
    """Run one episode of `World.evaluate`, and return what the environment was given and did."""
    taken = []

    class Noting(gymnasium.Wrapper):
        def step(self, action):
            returned = self.env.step(action)
            taken.append((np.array(action), returned[0]["state"], returned[1]))
            return returned

    solver = Reseeded(model.eval(), num_samples=samples, topk=elites, n_steps=rounds)
    solver.seeds = iter(seeds)
    plan = PlanConfig(horizon=horizon, receding_horizon=horizon, action_block=5)
    transform = {"pixels": TRANSFORM, "goal": TRANSFORM}
    world = World("swm/PushT-v1", 1, (size, size), steps, pre_wrappers=[Noting], resolution=size)
    world.set_policy(WorldModelPolicy(solver, plan, {"action": SCALER}, transform))
    world.evaluate(episodes=1, **reset)
    actions, states, rewards = map(np.array, zip(*taken, strict=True))
    return SimpleNamespace(actions=actions, states=states, rewards=rewards)


def motion_of(table):
    """All that a PushT's future depends on. Both libraries name their bodies alike."""
    return [
        {
            name: getattr(body, name)
            for name in ("angle", "position", "velocity", "angular_velocity")
        }
        for body in (table.agent, table.block)
    ]


def places_in(table):
    """The pusher and the block's corners, in pixels."""
    corners = sorted(tuple(corner) for part in table.block.shapes for corner in part.get_vertices())
    return np.ravel([table.agent.position, *map(table.block.local_to_world, corners)])


class Perfect(torch.nn.Module):
    """A LeWM whose latent is `places_in`, and which predicts by running the library's PushT.

    It recognises a frame among those in `seen`, which the test fills as frames are drawn.
    """

    seen = {}  # noqa: RUF012

    def __init__(self, image_size=96):
        super().__init__()
        self.encoder = SimpleNamespace(config=SimpleNamespace(image_size=image_size))
        self.action_encoder = SimpleNamespace(input_dim=10)
        self._table = PushT()
        self._table.reset(seed=0)

    @classmethod
    def see(cls, frame, table):
        cls.seen[frame.tobytes()] = motion_of(table)

    def encode(self, info):
        latents = [places_in(self._entered(self._recognised(image))) for image in info["pixels"][0]]
        return {"emb": torch.tensor(np.array(latents))[None]}

    def rollout(self, info, candidates):
        motion, paths = self._recognised(info["pixels"][0, 0, 0]), []
        actions = SCALER.inverse_transform(candidates.double().reshape(-1, 2))
        for steps in actions.reshape(*candidates.shape[1:3], 5, 2):
            paths.append([places_in(table := self._entered(motion))])
            for step in steps:
                for action in step:
                    table.step(action)
                paths[-1].append(places_in(table))
        return {"predicted_emb": torch.tensor(np.array(paths))[None]}

    def _recognised(self, image):
        levels = 255 * (
            image.permute(1, 2, 0).numpy() * IMAGENET_DEFAULT_STD + IMAGENET_DEFAULT_MEAN
        )
        if levels.min() < -1:  # The noise of a warm-up.
            return motion_of(self._table)
        return self.seen[levels.round().astype("u1").tobytes()]

    def _entered(self, motion):
        self._table._setup()  # A reset that does not draw the goal.
        for body, values in zip((self._table.agent, self._table.block), motion, strict=True):
            for name, value in values.items():
                setattr(body, name, value)
        return self._table
