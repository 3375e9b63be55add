"""The table of operations. A new one is a subclass of `Operation`, and an entry at the end."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

import attrs

from worldforge_host.core import checks
from worldforge_host.core.actions import Action
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict, type_name
from worldforge_host.core.stacks import row_count, stacked
from worldforge_host.log.events import CallPayload
from worldforge_host.providers.model_values import TUPLE_ADVICE, data_copy
from worldforge_host.providers.requests import BadRequest, Operation, Settings, scaled
from worldforge_host.providers.results import (
    ActionPolicyResult,
    ActionScoreResult,
    EmbeddingResult,
    PredictionPayload,
    policy_response,
)
from worldforge_host.providers.rollouts import Encode, Rollout, RolloutBatch

T = TypeVar("T", PredictionPayload, EmbeddingResult, ActionScoreResult, ActionPolicyResult)

checked_steps = checks.count_up_to(100_000)


class _ReturnsResult(Operation[T]):
    """An operation that returns one of the result classes, which check what is put into them."""

    def __init__(self, result_type: type[T]) -> None:
        self._result_type: type[T] = result_type
        self._fields_of = attrgetter(*attrs.fields_dict(result_type))

    def accept(self, returned: object) -> T:
        if not isinstance(returned, self._result_type):
            expected = self._result_type.__name__
            raise WorldForgeError(f"expected {expected}, got {type_name(returned)}")
        return self._result_type(*self._fields_of(returned))

    def encode(self, result: Any) -> JSONDict:
        response: JSONDict = result.to_dict()
        return response


class Predict(_ReturnsResult[PredictionPayload]):
    """The next state of a world of boxes, after an action. `boxes` is imported on first use."""

    name = method = capability = "predict"
    input_fields = ("prediction_action", "prediction_steps")

    def checked(self, world_state: object, action: JSONDict, steps: object) -> JSONDict:
        from worldforge_host.boxes.state import checked_state

        return {
            "world_state": checked_state(world_state, "world_state"),
            "action": action,
            "steps": checked_steps(steps, "steps"),
        }

    def bind(self, method: Callable[..., object], arguments: JSONDict) -> "partial[object]":
        action = Action.from_dict(arguments["action"])
        return partial(method, arguments["world_state"], action, arguments["steps"])

    def accept(self, returned: object) -> PredictionPayload:
        from worldforge_host.boxes.state import check_state

        result = super().accept(returned)
        result.state.pop("history", None)
        check_state(result.state, "state")
        return result

    def encode(self, result: PredictionPayload) -> JSONDict:
        return {
            "state": result.state,
            "confidence": result.confidence,
            "physics_score": result.physics_score,
            "frames": result.frames,
            "metadata": result.metadata,
        }

    def payload(self, result: PredictionPayload) -> CallPayload:
        return {"reported_ms": result.latency_ms}

    def decode(self, response: JSONDict, payload: CallPayload) -> PredictionPayload:
        return PredictionPayload(**response, latency_ms=payload["reported_ms"])

    def example(self, provider: str, inputs: JSONDict) -> JSONDict:
        from worldforge_host.boxes.state import example_state

        state = example_state(provider)
        action, steps = inputs["prediction_action"], inputs["prediction_steps"]
        return {"world_state": state, "action": action.to_dict(), "steps": steps}

    def varied(self, arguments: JSONDict, number: int) -> JSONDict:
        return arguments | {"action": scaled(arguments["action"], number)}

    def bad_request(self, arguments: JSONDict) -> BadRequest:
        action = Action.move_to(0, 0, 0, object_id="no-such-object").to_dict()
        return BadRequest(arguments | {"action": action}, "a move of an unknown object")


class Embed(_ReturnsResult[EmbeddingResult]):
    """A vector for a text."""

    name = method = capability = "embed"
    input_fields = ("embedding_text",)

    def checked(self, text: object) -> JSONDict:
        return {"text": checks.any_text(text, "text")}

    def decode(self, response: JSONDict, payload: CallPayload) -> EmbeddingResult:
        return EmbeddingResult(**response)

    def example(self, provider: str, inputs: JSONDict) -> JSONDict:
        return {"text": inputs["embedding_text"]}

    def varied(self, arguments: JSONDict, number: int) -> JSONDict:
        return {"text": arguments["text"] + " again" * number}

    def bad_request(self, arguments: JSONDict) -> BadRequest:
        return BadRequest({"text": ""}, "an empty text", may_answer=True)


class Score(_ReturnsResult[ActionScoreResult]):
    """A cost for each of several action sequences."""

    name = capability = "score"
    method = "score_actions"
    input_fields = ("score_info", "score_action_candidates")

    def checked(self, info: object, action_candidates: object) -> JSONDict:
        if action_candidates is None:
            raise WorldForgeError("action_candidates must not be None")
        return {"info": checks.mapping(info, "info"), "action_candidates": action_candidates}

    def decode(self, response: JSONDict, payload: CallPayload) -> ActionScoreResult:
        return ActionScoreResult(**{key: response[key] for key in response if key != "best_score"})

    def example(self, provider: str, inputs: JSONDict) -> JSONDict:
        candidates = inputs["score_action_candidates"]
        return {"info": inputs["score_info"], "action_candidates": candidates}

    def bad_request(self, arguments: JSONDict) -> BadRequest:
        changed = arguments | {"action_candidates": "no candidates"}
        return BadRequest(changed, "a text in place of candidates")

    def inconsistency(self, result: ActionScoreResult) -> str | None:
        best = (min if result.lower_is_better else max)(result.scores)
        return None if result.best_score == best else "best_index is not that of the best score"


class SelectActions(_ReturnsResult[ActionPolicyResult]):
    """A policy's next actions, as `Action` objects."""

    name = capability = "policy"
    method = "select_actions"
    input_fields = ("policy_info",)
    input_suite = "control"

    def checked(self, info: object) -> JSONDict:
        return {"info": checks.mapping(info, "info")}

    def encode(self, result: ActionPolicyResult) -> JSONDict:
        return policy_response(result)

    def decode(self, response: JSONDict, payload: CallPayload) -> ActionPolicyResult:
        actions, *candidates = (
            list(map(Action.from_dict, sequence))
            for sequence in (response["actions"], *response["action_candidates"])
        )
        typed: JSONDict = {"actions": actions, "action_candidates": candidates}
        return ActionPolicyResult(**response | typed)

    def example(self, provider: str, inputs: JSONDict) -> JSONDict:
        return {"info": inputs["policy_info"]}

    def from_sample(self, sample: JSONDict, settings: Settings) -> JSONDict:
        return {"info": {key: sample[key] for key in sample if key != "action_space"}}

    def bad_request(self, arguments: JSONDict) -> BadRequest:
        return BadRequest({"info": {}}, "an empty info")


