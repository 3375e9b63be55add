"""Seeds the global random generators of Python, NumPy and torch, and restores their state.

No library is imported just to seed it. A library that is imported later is seeded on import.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from worldforge_host.portable.audit import listen

# A fixed seed gives a plugin the same randomly initialised weights in every process.
BUILDING_SEED = 0


class _ImportSeed:
    seed: int | None = None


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

# The random state after each plugin module was imported.
_after_import: WeakKeyDictionary[ModuleType, dict[str, object]] = WeakKeyDictionary()


def episode_seed(run_seed: int, scenario: str, episode: int) -> int:
    key = f"{run_seed}:{episode}:{scenario}".encode(errors="backslashreplace")
    return int.from_bytes(sha256(key).digest()[:4], "big")


def seed_generators(seed: int) -> None:
    """Seed the imported libraries, and any that are imported within this `import_seed_scope`."""
    listen("import", _on_import)
    _ImportSeed.seed = seed
    for name, module in _loaded().items():
        _seed(name, module, seed)


def seed_or_shift(seed: int | None) -> None:
    """Seed the generators or, without a seed, advance Python's and NumPy's by one draw."""
    if seed is not None:
        seed_generators(seed)
    for name, module in _loaded().items():
        if seed is None and name != "torch":
            module.random()


class OwnRandomState:
    """The global random state of one episode in a wave.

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
def import_seed_scope() -> Iterator[None]:
    """Undo the block's effect on the seed that newly imported libraries get."""
    outer_seed = _ImportSeed.seed
    try:
        yield
    finally:
        _ImportSeed.seed = outer_seed


@contextmanager
def preserving_rng_state() -> Iterator[None]:
    """Seed libraries as they are imported, and restore the caller's random state on exit."""
    states = _saved()
    try:
        with import_seed_scope():
            yield
    finally:
        for name, module in _loaded().items():
            if name not in states:  # Imported in the block, so there is no state to restore.
                _seed(name, module, _ImportSeed.seed or int.from_bytes(os.urandom(4), "big"))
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
    if module and _ImportSeed.seed == BUILDING_SEED:
        _restore(_after_import.setdefault(module, _saved()))


def _seed(name: str, module: ModuleType, seed: int) -> None:
    # NumPy and torch would draw the same bits from one seed.
    _GENERATORS[name].seed(module, episode_seed(seed, name, 0))


def _loaded() -> dict[str, ModuleType]:
    return {
        name: module
        for name in _GENERATORS
        if (module := sys.modules.get(name))
        and not getattr(module.__spec__, "_initializing", False)
    }


def _saved() -> dict[str, object]:
    return {name: _GENERATORS[name].save(module) for name, module in _loaded().items()}


def _restore(states: dict[str, object]) -> None:
    for name, state in states.items():
        _GENERATORS[name].restore(sys.modules[name], state)


def _on_import(name: str, *_: object) -> None:
    """Python is about to import a library. See that it is seeded before any draw."""
    is_wanted = name in _GENERATORS and _ImportSeed.seed is not None and name not in sys.modules
    if is_wanted and _SeedOnImport not in sys.meta_path:
        sys.meta_path.insert(0, _SeedOnImport)


class _SeedOnImport:
    """A finder for one import, since no audit event follows an import. It removes itself."""

    @classmethod
    def find_spec(cls, name: str, *_: object) -> Any:
        if name not in _GENERATORS:
            return None
        sys.meta_path.remove(cls)
        spec: Any = importlib.util.find_spec(name)

        def execute_and_seed(module: ModuleType) -> None:
            del spec.loader.exec_module
            others = _saved()  # An import may draw from them.
            spec.loader.exec_module(module)
            _restore(others)
            if _ImportSeed.seed is not None:
                _seed(name, module, _ImportSeed.seed)

        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader.exec_module = execute_and_seed  # type: ignore[method-assign]
        return spec
