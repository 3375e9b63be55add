"""From what `--env` names to a live environment, and to what a run records of it."""

import importlib.util
import inspect
import logging
import random
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import sha256
from importlib.metadata import distributions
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
from worldforge_suite_standard.wrappers import (
    WholeEpisodes,
    layers_of,
    refuse_unfit_wrappers,
    refusing_running_statistics,
    whole_episodes,
)

_log = logging.getLogger("worldforge")
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class EnvironmentSource:
    """Makes the environment that a Gymnasium id or a function stands for, anew for each episode.

    Building a source makes a first one, so that a wrong name is refused before any run starts.
    With `reuse`, an environment serves the next episode too. Episodes that play side by side each
    get their own, unless there is only one to give, as when `env` is an environment already.
    """

    def __init__(
        self, env: str | Callable[..., Any], env_kwargs: Mapping[str, Any], reuse: bool = False
    ) -> None:
        self._kwargs = dict(env_kwargs)
        if "render_mode" in self._kwargs:
            prepare_rendering()
        self._is_borrowed = hasattr(env, "step") and not isinstance(env, type)
        if self._is_borrowed and env_kwargs:
            raise WorldForgeError("env_kwargs cannot change an environment that is already made")
        self._idle: list[Any] = []
        self._on_loan: list[Any] = []
        self._reuses, self._is_only_one = reuse or self._is_borrowed, self._is_borrowed
        self._renders = self._can_draw = self._has_played = False
        self._has_checked_seeding = False
        self._last_made: Callable[[], object] = lambda: None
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
        owned = list(_distributions_of(_packages_of(modules)))
        self.packages = sorted({owner for _, owner in owned})
        # What tells environments apart where no option or version does, to end a description.
        self.particulars = ""
        if digest := _digest([own for own in modules if _top(own) not in dict(owned)]):
            self.particulars += f" The environment's code is {digest}."
        if arguments := getattr(getattr(env, "spec", None), "kwargs", None):
            self.particulars += f" It was made with {arguments}."
        if not self._reuses:
            self._check_seeding()

    def get(self, *, renders: bool = False) -> Any:
        """Return an idle environment. With `renders`, it is asked to draw into arrays."""
        if renders and not self._renders:
            self.close()
        if not self._idle:
            try:
                self._idle, self._renders = [self._make(renders)], renders
            except Exception as error:
                reason = f"{type(error).__name__}: {error}"
                raise EnvironmentFailedError(f"the environment cannot be made: {reason}") from error
        return self._idle[-1]

    @contextmanager
    def episode(self, seed: int, *, renders: bool = False) -> Iterator[Any]:
        """Lend an environment for one episode, with the task's own rewards and ends."""
        with self._lent(seed, renders) as environment:
            yield environment
        if isinstance(environment, WholeEpisodes):
            environment.require_clear_rewards()
        # A `gymnasium.Env` notes the seed that its `reset` is given.
        if not self._has_checked_seeding and getattr(environment, "np_random_seed", seed) != seed:
            self._has_checked_seeding = True
            if not _repeats_its_start(self.get(), seed):
                self._warn_of_starts()

    @contextmanager
    def repeatable_episode(self, seed: int) -> Iterator[Any]:
        """Lend one for steps that repeat even if they draw from the global generators."""
        with _seeded_globals(seed), self._lent(seed, renders=False) as environment:
            yield environment

    @contextmanager
    def start(self, seed: int, keywords: Mapping[str, Any]) -> Iterator[Any]:
        """Lend the first observation that the host's loop would get for a seed."""
        with self.episode(seed) as environment, _seeded_globals(seed):
            yield environment.reset(seed=seed, **keywords)[0]

    def close(self) -> None:
        """Close the idle environments, but not the caller's. A later episode makes a new one."""
        idle, self._idle = self._idle, []
        for environment in () if self._is_borrowed else idle:
            _close(environment)

    @contextmanager
    def _lent(self, seed: int, renders: bool) -> Iterator[Any]:
        if self._on_loan and self._reuses and not self._has_checked_seeding:
            # Copies of an environment with its own sequence of starts would all play the same ones.
            self._has_checked_seeding = True
            self._is_only_one |= not _repeats_its_start(self.get(renders=renders), seed)
        if self._on_loan and self._is_only_one:
            yield self._on_loan[0]  # The host refuses the wave.
            return
        environment = self.get(renders=renders) if self._reuses else self._renewed(seed, renders)
        self._on_loan.append(self._idle.pop())
        self._has_played, has_failed = True, False
        try:
            _seed_actions(environment, seed)
            with whole_episodes(environment) as whole:
                yield whole
        except EnvironmentFailedError:
            has_failed = True
            raise
        finally:
            self._on_loan = [other for other in self._on_loan if other is not environment]
            self._idle.append(environment)
            if has_failed:
                self.close()

    def _renewed(self, seed: int, renders: bool = False) -> Any:
        # Closed first, as some simulators cannot be open twice.
        self.close()
        with _seeded_globals(seed):
            return self.get(renders=renders)

    def _make(self, renders: bool) -> Any:
        keywords = dict(self._kwargs)
        if renders and not self._is_borrowed and self._takes_render_mode():
            keywords["render_mode"] = "rgb_array"
        if isinstance(self._maker, str):
            import gymnasium

            if self._has_played:  # The checker is slow, and has seen the first episode.
                keywords.setdefault("disable_env_checker", True)
            made: Any = gymnasium.make(gymnasium.registry.get(self._maker, self._maker), **keywords)
        else:
            made = self._maker if self._is_borrowed else self._maker(**keywords)
        if not (hasattr(made, "reset") and hasattr(made, "step")):
            raise TypeError(f"it gives {type(made).__name__}, which lacks reset() or step()")
        _refuse_vector(made)
        refuse_unfit_wrappers(made)
        # A function such as `lambda: env` has only one to give, which must then stay open.
        innermost = layers_of(made)[-1]
        if innermost is self._last_made():
            self._reuses = self._is_only_one = True
        with suppress(TypeError):
            self._last_made = weakref.ref(innermost)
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

    def _check_seeding(self) -> None:
        """Reset the first environment, which plays no episode, to see what decides its start."""
        self._has_checked_seeding = True
        environment = self.get()
        with refusing_running_statistics(environment):
            first, again = _start_of(environment, 0), _start_of(environment, 0)
        if first == again:
            return
        has_own_sequence = _has_own_sequence(environment, 0)
        first, again, other = (_start_of(self._renewed(seed), seed) for seed in (0, 0, 1))
        if first != again:
            self._warn_of_starts()
        elif has_own_sequence and other == first:
            # New ones would all play the first start of the sequence.
            self._reuses = self._is_only_one = True
            self._warn_of_starts()
        self.close()

    def _warn_of_starts(self) -> None:
        _log.warning(
            "%s ignores its seed: two resets with one seed gave different observations. So its "
            "starts may differ between providers and between runs",
            self.name,
        )


