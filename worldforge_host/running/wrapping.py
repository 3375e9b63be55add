"""Applies a user's own perturbation: a function from an environment to an environment."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from worldforge_host.core.errors import EnvironmentFailedError, describe
from worldforge_host.log.perturbations import Perturbation
from worldforge_host.running.perturbing import level_of
from worldforge_host.running.simulators import layers_of

_WRAPPED = "_worldforge_wrapped"


class PolicysView:
    """An environment with the observations that `observe` makes, so that a wrapper gets the frames.

    `own_observation` is the latest one as the environment itself gave it. Any attribute that this
    class does not name is read from the environment and set on it, or a change would be lost.
    """

    env: Any = None
    observe: Callable[[Any], Any] | None = None
    own_observation: Any = None
    # Behind the `np_random` of `gymnasium.Env`, for an environment that has none.
    _np_random: np.random.Generator | None = None

    def __init__(self, environment: Any) -> None:
        self.env = environment

    def __getattribute__(self, name: str) -> Any:
        # `__getattr__` would come too late, as `gymnasium.Env` has defaults for names like `spec`.
        if not hasattr(PolicysView, name):
            with suppress(AttributeError):
                return getattr(self.env, name)
        return super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(PolicysView, name):
            super().__setattr__(name, value)
        else:
            setattr(self.env, name, value)

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    def reset(self, *, seed: int | None = None, options: object = None) -> Any:
        if seed is not None:  # The seed alone could give the stream that draws the start.
            self._np_random = np.random.default_rng([seed, 1])
        keywords = {} if options is None else {"options": options}
        return self._observed(*self.env.reset(seed=seed, **keywords))

    def step(self, action: Any) -> Any:
        return self._observed(*self.env.step(action))

    def _observed(self, observation: Any, *rest: Any) -> Any:
        self.own_observation = observation
        return self.observe(observation) if self.observe else observation, *rest


def wrapped(
    environment: Any, perturbation: Perturbation, observe: Callable[[Any], Any] | None
) -> tuple[Any, PolicysView | None]:
    """Return the environment to play, and any view that stands between it and `environment`.

    The user's function may change a simulator and not only wrap it. So it is applied once, and
    that simulator serves no other perturbation.
    """
    marks = getattr(layers_of(environment)[-1], "__dict__", {})
    if _WRAPPED not in marks:
        if not perturbation.function:
            return environment, None
        view = _view_of(environment, observe)
        marks[_WRAPPED] = (
            environment,
            perturbation,
            _applied(perturbation, view or environment),
            view,
        )
    given, applied, made, view = marks[_WRAPPED]
    if given is not environment or applied != perturbation:
        raise EnvironmentFailedError(
            f"{applied} has changed this environment already. Give a function that makes a new "
            "one, and leave out reuse_env"
        )
    if view:
        view.observe = observe
    return made, view


def _view_of(environment: Any, observe: object) -> PolicysView | None:
    # Gymnasium's wrappers take nothing but a `gymnasium.Env`.
    base = getattr(sys.modules.get("gymnasium"), "Env", object)
    if isinstance(environment, base) and not observe:
        return None
    view: PolicysView = type("Env", (PolicysView, base), {})(environment)
    return view


def _applied(perturbation: Perturbation, environment: Any) -> Any:
    try:
        made = perturbation.function(environment, level_of(perturbation))
        if not hasattr(made, "step"):
            raise TypeError(f"it must return an environment, not {made!r}")
    except Exception as error:
        raise EnvironmentFailedError(f"{perturbation} failed: {describe(error)}") from error
    return made
