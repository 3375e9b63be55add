"""The four operations: how each is asked for, and what counts as an answer."""

import copy
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, Generic, TypeVar

import attrs
import orjson

from event_store import BlobRef, EventBuffer
from worldforge_host.model import checks
from worldforge_host.model.actions import Action
from worldforge_host.model.errors import WorldForgeError, describe
from worldforge_host.model.json_values import JSONDict, parsed, type_name
from worldforge_host.model.results import (
    ActionPolicyResult,
    ActionScoreResult,
    EmbeddingResult,
    PredictionPayload,
)
from worldforge_host.model.state import check_state, world_state

R = TypeVar("R", PredictionPayload, EmbeddingResult, ActionScoreResult, ActionPolicyResult)

METHOD_OF = {
    "predict": "predict",
    "embed": "embed",
    "score": "score_actions",
    "policy": "select_actions",
}


class Request(Generic[R]):
    """A checked snapshot of a call's arguments. It can be sent any number of times."""

    def __init__(self, operation: str, result_type: type[R], arguments: JSONDict) -> None:
        self.operation = operation
        self._result_type: type[R] = result_type
        self._fields_of = attrgetter(*attrs.fields_dict(result_type))
        # Gives a fresh copy each time.
        self.arguments = _copier(arguments)
        self._stored: tuple[EventBuffer, BlobRef] | None = None

    def stored_in(self, writer: EventBuffer) -> BlobRef:
        if self._stored is None or self._stored[0] is not writer:
            self._stored = (writer, writer.put(self.arguments()))
        return self._stored[1]

    def bind(self, target: object) -> "partial[object]":
        """Return the call, with arguments that the provider is free to change."""
        method, arguments = getattr(target, METHOD_OF[self.operation]), self.arguments()
        if self.operation != "predict":
            return partial(method, **arguments)
        action = Action.from_dict(arguments["action"])
        return partial(method, arguments["world_state"], action, arguments["steps"])

    def accept(self, returned: object) -> R:
        """Return a checked copy of what the provider returned, out of the provider's reach."""
        if not isinstance(returned, self._result_type):
            expected = self._result_type.__name__
            raise WorldForgeError(f"expected {expected}, got {type_name(returned)}")
        result = self._result_type(*self._fields_of(returned))
        if isinstance(result, PredictionPayload):
            result.state.pop("history", None)
            check_state(result.state, "state")
        return result


def response_of(result: R) -> tuple[JSONDict, JSONDict]:
    """Split a result into its blob and its event's payload: equal work must have equal digests."""
    if not isinstance(result, PredictionPayload):
        return result.to_dict(), {}
    blob = {
        "state": result.state,
        "confidence": result.confidence,
        "physics_score": result.physics_score,
        "frames": result.frames,
        "metadata": result.metadata,
    }
    return blob, {"reported_ms": result.latency_ms}


def result_of(operation: str, response: JSONDict, payload: JSONDict) -> Any:
    """Undo `response_of`."""
    if operation == "predict":
        return PredictionPayload(**response, latency_ms=payload["reported_ms"])
    if operation == "embed":
        return EmbeddingResult(**response)
    if operation == "score":
        return ActionScoreResult(**{key: response[key] for key in response if key != "best_score"})
    actions, *candidates = (
        list(map(Action.from_dict, each))
        for each in (response["actions"], *response["action_candidates"])
    )
    typed: JSONDict = {"actions": actions, "action_candidates": candidates}
    return ActionPolicyResult(**response | typed)


def request_of(operation: str, arguments: JSONDict) -> Request[Any]:
    """Make a request of what the log has of one."""
    if operation == "predict":
        action = Action.from_dict(arguments["action"])
        return predict_request(arguments["world_state"], action, arguments["steps"])
    if operation == "embed":
        return embed_request(**arguments)
    return score_request(**arguments) if operation == "score" else policy_request(**arguments)


def predict_request(state: JSONDict, action: Action, steps: int) -> Request[PredictionPayload]:
    arguments = {
        "world_state": world_state(state, "world_state"),
        "action": checks.instance(Action)(action, "action").to_dict(),
        "steps": checks.positive_count(steps, "steps"),
    }
    return Request("predict", PredictionPayload, arguments)


def embed_request(text: str) -> Request[EmbeddingResult]:
    return Request("embed", EmbeddingResult, {"text": checks.any_text(text, "text")})


def score_request(info: JSONDict, action_candidates: object) -> Request[ActionScoreResult]:
    if action_candidates is None:
        raise WorldForgeError("action_candidates must not be None")
    arguments = {"info": checks.mapping(info, "info"), "action_candidates": action_candidates}
    return Request("score", ActionScoreResult, arguments)


def policy_request(info: JSONDict) -> Request[ActionPolicyResult]:
    return Request("policy", ActionPolicyResult, {"info": checks.mapping(info, "info")})


def _copier(arguments: JSONDict) -> Callable[[], Any]:
    """Return a source of fresh copies: by parsing where that is exact, as it is much faster."""
    try:
        text = orjson.dumps(arguments)
        if parsed(text) == arguments:
            return partial(parsed, text)
    except TypeError:
        pass
    try:
        snapshot = copy.deepcopy(arguments)
    except Exception as error:
        raise WorldForgeError(f"the arguments cannot be copied: {describe(error)}") from error
    return partial(copy.deepcopy, snapshot)
