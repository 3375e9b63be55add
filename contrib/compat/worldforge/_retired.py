"""Makes each of 0.5's names that the host lacks say what to use instead, when it is used."""

import functools
import inspect
import itertools
import sys
import traceback
from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any

from worldforge_host.core.retired import RETIRED, retirement_notice


def no_attribute(module: str, name: str) -> list[str]:
    """Raise the `AttributeError` of a module's missing name.

    `from module import name` drops that error's text. But where a module has a `__path__`, it
    first looks for a submodule of that name, and so reaches `_RetiredModules`.
    """
    if name == "__path__":
        return []
    raise AttributeError(_notice(module, name) or f"module {module!r} has no attribute {name!r}")


def attribute_errors(module: str) -> Callable[[str], object]:
    """Return a module's `__getattr__`."""
    return functools.partial(no_attribute, module)


def _notice(module: str, name: str) -> str | None:
    return retirement_notice(name) or retirement_notice(f"{module}.{name}")


def explain_retired(classes: Mapping[str, Any]) -> None:
    """Prepare the import system, and those classes that the table names a member or a call of."""
    sys.meta_path.append(_RetiredModules())
    for name in (name for feature in RETIRED for name in feature.names):
        owner, _, member = name.removesuffix("()").partition(".")
        if not isinstance(classes.get(owner), type):
            continue
        cls, notice = classes[owner], str(retirement_notice(name))
        if name.endswith("()"):
            _explain_arguments(cls, member or "__init__", notice)
        else:
            setattr(cls, member, _RetiredMember(cls, member, notice))
            cls.__dir__ = _usable_names


def _usable_names(self: object) -> list[str]:
    """Leave retired members out of `dir()`, as programs expect to get all that it lists."""
    return [
        name
        for name in object.__dir__(self)
        if not isinstance(inspect.getattr_static(self, name, None), _RetiredMember)
        or hasattr(self, name)
    ]


class _RetiredModules:
    """The last finder, so it is asked only for modules that do not exist."""

    def find_spec(self, name: str, *_: object) -> None:
        module, _dot, last = name.rpartition(".")
        if not name.startswith("worldforge.") or not (notice := _notice(module, last)):
            return
        frames = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe(1)))
        askers = [code.co_name for code in itertools.takewhile(_is_importlibs, frames)]
        if "find_spec" not in askers:  # A program that only probes gets its None.
            # With a `name`, `from ... import` would swallow the error.
            raise ModuleNotFoundError(notice, name=None if "_handle_fromlist" in askers else name)


def _is_importlibs(code: CodeType) -> bool:
    return "importlib" in code.co_filename


class _RetiredMember:
    """Yields to an attribute of the object, of a subclass, or of a subclass's other bases."""

    def __init__(self, cls: type, name: str, notice: str) -> None:
        self._cls, self._name, self._notice = cls, name, notice

    def __get__(self, instance: object, owner: type) -> object:
        rest = super(self._cls, owner if instance is None else instance)
        try:
            return getattr(rest, self._name)
        except AttributeError:
            raise AttributeError(self._notice) from None


def _explain_arguments(cls: type, name: str, notice: str) -> None:
    member = vars(cls)[name]
    function = getattr(member, "__func__", member)

    @functools.wraps(function)
    def explaining(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:  # The arguments did fit.
                raise
            raise TypeError(f"{error}. {notice}") from None

    setattr(cls, name, classmethod(explaining) if function is not member else explaining)
