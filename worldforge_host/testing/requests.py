"""From one good request to others like it, and to one that no provider can honestly answer."""

from typing import Any, NamedTuple

from worldforge_host.model.actions import Action
from worldforge_host.providers.operations import Request, request_of


class BadRequest(NamedTuple):
    request: Request[Any]
    what: str
    may_answer: bool = False


def varied(request: Request[Any], number: int) -> Request[Any]:
    """Calls that mix up their state only show it if their requests differ."""
    arguments = request.arguments()
    if request.operation == "embed":
        return request_of("embed", {"text": arguments["text"] + " again" * number})
    if request.operation == "predict":
        return request_of("predict", arguments | {"action": _scaled(arguments["action"], number)})
    return request_of(request.operation, _scaled(arguments, number))


def bad_request(request: Request[Any]) -> BadRequest:
    arguments, operation = request.arguments(), request.operation
    if operation == "embed":
        return BadRequest(request_of(operation, {"text": ""}), "an empty text", may_answer=True)
    if operation == "predict":
        action = Action.move_to(0, 0, 0, object_id="no-such-object").to_dict()
        return BadRequest(
            request_of(operation, arguments | {"action": action}), "a move of an unknown object"
        )
    if operation == "score":
        changed = arguments | {"action_candidates": "no candidates"}
        return BadRequest(request_of(operation, changed), "a text in place of candidates")
    return BadRequest(request_of(operation, {"info": {}}), "an empty info")


def _scaled(value: Any, number: int) -> Any:
    """Shrink all floats a little, which keeps them in any range that they were in."""
    if isinstance(value, dict):
        return {key: _scaled(item, number) for key, item in value.items()}
    if isinstance(value, list):
        return [_scaled(item, number) for item in value]
    is_float = (
        isinstance(value, float) or getattr(getattr(value, "dtype", None), "kind", None) == "f"
    )
    return value * (1 - number / 16) if is_float else value