def _close(environment: Any) -> None:
    # Left to the garbage collector, a MuJoCo renderer would delete the buffers of the next one.
    with suppress(Exception):
        viewer = environment.unwrapped.mujoco_renderer.viewer
        viewer.make_context_current()
        viewer.con.free()
    with suppress(Exception):  # Its episodes are over, and it may have no `close`.
        environment.close()


def _refuse_vector(made: Any) -> None:
    # The second attribute is Gymnasium's, and the third Stable-Baselines3's.
    if hasattr(made, "num_envs") and (
        hasattr(made, "single_action_space") or hasattr(made, "step_async")
    ):
        raise TypeError(
            f"it gives {type(made).__name__}, a vector of environments. Give one, and use "
            "--num-envs. What the vector's wrappers do to observations then belongs in the policy, "
            "as in `observation = vec_normalize.normalize_obs(observation)`"
        )


def _maker_of(env: str) -> str | Callable[..., Any]:
    """Return the function that `env` names, or else a Gymnasium id that is now registered."""
    source, _, name = env.rpartition(":")
    if not source:
        if env.endswith(".py"):
            raise WorldForgeError(f"name the function that makes it, as in {env}:make_env")
        _register(env)
        return env
    # Loading it may register the id.
    if callable(function := load_reference(f"{source}:__dict__").get(name)):
        return function  # type: ignore[no-any-return]
    import gymnasium

    if name.isidentifier() and all(spec.name != name for spec in gymnasium.registry.values()):
        raise WorldForgeError(f"{source} has no function {name!r}")
    return name


