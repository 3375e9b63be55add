"""A plan, and the request for one."""

from typing import Annotated, Any, Self

import attrs

from worldforge_host.boxes.goals import StructuredGoal
from worldforge_host.core import checks
from worldforge_host.core.actions import Action, action_copy
from worldforge_host.core.checks import checked, list_of, optional
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict, canonical_json, plain_object


@attrs.frozen(kw_only=True, field_transformer=checked)
class Plan:
    """The actions found for a goal. `success_probability` is self-reported and unverified."""

    goal: str
    planner: str
    provider: str
    actions: Annotated[list[Action], list_of(action_copy)]
    predicted_states: Annotated[list[JSONDict], list_of(plain_object)]
    success_probability: Annotated[float, checks.fraction]
    goal_spec: JSONDict | None = None
    metadata: JSONDict = attrs.Factory(dict)

    @property
    def action_count(self) -> int:
        """The number of steps that the plan takes."""
        return len(self.actions)

    def to_dict(self) -> JSONDict:
        """Return the plan as JSON values, with `action_count`."""
        return {
            **attrs.asdict(self),
            "actions": [action.to_dict() for action in self.actions],
            "action_count": self.action_count,
        }

    def to_json(self) -> str:
        """Return `to_dict()` as compact JSON with sorted keys."""
        return canonical_json(self.to_dict())


def _action_sequence(value: Any, name: str) -> list[Action]:
    actions = [value] if isinstance(value, Action) else value
    return list_of(action_copy, may_be_empty=False)(actions, name)


@attrs.frozen(field_transformer=checked)
class PlanRequest:
    goal: Annotated[str, checks.text]
    goal_spec: StructuredGoal | None
    provider: str
    planner: Annotated[str, checks.text] = "cem"
    max_steps: Annotated[int, checks.positive_count] = 20
    candidate_actions: Annotated[
        list[list[Action]] | None, optional(list_of(_action_sequence, may_be_empty=False))
    ] = None
    score_provider: str | None = None
    score_info: JSONDict | None = None
    score_action_candidates: object = None
    policy_provider: str | None = None
    policy_info: JSONDict | None = None
    execution_provider: str | None = None

    @classmethod
    def of(
        cls, goal: str | None, goal_spec: StructuredGoal | None, provider: str, settings: JSONDict
    ) -> Self:
        optional(checks.instance(StructuredGoal))(goal_spec, "goal_spec")
        if goal is None:
            if goal_spec is None:
                raise WorldForgeError("plan() needs a goal, a goal_spec or a goal_json")
            goal = goal_spec.summary()
        if unknown := sorted(settings.keys() - attrs.fields_dict(cls).keys()):
            raise WorldForgeError(f"plan() has no keyword {unknown[0]!r}")
        return cls(goal, goal_spec, provider, **settings)

    @property
    def wants_policy(self) -> bool:
        return self.policy_provider is not None or self.policy_info is not None

    @property
    def wants_score(self) -> bool:
        given = (self.score_provider, self.score_info, self.score_action_candidates)
        return self.candidate_actions is not None or any(value is not None for value in given)

    def answer(
        self,
        provider: str,
        actions: list[Action],
        success_probability: float,
        metadata: JSONDict,
        predicted_states: list[JSONDict] | None = None,
    ) -> Plan:
        executor = {"execution_provider": self.execution_provider}
        return Plan(
            goal=self.goal,
            goal_spec=self.goal_spec.to_dict() if self.goal_spec else None,
            planner=self.planner,
            provider=provider,
            actions=actions[: self.max_steps],
            predicted_states=predicted_states or [],
            success_probability=success_probability,
            metadata=metadata | executor if self.execution_provider else metadata,
        )
