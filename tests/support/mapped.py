"""A provider that fits its model with `InputMapping`, and keeps a queue of actions."""

import time
from typing import Unpack

import numpy as np

from worldforge_host import InputMapping, MappingOptions, ModelInput

WANTED = [ModelInput("proprio", "state", (2,)), ModelInput("prompt", "text", required=False)]


class Chunked:
    """Infers four actions at once, which takes 5 ms, and then pops them."""

    queues_actions = True

    def __init__(self, stateless: bool = False, **mapping: Unpack[MappingOptions]):
        self.shares_state = not stateless
        self.mapping, self.queue = InputMapping(**mapping), []

    def reset(self):
        self.queue = []

    def act(self, observation, instruction=None):
        if not self.queue:
            time.sleep(0.005)
            proprio = self.mapping.fit(observation, instruction, WANTED)["proprio"]
            self.queue = list(self.mapping.used(np.full((4, 1), -proprio[1])))
        return self.queue.pop(0)
