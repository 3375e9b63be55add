"""From what `--env` names to a live environment, and to what a run records of it."""

import inspect
import logging
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import sha256
from importlib.metadata import packages_distributions
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from worldforge_host import (
    EnvironmentFailedError,
    WorldForgeError,
    load_reference,
    prepare_rendering,
)

_log = logging.getLogger("worldforge")


class EnvironmentSource:
    """Makes the environment that a Gymnasium id or a function stands for, and keeps it for reuse.

    Building a source makes the first one, so that a wrong name is refused before any run starts.
    """

    def __init__(self, env: str | Callable[..., Any], env_kwargs: Mapping[str, Any]) -> None:
        self._kwargs = dict(env_kwargs)
        if "render_mode" in self._kwargs:
            prepare_rendering()
        self._is_borrowed = hasattr(env, "step") and not isinstance(env, type)
        if self._is_borrowed and env_kwargs:
            raise WorldForgeError("env_kwargs cannot change an environment that is already made")
        self._environment: Any = None
        self._renders = self._can_draw = self._has_warned = False
        try:
            self._maker = _maker_of(env) if isinstance(env, str) else env
            environment = self.get()
        except Exception as error:
            cause = error.__cause__ if isinstance(error, EnvironmentFailedError) else error
            reason = str(cause).replace(":__dict__", "")
            raise WorldForgeError(f"the environment {env!r} cannot be made: {reason}") from error
        self._can_draw = "rgb_array" in getattr(environment, "metadata", {}).get("render_modes", ())
        self.name: str = (
            environment.spec.id
            if isinstance(self._maker, str) or getattr(self._maker, "spec", None)
            else getattr(self._maker, "__name__", type(environment).__name__)
        )
        modules = _modules_behind(environment, self._maker)
        owners = packages_distributions()
        self.packages = sorted(
            {owner for package in _packages_of(modules) for owner in owners.get(package, ())}
        )
        # What tells environments apart where no option or version does, to end a description.
        self.particulars = ""
        if digest := _digest([own for own in modules if _top(own) not in owners]):
            self.particulars += f" The environment's code is {digest}."
        if arguments := getattr(getattr(env, "spec", None), "kwargs", None):
            self.particulars += f" It was made with {arguments}."

    def get(self, *, renders: bool = False) -> Any:
        """Return the environment. With `renders`, it is asked to draw into arrays."""
        if renders and not self._renders:
            self.close()
        if self._environment is None:
            try:
                self._environment, self._renders = self._make(renders), renders
            except Exception as error:
                reason = f"{type(error).__name__}: {error}"
                raise EnvironmentFailedError(f"the environment cannot be made: {reason}") from error
        return self._environment

    @contextmanager
    def episode(self, seed: int, *, renders: bool = False) -> Iterator[Any]:
        """Lend the environment for one episode. One that fails is not used again."""
        environment = self.get(renders=renders)
        if hasattr(space := getattr(environment, "action_space", None), "seed"):
            space.seed(seed)  # type: ignore[union-attr]
        try:
            yield environment
        except EnvironmentFailedError:
            self.close()
            raise
        self._warn_if_unseeded(environment, seed)

    @contextmanager
    def repeatable_episode(self, seed: int) -> Iterator[Any]:
        """Lend it for steps that repeat even if they draw from the global generators."""
        states = random.getstate(), np.random.get_state()
        random.seed(seed)
        np.random.seed(seed % 2**32)
        try:
            with self.episode(seed) as environment:
                yield environment
        finally:  # The provider goes on with its own draws.
            random.setstate(states[0])
            np.random.set_state(states[1])

    def close(self) -> None:
        """Close the environment, unless it is the caller's. A later episode makes a new one."""
        environment, self._environment = self._environment, None
        if self._is_borrowed:
            return
        # Left to the garbage collector, a MuJoCo renderer would delete the buffers of the next one.
        with suppress(Exception):
            viewer = environment.unwrapped.mujoco_renderer.viewer
            viewer.make_context_current()
            viewer.con.free()
        with suppress(Exception):  # Its episodes are over, and it may have no `close`.
            environment.close()

    def _make(self, renders: bool) -> Any:
        keywords = dict(self._kwargs)
        if renders and not self._is_borrowed and self._takes_render_mode():
            keywords["render_mode"] = "rgb_array"
        if isinstance(self._maker, str):
            import gymnasium

            made: Any = gymnasium.make(self._maker, **keywords)
        else:
            made = self._maker if self._is_borrowed else self._maker(**keywords)
        if not (hasattr(made, "reset") and hasattr(made, "step")):
            raise TypeError(f"it gives {type(made).__name__}, which lacks reset() or step()")
        if hasattr(made, "num_envs") and hasattr(made, "single_action_space"):
            raise TypeError("it gives a vector of environments. Give one, and use --workers")
        return made

    def _takes_render_mode(self) -> bool:
        if isinstance(self._maker, str):
            return self._can_draw
        parameters = inspect.signature(self._maker).parameters.values()
        return any(
            parameter.name == "render_mode"
            or (parameter.kind is parameter.VAR_KEYWORD and self._can_draw)
            for parameter in parameters
        )

    def _warn_if_unseeded(self, environment: Any, seed: int) -> None:
        # A `gymnasium.Env` notes the seed that its `reset` is given.
        if not self._has_warned and getattr(environment, "np_random_seed", seed) != seed:
            self._has_warned = True
            _log.warning(
                "%s does not pass its seed to gymnasium.Env.reset(). If it draws its starts in "
                "another way, they may differ between providers and between runs",
                self.name,
            )


def _maker_of(env: str) -> str | Callable[..., Any]:
    """Return the function that `env` names, or else a Gymnasium id that is now registered."""
    source, _, name = env.rpartition(":")
    if not source:
        if env.endswith(".py"):
            raise WorldForgeError(f"name the function that makes it, as in {env}:make_env")
        return env
    # Loading it may register the id.
    if callable(function := load_reference(f"{source}:__dict__").get(name)):
        return function  # type: ignore[no-any-return]
    import gymnasium

    if name.isidentifier() and all(spec.name != name for spec in gymnasium.registry.values()):
        raise WorldForgeError(f"{source} has no function {name!r}")
    return name


def _modules_behind(environment: Any, maker: object) -> list[ModuleType]:
    """The modules that define the environment, its wrappers and the function that made it."""
    classes: list[object] = [] if isinstance(maker, str) else [maker]
    layer = environment
    while hasattr(layer, "step") and len(classes) < 1000:
        classes.extend(type(layer).__mro__)
        layer = getattr(layer, "env", None)
    names = sorted({getattr(defined, "__module__", "") for defined in classes})
    modules = [sys.modules[name] for name in names if name in sys.modules]
    return [module for module in modules if _top(module) not in sys.stdlib_module_names]


def _packages_of(modules: list[ModuleType]) -> set[str]:
    """The packages of some modules and of those they import, such as a physics engine."""
    imported = [
        value for module in modules for value in vars(module).values() if inspect.ismodule(value)
    ]
    return set(map(_top, [*modules, *imported]))


def _top(module: ModuleType) -> str:
    return module.__name__.partition(".")[0]


def _digest(modules: list[ModuleType]) -> str | None:
    """Digest the user's own code, for which no package's version stands."""
    files = [Path(file) for module in modules if (file := getattr(module, "__file__", None))]
    contents = sorted(file.read_bytes() for file in files if file.is_file())
    return f"sha256:{sha256(b''.join(contents)).hexdigest()}" if contents else None