class Act(Operation[Any]):
    """A policy's action, or chunk of actions, in the environment's own format."""

    name = method = "act"
    capability = "policy"
    input_fields = ("policy_info",)
    keywords = ("instruction", "seed", "action_space", "chunk_steps")
    is_standalone = is_logged_inline = may_be_queued = True
    input_suite = "control"
    # The keys of the request's first argument, and of the response.
    _given, _answered = "observation", "action"

    def checked(self, **arguments: object) -> JSONDict:
        return {self._given: arguments[self._given], **arguments}

    def bind(self, method: Callable[..., object], arguments: JSONDict) -> "partial[object]":
        return partial(method, arguments.pop(self._given), **arguments)

    def accept(self, returned: object) -> Any:
        try:
            return data_copy(returned, "the action")
        except WorldForgeError as error:
            if isinstance(returned, tuple):
                raise WorldForgeError(f"{error}. {TUPLE_ADVICE}") from None
            raise

    def encode(self, result: Any) -> JSONDict:
        return {self._answered: result}

    def decode(self, response: JSONDict, payload: CallPayload) -> Any:
        return self.accept(response[self._answered])

    def example(self, provider: str, inputs: JSONDict) -> JSONDict:
        info: JSONDict = inputs["policy_info"]
        if "observation" not in info:
            raise WorldForgeError("policy_info needs the key 'observation', which act() is given")
        return {key: info[key] for key in ("observation", *self.keywords) if key in info}


class ActBatch(Act):
    """An action or a chunk for each row of stacked observations."""

    name = method = "act_batch"
    keeps_response = True  # Or a large batch could not be rescored, where its rows could.
    _given, _answered = "observations", "actions"

    def answer(self, returned: object, arguments: JSONDict) -> Any:
        actions, expected = self.accept(returned), row_count(arguments["observations"])
        try:
            if (found := row_count(actions)) != expected:
                raise WorldForgeError(f"it has {found}")
        except WorldForgeError as error:
            raise WorldForgeError(
                f"the answer must have a row for each of the {expected} observations, but {error}"
            ) from None
        return actions

    def batch_of(self, rows: Sequence[JSONDict]) -> JSONDict:
        """Join the arguments of several calls of `act`, such as those that `example` gives."""
        joined = {key: value for key, value in rows[0].items() if key != "observation"}
        for key in ("instruction", "seed"):
            joined[key] = [row.get(key) for row in rows]
        return {"observations": stacked([row["observation"] for row in rows]), **joined}


PREDICT = Predict(PredictionPayload)
EMBED = Embed(EmbeddingResult)
SCORE = Score(ActionScoreResult)
POLICY = SelectActions(ActionPolicyResult)
ACT = Act()
ACT_BATCH = ActBatch()
ROLLOUT = Rollout()
ROLLOUT_BATCH = RolloutBatch()
ENCODE = Encode()

OPERATIONS: dict[str, Operation[Any]] = {
    operation.name: operation
    for operation in (PREDICT, EMBED, SCORE, POLICY, ACT, ACT_BATCH, ROLLOUT, ROLLOUT_BATCH, ENCODE)
}


def checked_num_envs(value: Any, name: str) -> int:
    return checks.count_up_to(4096)(value, "num_envs")


def operation_name(value: Any, name: str) -> str:
    if not isinstance(value, str) or value not in OPERATIONS:
        checks.refuse(name, f"one of {', '.join(OPERATIONS)}", value)
    return str(value)
