"""For each conformance check, a provider that fails it and no other."""

import random
import time
from pathlib import Path

from worldforge.providers import MockProvider
from worldforge_host import (
    ActionScoreResult,
    BaseProvider,
    EmbeddingResult,
    ProviderCapabilities,
    ProviderProfileSpec,
    checked_array,
)


class Sound(BaseProvider):
    def __init__(self, capability="embed"):
        profile = ProviderProfileSpec(is_local=True, deterministic=True)
        super().__init__(
            "faulty", capabilities=ProviderCapabilities(**{capability: True}), profile=profile
        )

    def embed(self, *, text):
        return EmbeddingResult(self.name, "m", [float(len(text))])


class Boastful(Sound):
    def __init__(self):
        super().__init__("policy")


class Empty(Sound):
    def embed(self, *, text):
        return None


class Contrary(Sound):
    def __init__(self):
        super().__init__("score")

    def score_actions(self, *, info, action_candidates):
        checked_array(action_candidates, "candidates", (1, 2, 2, 3))
        return ActionScoreResult(self.name, [0.0, 1.0], 1)


class Meddling(MockProvider):
    def predict(self, world_state, action, steps):
        result = super().predict(world_state, action, steps)
        world_state["scene"]["objects"]["cube"]["pose"]["position"]["x"] = 9.0
        return result


class Moody(Sound):
    def embed(self, *, text):
        return EmbeddingResult(self.name, "m", [random.random()])


class Racy(Sound):
    def embed(self, *, text):
        self.text = text
        time.sleep(0.002)
        return super().embed(text=self.text)


class Brittle(Sound):
    def embed(self, *, text):
        return super().embed(text=text[0])


class Credulous(MockProvider):
    def predict(self, world_state, action, steps):
        return super().predict(world_state, type(action)("noop"), steps)


class Remote(Sound):
    def __init__(self):
        super().__init__()
        self.is_local = False

    def embed(self, *, text):
        Path("called").touch()
        return super().embed(text=text)
