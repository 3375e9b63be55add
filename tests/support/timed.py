"""Providers for benchmarks, each with one habit that a report must show."""

import itertools
import os
import threading
import time
from pathlib import Path

import numpy as np

from worldforge_host import (
    ActionScoreResult,
    BaseProvider,
    BenchmarkInputs,
    EmbeddingResult,
    ProviderCapabilities,
    ProviderEvent,
)


class Embedding:
    name = "embedding"
    profile = None

    def __init__(self, sleep_ms: float = 0.0):
        self.sleep_ms = sleep_ms
        self.numbers = itertools.count(1)

    def embed(self, *, text):
        self.on_call(next(self.numbers))
        return EmbeddingResult(self.name, "m", [1.0])

    def on_call(self, number):
        time.sleep(self.sleep_ms / 1000)


class Flaky(Embedding):
    """Of each six calls, five fail, each in another way."""

    name = "flaky"

    def embed(self, *, text):
        ways = [None, KeyError("k"), RuntimeError(), SystemExit(4), "junk", MemoryError("=1|<u>")]
        way = ways[(next(self.numbers) - 1) % 6]
        if isinstance(way, BaseException):
            raise way
        return way or EmbeddingResult(self.name, "m", [1.0])


class Broken(Embedding):
    name = "broken"

    def on_call(self, number):
        raise OSError("no device")


class Stalling(Embedding):
    """Hangs on its fourth call. Its calls are slow enough to be committed one by one."""

    name = "stalling"

    def on_call(self, number):
        if number == 4:
            Path("hanging").touch()
            threading.Event().wait()
        time.sleep(0.06)


class Retrying(BaseProvider):
    def __init__(self):
        super().__init__("retrying", capabilities=ProviderCapabilities(embed=True))
        self.warmups = 0

    def warmup(self):
        self.warmups += 1
        self._emit_event(ProviderEvent(self.name, "download", "retry"))

    def embed(self, *, text):
        self._emit_event(ProviderEvent(self.name, "embed", "retry", duration_ms=1.0))
        self._emit_event(ProviderEvent(self.name, "http post", "retry"))
        self._emit_operation_event("embed", phase="success", duration_ms=999.0)
        return EmbeddingResult(self.name, "m", [1.0])


class Shaped:
    """Scores only candidates of its own width, and knows inputs that have it."""

    name = "shaped"
    profile = None

    def __init__(self, width: int = 3):
        self.width = width

    def benchmark_inputs(self):
        return BenchmarkInputs(score_action_candidates=np.zeros((2, self.width), np.float32))

    def score_actions(self, *, info, action_candidates):
        assert np.shape(action_candidates)[1] == self.width
        return ActionScoreResult(self.name, [0.0] * len(action_candidates), 0)


class Robot(BaseProvider):
    """Stands under a robot runtime's name, with that runtime's variable."""

    def __init__(self, checkpoint: str = ""):
        super().__init__("leworldmodel", capabilities=ProviderCapabilities(score=True))
        self.checkpoint = checkpoint or os.environ.get("LEWM_POLICY")

    def configured(self):
        return bool(self.checkpoint)

    def score_actions(self, *, info, action_candidates):
        return ActionScoreResult(self.name, [0.0], 0)


class SlowToLoad(Embedding):
    """Takes a second to load, and hangs on the first call that any instance gets."""

    name = "slow-to-load"

    def warmup(self):
        time.sleep(1)

    def on_call(self, number):
        if not Path("hanging").exists():
            Path("hanging").touch()
            threading.Event().wait()
