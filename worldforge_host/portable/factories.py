"""Calling a plugin's class or factory. Its keyword parameters are the plugin's options."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Any

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.portable.libraries import is_installed
from worldforge_host.portable.option_texts import texts_of
from worldforge_host.portable.plugin_errors import NotConfiguredError, plugin_code

_HANDLER = "event_handler"
_CATCH_ALL = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Factory:
    """A callable with its options checked and converted, ready to be called any number of times."""

    def __init__(self, name: str, make: Callable[..., object], given: Mapping[str, str]) -> None:
        self._make = make
        with plugin_code():
            self._parameters = _parameters_of(make)
        known = {
            parameter.name: parameter
            for parameter in self._parameters
            if parameter.kind not in _CATCH_ALL and parameter.name != _HANDLER
        }
        named = {key.partition(".")[0]: key for key in sorted(given)}
        refuse_unknown_options(name, named, list(known))
        self.options = {key: self._convert(name, known[key], given) for key in named}
        # An installed plugin's defaults are covered by its version.
        defaults = {key: known[key].default for key in known} if _is_users(make) else {}
        self.texts = texts_of(defaults | self.options)
        missing = [
            key for key in known if known[key].default is Parameter.empty and key not in named
        ]
        if missing:
            wanted = " ".join(f"--option {name}.{key}=VALUE" for key in missing)
            raise NotConfiguredError(f"needs {wanted}")

    def __call__(self, event_handler: object = None) -> object:
        with plugin_code():
            asks = any(
                parameter.name == _HANDLER or parameter.kind is Parameter.VAR_KEYWORD
                for parameter in self._parameters
            )
            handler = {_HANDLER: event_handler} if asks and event_handler else {}
            return self._make(**self.options, **handler)

    def _convert(self, name: str, parameter: Parameter, given: Mapping[str, object]) -> Any:
        value, prefix = given.get(parameter.name, parameter.default), f"{parameter.name}."
        parts = {key[len(prefix) :]: given[key] for key in sorted(given) if key.startswith(prefix)}
        if not (parts or isinstance(value, str)):  # Python callers give values as they are.
            return value
        from worldforge_host.portable.option_values import convert_option, with_parts

        option, scope = f"{name}.{parameter.name}", _scope_of(self._make)
        if parts:
            return with_parts(option, value, parts, parameter, scope)
        return convert_option(option, str(value), parameter, scope)


def _is_users(make: object) -> bool:
    module = str(getattr(make, "__module__", ""))
    file = getattr(sys.modules.get(module), "__file__", None)
    return bool(file and not is_installed(file) and not module.startswith("worldforge"))


def _scope_of(make: Callable[..., object]) -> dict[str, Any]:
    function = make.__init__ if inspect.isclass(make) else make
    return getattr(inspect.unwrap(function), "__globals__", {})


def _parameters_of(make: Callable[..., object]) -> list[Parameter]:
    """Return a callable's parameters, expanding `**options: Unpack[SomeTypedDict]`."""
    parameters = list(inspect.signature(make).parameters.values())
    if not (parameters and _is_unpacked(parameters[-1])):
        return parameters
    from worldforge_host.portable.option_values import unpacked

    return parameters[:-1] + unpacked(parameters[-1], _scope_of(make))


def _is_unpacked(parameter: Parameter) -> bool:
    origin = getattr(parameter.annotation, "__origin__", parameter.annotation)
    return parameter.kind is Parameter.VAR_KEYWORD and "Unpack" in str(origin)


def refuse_unknown_options(name: str, given: Mapping[str, str], known: list[str]) -> None:
    if unknown := [key for key in given if key not in known]:
        offer = f"Its options are: {', '.join(known)}." if known else "It takes no options."
        raise WorldForgeError(f"{name} has no option {unknown[0]!r}. {offer}")