def _register(env_id: str) -> None:
    """Import the package that registers an id of dm_control or Atari, if it is installed."""
    import gymnasium

    package = "shimmy" if env_id.startswith("dm_control/") else "ale_py"
    if env_id not in gymnasium.registry and importlib.util.find_spec(package):
        if package == "shimmy":  # dm_control chooses how to draw as it is imported.
            prepare_rendering()
        importlib.import_module(package)


@contextmanager
def _seeded_globals(seed: int) -> Iterator[None]:
    """Seed the global generators for the block. The provider then goes on with its own draws."""
    states = random.getstate(), np.random.get_state()
    generator = getattr(sys.modules.get("torch"), "default_generator", None)
    torch_state = generator and generator.get_state()
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if generator:
        generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        if generator:
            generator.set_state(torch_state)


def _start_of(environment: Any, seed: int) -> object:
    """Return a first observation in a form that `==` compares, or None if there is none."""
    # An episode will report the error, and with the options that `reset` may need.
    with suppress(Exception), _seeded_globals(seed):
        _seed_actions(environment, seed)
        return _comparable(environment.reset(seed=seed)[0])
    return None


def _repeats_its_start(environment: Any, seed: int) -> bool:
    return _start_of(environment, seed) == _start_of(environment, seed)


def _comparable(value: Any) -> object:
    if isinstance(value, Mapping):
        return {key: _comparable(part) for key, part in value.items()}
    if isinstance(value, tuple | list):
        return list(map(_comparable, value))
    return repr(value.tolist() if hasattr(value, "tolist") else value)


def _seed_actions(environment: Any, seed: int) -> None:
    if hasattr(space := getattr(environment, "action_space", None), "seed"):
        space.seed(seed)  # type: ignore[union-attr]


def _has_own_sequence(environment: Any, seed: int) -> bool:
    """Tell whether it drops the `seed` of its last reset, or has a generator of its own."""
    return getattr(environment, "np_random_seed", None) != seed or any(
        isinstance(value, _GENERATORS) and name != "_np_random"
        for layer in layers_of(environment)
        for name, value in getattr(layer, "__dict__", {}).items()
    )


def _modules_behind(environment: Any, maker: object) -> list[ModuleType]:
    """The modules that define the environment, its wrappers and the function that made it."""
    classes: list[object] = [] if isinstance(maker, str) else [maker]
    classes += [kind for layer in layers_of(environment) for kind in type(layer).__mro__]
    names = sorted({getattr(defined, "__module__", "") for defined in classes})
    modules = [sys.modules[name] for name in names if name in sys.modules]
    return [module for module in modules if _top(module) not in sys.stdlib_module_names]


def _packages_of(modules: list[ModuleType]) -> set[str]:
    """The packages of some modules and of those they import, such as a physics engine."""
    imported = [
        value for module in modules for value in vars(module).values() if inspect.ismodule(value)
    ]
    return set(map(_top, [*modules, *imported]))


def _distributions_of(packages: set[str]) -> Iterator[tuple[str, str]]:
    """Yield (package, distribution). `packages_distributions` takes seconds beside torch."""
    for distribution in distributions():
        if declared := distribution.read_text("top_level.txt"):
            owned = packages.intersection(declared.split())
        else:
            files = "\n" + (distribution.read_text("RECORD") or "")
            owned = {name for name in packages if f"\n{name}/" in files or f"\n{name}." in files}
        yield from ((name, distribution.name) for name in owned)


def _top(module: ModuleType) -> str:
    return module.__name__.partition(".")[0]


def _digest(modules: list[ModuleType]) -> str | None:
    """Digest the user's own code, for which no package's version stands."""
    files = [Path(file) for module in modules if (file := getattr(module, "__file__", None))]
    contents = sorted(file.read_bytes() for file in files if file.is_file())
    return f"sha256:{sha256(b''.join(contents)).hexdigest()}" if contents else None
