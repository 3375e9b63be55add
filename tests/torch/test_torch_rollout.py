import numpy as np

import torch
from worldforge_host import WorldForge


class Dynamics(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(2.0))

    def encode(self, observations):
        return (self.gain * torch.as_tensor(observations)).bfloat16()

    def rollout(self, observations, actions):
        steps = self.gain * torch.as_tensor(actions).cumsum(1)
        return {"latent": list(self.encode(observations)[-1] + steps), "reward": -steps}


def test_tensors_go_in_and_come_out_of_a_graph_as_arrays():
    with WorldForge() as forge:
        for library in (np, torch):
            result = forge.rollout(Dynamics(), library.ones((1, 2)), library.ones((3, 2, 1)))
            assert type(result.latent) is type(result.reward) is np.ndarray
            assert result.latent.tolist() == [[[4, 4], [6, 6]]] * 3
            assert result.reward.tolist() == [[-2, -4]] * 3
            assert forge.encode(Dynamics(), library.ones((1, 2))).tolist() == [[2, 2]]
