"""Seeds the global random generators of Python, NumPy and torch, and restores their state.

No library is imported just to seed it. A library that is imported later is seeded on import.
"""

import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple

from worldforge_host.log.seeds import episode_seed

# A fixed seed gives a plugin the same randomly initialised weights in every process.
BUILDING_SEED = 0


class _Generator(NamedTuple):
    """Functions for one library's random state. Each takes the library's module first."""

    seed: Callable[[Any, int], object]
    save: Callable[[Any], object]
    restore: Callable[[Any, Any], object]


def _save_numpy(random: Any) -> object:
    """Return the state with lists for arrays: they compare plainly, and load 20 times as fast."""
    state = random.get_state(legacy=False)
    parts = state["state"].items()
    return state | {"state": {k: v.tolist() if hasattr(v, "tolist") else v for k, v in parts}}


def _save_torch(torch: Any) -> object:
    on_gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return torch.initial_seed(), torch.get_rng_state(), on_gpus


def _restore_torch(torch: Any, state: Any) -> None:
    seed, on_the_cpu, on_gpus = state
    if torch.initial_seed() != seed:
        torch.manual_seed(seed)  # For a device that was not yet in use.
    torch.set_rng_state(on_the_cpu)
    torch.cuda.set_rng_state_all(on_gpus)


_GENERATORS = {
    "random": _Generator(
        lambda random, seed: random.seed(seed),
        lambda random: random.getstate(),
        lambda random, state: random.setstate(state),
    ),
    "numpy.random": _Generator(
        lambda random, seed: random.seed(seed),
        _save_numpy,
        lambda random, state: random.set_state(state),
    ),
    "torch": _Generator(lambda torch, seed: torch.manual_seed(seed), _save_torch, _restore_torch),
}
# These are quick to swap. Seeding torch's GPUs takes longer than many steps of an environment.
_ON_THE_CPU = _GENERATORS | {
    "torch": _Generator(
        lambda torch, seed: torch.default_generator.manual_seed(seed),
        lambda torch: torch.default_generator.get_state(),
        lambda torch, state: torch.default_generator.set_state(state),
    )
}

# The random state after each plugin module was imported, by module name.
_after_import: dict[str, dict[str, object]] = {}


def seed_generators(seed: int) -> None:
    """Seed the imported libraries and, within `watching_imports`, those imported later."""
    _IMPORTS.seed = seed
    for name, module in _loaded().items():
        _seed(name, module, seed)


class OwnRandomState:
    """The global generators as one episode of a wave has them.

    Entering it replaces their state, so do that within `preserving_rng_state`, once for all the
    episodes. `has_drawn` says whether the last block drew from any of them.
    """

    def __init__(self, seed: int) -> None:
        self._seed, self.has_drawn = seed, False
        self._states: dict[str, Any] = {}

    def __enter__(self) -> None:
        for name, module in _loaded().items():
            if name in self._states:
                _ON_THE_CPU[name].restore(module, self._states[name])
            else:
                _ON_THE_CPU[name].seed(module, episode_seed(self._seed, name, 0))

    def __exit__(self, *_: object) -> None:
        before = self._states
        self._states = {name: _ON_THE_CPU[name].save(one) for name, one in _loaded().items()}
        self.has_drawn = any(
            not state.equal(self._states[name]) if name == "torch" else state != self._states[name]
            for name, state in before.items()
        )


@contextmanager
def watching_imports() -> Iterator[None]:
    outer_seed = _IMPORTS.seed
    sys.meta_path.insert(0, _IMPORTS)
    try:
        yield
    finally:
        _IMPORTS.seed = outer_seed
        with suppress(ValueError):  # A plugin may have put another list in its place.
            sys.meta_path.remove(_IMPORTS)


@contextmanager
def preserving_rng_state() -> Iterator[None]:
    """Seed libraries as they are imported, and restore the caller's random state on exit."""
    states = _saved()
    try:
        with watching_imports():
            yield
    finally:
        for name, module in _loaded().items():
            if name not in states:  # Imported in the block, so there is no state to restore.
                _seed(name, module, _IMPORTS.seed or int.from_bytes(os.urandom(4)))
        _restore(states)


@contextmanager
def seeded_for_building() -> Iterator[None]:
    with preserving_rng_state():
        seed_generators(BUILDING_SEED)
        yield


def restore_rng_state(module: ModuleType | None) -> None:
    """While building a provider, restore the random state that importing its module left.

    A module's top level runs once and may seed or draw, but every instance must get the same
    weights.
    """
    if module and _IMPORTS.seed == BUILDING_SEED:
        _restore(_after_import.setdefault(module.__name__, _saved()))


def _seed(name: str, module: ModuleType, seed: int) -> None:
    # NumPy and torch would draw the same bits from one seed.
    _GENERATORS[name].seed(module, episode_seed(seed, name, 0))


def _loaded() -> dict[str, ModuleType]:
    return {
        name: module
        for name in _GENERATORS
        if (module := sys.modules.get(name)) and name not in _IMPORTS.under_way
    }


def _saved() -> dict[str, object]:
    return {name: _GENERATORS[name].save(module) for name, module in _loaded().items()}


def _restore(states: dict[str, object]) -> None:
    for name, state in states.items():
        _GENERATORS[name].restore(sys.modules[name], state)


class _SeedOnImport:
    """An import hook that seeds a library, so that the episode importing it is reproducible."""

    def __init__(self) -> None:
        self.seed: int | None = None
        self.under_way: set[str] = set()

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in _GENERATORS or name in self.under_way or name in sys.modules:
            return None
        with self._importing(name):
            spec = importlib.util.find_spec(name)
        if spec and spec.loader:
            execute = spec.loader.exec_module
            vars(spec.loader)["exec_module"] = lambda module: self._execute(execute, module)
        return spec

    def _execute(self, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        name = module.__name__
        with self._importing(name):
            others = _saved()  # An import may draw from them.
            execute(module)
            _restore(others)
        if name in _GENERATORS and self.seed is not None:
            _seed(name, module, self.seed)

    @contextmanager
    def _importing(self, name: str) -> Iterator[None]:
        self.under_way.add(name)
        try:
            yield
        finally:
            self.under_way.discard(name)


_IMPORTS = _SeedOnImport()
