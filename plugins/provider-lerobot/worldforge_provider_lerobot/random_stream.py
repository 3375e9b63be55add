"""A policy's own run of random numbers, which LeRobot draws from the process's generators."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import torch

# The generators belong to the process, so all of its policies take turns.
_turn = threading.Lock()


class RandomStream:
    """Draws what LeRobot draws after `set_seed`, whatever else draws between two calls."""

    def __init__(self, device: str) -> None:
        self._device = torch.device(device)
        self._state = self._saved()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Go on from the last use, with no other policy running, and then undo all draws."""
        with _turn:
            outside = self._saved()
            self._restore(self._state)
            try:
                yield
            finally:
                self._state = self._saved()
                self._restore(outside)

    def seed(self, seed: int) -> None:
        """Start again from `seed`, within `in_use`."""
        random.seed(seed)
        np.random.seed(seed % 2**32)
        if self._device.type == "cpu":  # `torch.manual_seed` would also seed every GPU, slowly.
            torch.default_generator.manual_seed(seed)
        else:
            torch.manual_seed(seed)

    def _saved(self) -> tuple[Any, ...]:
        on_device = None
        if self._device.type != "cpu":
            on_device = torch.get_device_module(self._device).get_rng_state(self._device)
        return random.getstate(), np.random.get_state(), torch.get_rng_state(), on_device

    def _restore(self, state: tuple[Any, ...]) -> None:
        of_python, of_numpy, of_torch, on_device = state
        random.setstate(of_python)
        np.random.set_state(of_numpy)
        torch.set_rng_state(of_torch)
        if on_device is not None:
            torch.get_device_module(self._device).set_rng_state(on_device, self._device)
