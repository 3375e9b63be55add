"""Field checks. Each takes a value and its name, and returns the value in its plain form."""

import math
import reprlib
from collections.abc import Callable, Iterable, Mapping
from operator import countOf
from typing import Annotated, Any, NoReturn, TypeVar, get_args, get_origin

import attrs

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import unwrap_scalar

T = TypeVar("T")
Check = Callable[[Any, str], T]


def checked(cls: type, fields: list[Any]) -> list[Any]:
    """An attrs field transformer: a field `Annotated[T, check]` passes through `check` when set."""

    def with_check(field: "attrs.Attribute[Any]") -> "attrs.Attribute[Any]":
        if get_origin(field.type) is not Annotated:
            return field
        (kind, check), name = get_args(field.type), f"{cls.__name__}.{field.name}"
        return field.evolve(type=kind, converter=lambda value: check(value, name))

    return [with_check(field) for field in fields]


def refuse(name: str, rule: str, value: object) -> NoReturn:
    raise WorldForgeError(f"{name} must be {rule}, not {reprlib.repr(value)}")


def number(value: Any, name: str) -> float:
    if type(value) is float and math.isfinite(value):
        return value
    value = unwrap_scalar(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e308:
        refuse(name, "a finite number", value)
    return float(value)


def non_negative(value: Any, name: str) -> float:
    result = number(value, name)
    return result if result >= 0 else refuse(name, "0 or more", value)


def positive(value: Any, name: str) -> float:
    result = number(value, name)
    return result if result > 0 else refuse(name, "greater than 0", value)


def fraction(value: Any, name: str) -> float:
    result = number(value, name)
    return result if 0 <= result <= 1 else refuse(name, "between 0 and 1", value)


def count(value: Any, name: str, least: int = 0) -> int:
    value = unwrap_scalar(value)
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        refuse(name, f"an integer, {least} or more", value)
    return int(value) if value < 2**63 else refuse(name, "less than 2**63", value)


def positive_count(value: Any, name: str) -> int:
    return count(value, name, least=1)


def count_up_to(most: int, least: int = 1) -> Check[int]:
    def check(value: Any, name: str) -> int:
        found = count(value, name, least)
        return found if found <= most else refuse(name, f"{most:,} at most", value)

    return check


def flag(value: Any, name: str) -> bool:
    value = unwrap_scalar(value)
    return value if isinstance(value, bool) else refuse(name, "true or false", value)


def any_text(value: Any, name: str) -> str:
    return value if isinstance(value, str) else refuse(name, "text", value)


def text(value: Any, name: str) -> str:
    if isinstance(value, str) and (trimmed := value.strip()):
        return trimmed
    refuse(name, "text that is not blank", value)


def mapping(value: Any, name: str) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else refuse(name, "a dict", value)


def instance(kind: type[T]) -> Check[T]:
    def check(value: Any, name: str) -> T:
        return value if isinstance(value, kind) else refuse(name, f"a {kind.__name__}", value)

    return check


def unqualified(check: Check[T]) -> Check[T]:
    """Make a check's errors name only the field, for a class that the user never sees."""
    return lambda value, name: check(value, name.rpartition(".")[2])


def optional(check: Check[T]) -> Check[T | None]:
    return lambda value, name: None if value is None else check(value, name)


def list_of(check: Check[T], *, may_be_empty: bool = True) -> Check[list[T]]:
    def check_list(value: Any, name: str) -> list[T]:
        if not isinstance(value, list | tuple):
            refuse(name, "a list", value)
        if not value and not may_be_empty:
            raise WorldForgeError(f"{name} must not be empty")
        return [check(item, f"{name}[{index}]") for index, item in enumerate(value)]

    return check_list


def texts(value: Any, name: str) -> tuple[str, ...]:
    return tuple(list_of(text)(value, name))


def names(value: Any, name: str) -> list[str]:
    """Check one name, or several."""
    if not isinstance(value, Iterable):
        refuse(name, "a name or a list of names (register an object with the forge first)", value)
    return list_of(text)([value] if isinstance(value, str) else list(value), name)


def numbers(value: Any, name: str) -> list[float]:
    """Check a non-empty list, or one-dimensional array, of finite numbers."""
    if type(value) is not list and hasattr(value, "tolist"):
        value = value.tolist()
    # Embeddings are long: a sum is finite only if every term is, and takes no Python loop.
    are_floats = type(value) is list and countOf(map(type, value), float) == len(value) > 0
    if are_floats and math.isfinite(sum(value)):
        return list(value)
    return list_of(number, may_be_empty=False)(value, name)


def unique(names: list[str], what: str) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise WorldForgeError(f"{what} {name!r} is given more than once")
        seen.add(name)
