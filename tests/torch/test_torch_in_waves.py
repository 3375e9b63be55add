"""An environment that draws from torch's global generator keeps its own stream in a wave."""

import torch
from support.batches import Right, Walk
from worldforge_host import evaluate


class Gusty(Walk):
    def step(self, action):
        self.state[0] += torch.rand(()).item()
        return super().step(action)


def test_the_batch_size_changes_no_return():
    alone, together = (
        evaluate(env=Gusty, policy=Right, seeds=range(4), num_envs=rows).results for rows in (1, 3)
    )
    assert [one.metrics["return"] for one in together] == [one.metrics["return"] for one in alone]
