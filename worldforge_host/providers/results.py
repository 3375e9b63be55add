"""The results of `predict`, `embed`, `score` and `policy`. Each checks and copies its fields."""

from typing import Annotated

import attrs

from worldforge_host.core import checks
from worldforge_host.core.actions import Action, action_copy
from worldforge_host.core.checks import checked, list_of, optional
from worldforge_host.core.json_values import JSONDict, plain_object

_actions = list_of(action_copy, may_be_empty=False)


@attrs.define(field_transformer=checked)
class PredictionPayload:
    """The next state, with self-reported scores and latency that no verdict uses."""

    state: Annotated[JSONDict, plain_object]
    confidence: Annotated[float, checks.fraction]
    physics_score: Annotated[float, checks.fraction]
    frames: Annotated[list[bytes], list_of(checks.instance(bytes))]
    metadata: Annotated[JSONDict, plain_object]
    latency_ms: Annotated[float, checks.non_negative]


@attrs.define(field_transformer=checked)
class EmbeddingResult:
    """The vector that a provider's model gives for a text."""

    provider: Annotated[str, checks.text]
    model: Annotated[str, checks.text]
    vector: Annotated[list[float], checks.numbers]

    @property
    def shape(self) -> list[int]:
        """The vector's length, as a list of one number."""
        return [len(self.vector)]

    def to_dict(self) -> JSONDict:
        """Return the response as it is logged."""
        return {"provider": self.provider, "model": self.model, "vector": list(self.vector)}


@attrs.define(field_transformer=checked)
class ActionScoreResult:
    """A score for each candidate action sequence, and which of them is best."""

    provider: Annotated[str, checks.text]
    scores: Annotated[list[float], checks.numbers]
    best_index: Annotated[int, checks.count]
    lower_is_better: Annotated[bool, checks.flag] = True
    metadata: Annotated[JSONDict, plain_object] = attrs.Factory(dict)

    def __attrs_post_init__(self) -> None:
        if self.best_index >= len(self.scores):
            rule = f"less than the number of scores ({len(self.scores)})"
            checks.refuse("ActionScoreResult.best_index", rule, self.best_index)

    @property
    def best_score(self) -> float:
        """The score of the candidate at `best_index`."""
        return self.scores[self.best_index]

    def to_dict(self) -> JSONDict:
        """Return the response as it is logged, with `best_score`."""
        return {
            "provider": self.provider,
            "scores": list(self.scores),
            "best_index": self.best_index,
            "best_score": self.best_score,
            "lower_is_better": self.lower_is_better,
            "metadata": dict(self.metadata),
        }


@attrs.define(field_transformer=checked)
class ActionPolicyResult:
    """The chosen actions. With no `action_candidates`, they are the only candidate."""

    provider: Annotated[str, checks.text]
    actions: Annotated[list[Action], _actions]
    raw_actions: Annotated[JSONDict, plain_object] = attrs.Factory(dict)
    action_horizon: Annotated[int | None, optional(checks.positive_count)] = None
    embodiment_tag: Annotated[str | None, optional(checks.text)] = None
    metadata: Annotated[JSONDict, plain_object] = attrs.Factory(dict)
    action_candidates: Annotated[list[list[Action]], list_of(_actions)] = attrs.Factory(list)

    def __attrs_post_init__(self) -> None:
        if not self.action_candidates:
            self.action_candidates = [self.actions]

    def to_dict(self) -> JSONDict:
        """Return the response as it is logged, with each action as a dict."""
        return plain_object(policy_response(self), "ActionPolicyResult")


def policy_response(result: ActionPolicyResult) -> JSONDict:
    """Like `to_dict()`, without checking and copying every action once more."""
    actions, *candidates = (
        [{"type": action.kind, "parameters": action.parameters} for action in sequence]
        for sequence in (result.actions, *result.action_candidates)
    )
    return {
        "provider": result.provider,
        "actions": actions,
        "raw_actions": result.raw_actions,
        "action_horizon": result.action_horizon,
        "embodiment_tag": result.embodiment_tag,
        "metadata": result.metadata,
        "action_candidates": candidates,
    }
