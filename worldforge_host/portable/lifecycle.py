"""Calls a provider's `reset` and `warmup`, whatever their signature, sync or async."""

from __future__ import annotations

import inspect
from contextlib import closing
from inspect import Parameter
from typing import Any

from worldforge_host.core.errors import WorldForgeError


class Reset:
    """Wraps a provider's `reset` as a function of the seed. Rejects an unusable signature."""

    def __init__(self, target: Any) -> None:
        self._method = method = target.reset
        owner = type(target).__name__
        if inspect.isgeneratorfunction(method) or inspect.isasyncgenfunction(method):
            raise WorldForgeError(f"{owner}.reset is a generator, so calling it would do nothing")
        try:
            parameters = list(inspect.signature(method).parameters.values())
        except ValueError:  # A native method may have no signature.
            parameters = []
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self._seed = _seed_among(named)
        if self._seed is None and any(p.kind is p.VAR_KEYWORD for p in parameters):
            self._seed = Parameter("seed", Parameter.KEYWORD_ONLY)
            named.append(self._seed)
        self._given = [p for p in named if p is self._seed or _cannot_be_left_out(p)]
        for parameter in self._given:
            is_required = parameter.default is Parameter.empty
            if is_required and parameter is not self._seed and parameter.name != "options":
                raise WorldForgeError(
                    f"{owner}.reset needs the argument {parameter.name!r}. It is called before "
                    "each episode with nothing but a seed: name that parameter `seed`, and give "
                    "the others defaults"
                )

    def __call__(self, seed: int) -> None:
        positional, keywords = [], {}
        for parameter in self._given:
            default = None if parameter.default is Parameter.empty else parameter.default
            value = seed if parameter is self._seed else default
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                keywords[parameter.name] = value
        finish(self._method(*positional, **keywords))


def _seed_among(parameters: list[Parameter]) -> Parameter | None:
    """Find `seed`, or else a name such as `episode_seed`. Flags such as `use_seed` are skipped."""
    seeds = [
        parameter
        for parameter in parameters
        if parameter.name.rpartition("_")[2] == "seed" and not isinstance(parameter.default, bool)
    ]
    return min(seeds, key=lambda parameter: parameter.name != "seed", default=None)


def _cannot_be_left_out(parameter: Parameter) -> bool:
    return parameter.default is Parameter.empty or parameter.kind is Parameter.POSITIONAL_ONLY


def finish(returned: object) -> None:
    """Run `returned` to completion if it is awaitable."""
    if returned is not None and inspect.isawaitable(returned):
        import asyncio

        # `asyncio.run` would not leave the thread's own event loop in place.
        with closing(asyncio.new_event_loop()) as loop:
            loop.run_until_complete(returned)
