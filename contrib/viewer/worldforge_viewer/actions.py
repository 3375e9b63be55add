"""Finding the actions in a policy's response, which may be one action or a chunk of them."""

from collections.abc import Iterator, Mapping
from typing import Any

from worldforge_host import JSONDict
from worldforge_viewer import values


def actions_in(response: Any, space: JSONDict) -> Iterator[tuple[str, Any]]:
    """Yield each part of the action by name, with a leading axis of steps."""
    match response:
        case {"actions": [{"parameters": {"values": _}}, *_] as actions}:
            yield from _of_steps([one["parameters"].get("values") for one in actions], "action")
        case {"action": action}:
            yield from _of_answer(action, space, "action")


def _of_answer(answer: Any, space: JSONDict, name: str) -> Iterator[tuple[str, Any]]:
    """Only the space tells a chunk from one action with more axes."""
    parts, is_list = space.get("spaces"), isinstance(answer, list | tuple)
    if isinstance(parts, dict) and isinstance(answer, Mapping):
        for key, part in parts.items():
            yield from _of_answer(answer.get(key), part, f"{name}.{key}")
    elif isinstance(parts, list) and is_list and _are_parts(answer, parts):
        for index, (item, part) in enumerate(zip(answer, parts, strict=True)):
            yield from _of_answer(item, part, f"{name}[{index}]")
    elif "shape" in space and (numbers := values.as_numbers(answer)) is not None:
        yield name, numbers if numbers.ndim > len(space["shape"]) else numbers[None]
    else:
        yield from _of_steps(answer if parts and is_list else [answer], name)


def _are_parts(items: list[Any], parts: list[JSONDict]) -> bool:
    """Tell a tuple's parts from a chunk of tuples."""
    return len(items) == len(parts) and not all(isinstance(item, list | tuple) for item in items)


def _of_steps(steps: list[Any], name: str) -> Iterator[tuple[str, Any]]:
    by_step = [dict(values.leaves(step, name)) for step in steps]
    for part in by_step[0] if by_step else ():
        if (numbers := values.as_numbers([step.get(part) for step in by_step])) is not None:
            yield part, numbers
