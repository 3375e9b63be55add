"""Planning: by rolling candidates out through `predict`, by `score`, by `policy`, or by both."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Protocol

import attrs

from worldforge_host.boxes.goals import StructuredGoal
from worldforge_host.boxes.plans import Plan
from worldforge_host.boxes.state import objects_of
from worldforge_host.boxes.tasks import PlanningTask, goal_of_text, task_for
from worldforge_host.core import checks
from worldforge_host.core.actions import Action, action_copy
from worldforge_host.core.checks import checked, list_of, optional
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict

if TYPE_CHECKING:
    from worldforge_host.providers.profiles import ProviderProfile
    from worldforge_host.providers.results import (
        ActionPolicyResult,
        ActionScoreResult,
        PredictionPayload,
    )

_POLICY_PROBABILITY = 0.5
_PROBABILITY_RANGE = (0.65, 0.98)


class Forge(Protocol):
    """The part of `WorldForge` that worlds and the planner use."""

    def provider_profile(self, name: str) -> "ProviderProfile": ...

    def predict(
        self, world_state: JSONDict, action: Action, steps: int, provider: str
    ) -> "PredictionPayload": ...

    def score_actions(
        self, provider: str, *, info: JSONDict, action_candidates: object
    ) -> "ActionScoreResult": ...

    def select_actions(self, provider: str, *, info: JSONDict) -> "ActionPolicyResult": ...


class _Rollout(NamedTuple):
    actions: list[Action]
    states: list[JSONDict]
    physics_scores: list[float]
    miss: float


def _action_sequence(value: Any, name: str) -> list[Action]:
    actions = [value] if isinstance(value, Action) else value
    return list_of(action_copy, may_be_empty=False)(actions, name)


@attrs.frozen(field_transformer=checked)
class Planner:
    """The arguments of `World.plan`. Those that are given select the way of planning."""

    forge: Forge
    provider: str
    goal: Annotated[str, checks.text]
    goal_spec: StructuredGoal | None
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

    def plan(self, state: JSONDict) -> Plan:
        if self.policy_provider is not None or self.policy_info is not None:
            return self._by_policy()
        if self.candidate_actions is not None:
            return self._by_score(
                self._scorer(), self.candidate_actions, {"planning_mode": "score"}
            )
        if self._wants_score:
            raise WorldForgeError("score planning needs candidate_actions")
        return self._by_prediction(state)

    @property
    def _wants_score(self) -> bool:
        given = (self.score_provider, self.score_info, self.score_action_candidates)
        return any(value is not None for value in given)

    def _by_prediction(self, state: JSONDict) -> Plan:
        """Keep the shortest candidate predicted to reach the goal, or else the closest one."""
        self._require(self.provider, "predict")
        objects = objects_of(state)
        task = task_for(self.goal_spec or goal_of_text(self.goal, objects), objects)
        rollouts = []
        for actions in task.candidates:
            rollouts.append(self._roll_out(state, actions[: self.max_steps], task))
            if rollouts[-1].miss <= 1:
                break
        best = min(rollouts, key=lambda rollout: rollout.miss)
        reached = best.miss <= 1
        lowest, highest = _PROBABILITY_RANGE
        claimed = min(highest, max(lowest, sum(best.physics_scores) / len(best.physics_scores)))
        metadata = {
            "planning_mode": "predict",
            "goal_reached": reached,
            "candidate_count": len(rollouts),
        }
        probability = claimed if reached else 0.0
        return self._plan_of(self.provider, best.actions, probability, metadata, best.states)

    def _roll_out(self, state: JSONDict, actions: list[Action], task: PlanningTask) -> _Rollout:
        states, physics_scores, objects = [], [], task.start
        for action in actions:
            if action.parameters.get("object_id") not in (None, *objects):
                break  # The provider lost the object, and asking for it would raise.
            prediction = self.forge.predict(state, action, 1, self.provider)
            state, objects = prediction.state, objects_of(prediction.state)
            states.append(state)
            physics_scores.append(prediction.physics_score)
        return _Rollout(actions[: len(states)], states, physics_scores, task.miss(objects))

    def _by_policy(self) -> Plan:
        if self.policy_info is None:
            raise WorldForgeError("policy planning needs policy_info")
        if self.candidate_actions is not None:
            raise WorldForgeError("policy planning takes its candidates from the policy")
        policy = self._require(self.policy_provider or self.provider, "policy")
        scorer = self._scorer() if self._wants_score else None
        proposal = self.forge.select_actions(policy, info=self.policy_info)
        metadata: JSONDict = {"policy_provider": policy, "policy_result": proposal.to_dict()}
        if scorer is not None:
            metadata |= {"planning_mode": "policy+score", "score_provider": scorer}
            return self._by_score(scorer, proposal.action_candidates, metadata)
        metadata |= {
            "planning_mode": "policy",
            "candidate_count": len(proposal.action_candidates),
            "success_probability_source": "policy_provider_no_world_model",
        }
        return self._plan_of(policy, proposal.actions, _POLICY_PROBABILITY, metadata)

    def _by_score(self, scorer: str, candidates: list[list[Action]], metadata: JSONDict) -> Plan:
        encoded = self.score_action_candidates
        if encoded is None:
            encoded = [[action.to_dict() for action in candidate] for candidate in candidates]
        info = self.score_info or {}
        ranking = self.forge.score_actions(scorer, info=info, action_candidates=encoded)
        if len(ranking.scores) != len(candidates):
            raise WorldForgeError(
                f"provider {scorer!r} scored {len(ranking.scores)} of {len(candidates)} candidates"
            )
        metadata = metadata | {
            "score_result": ranking.to_dict(),
            "candidate_count": len(candidates),
            "success_probability_source": "inverse_best_cost_heuristic",
        }
        probability = 1 / (1 + max(0.0, ranking.best_score))
        return self._plan_of(scorer, candidates[ranking.best_index], probability, metadata)

    def _scorer(self) -> str:
        if self.score_info is None:
            raise WorldForgeError("score planning needs score_info")
        return self._require(self.score_provider or self.provider, "score")

    def _require(self, provider: str, capability: str) -> str:
        if not self.forge.provider_profile(provider).capabilities.supports(capability):
            raise WorldForgeError(
                f"provider {provider!r} cannot plan: it does not support {capability}"
            )
        return provider

    def _plan_of(
        self,
        provider: str,
        actions: list[Action],
        success_probability: float,
        metadata: JSONDict,
        predicted_states: Sequence[JSONDict] = (),
    ) -> Plan:
        if self.execution_provider:
            metadata = metadata | {"execution_provider": self.execution_provider}
        return Plan(
            goal=self.goal,
            goal_spec=self.goal_spec,
            planner=self.planner,
            provider=provider,
            actions=actions[: self.max_steps],
            predicted_states=list(predicted_states),
            success_probability=success_probability,
            metadata=metadata,
        )
