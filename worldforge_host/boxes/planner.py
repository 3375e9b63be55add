"""Planning: by rolling candidates out through `predict`, by `score`, by `policy`, or by both."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Protocol

from worldforge_host.boxes.plans import Plan, PlanRequest
from worldforge_host.boxes.state import objects_of
from worldforge_host.boxes.tasks import PlanningTask, goal_of_text, task_for
from worldforge_host.core.actions import Action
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

    def provider_profile(self, name: str) -> ProviderProfile: ...

    def predict(
        self, world_state: JSONDict, action: Action, steps: int, provider: str
    ) -> PredictionPayload: ...

    def score_actions(
        self, provider: str, *, info: JSONDict, action_candidates: object
    ) -> ActionScoreResult: ...

    def select_actions(self, provider: str, *, info: JSONDict) -> ActionPolicyResult: ...


class _Rollout(NamedTuple):
    actions: list[Action]
    states: list[JSONDict]
    physics_scores: list[float]
    miss: float


def make_plan(forge: Forge, state: JSONDict, request: PlanRequest) -> Plan:
    if request.wants_policy:
        return _by_policy(forge, request)
    if request.wants_score:
        if request.candidate_actions is None:
            raise WorldForgeError("score planning needs candidate_actions")
        scorer = _scorer(forge, request)
        return _by_score(
            forge, request, scorer, request.candidate_actions, {"planning_mode": "score"}
        )
    return _by_prediction(forge, state, request)


def _by_prediction(forge: Forge, state: JSONDict, request: PlanRequest) -> Plan:
    """Keep the shortest candidate predicted to reach the goal, or else the closest one."""
    _require(forge, request.provider, "predict")
    objects = objects_of(state)
    task = task_for(request.goal_spec or goal_of_text(request.goal, objects), objects)
    rollouts = []
    for actions in task.candidates:
        rollouts.append(
            _roll_out(forge, request.provider, state, actions[: request.max_steps], task)
        )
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
    return request.answer(request.provider, best.actions, probability, metadata, best.states)


def _roll_out(
    forge: Forge, provider: str, state: JSONDict, actions: list[Action], task: PlanningTask
) -> _Rollout:
    states, physics_scores, objects = [], [], task.start
    for taken, action in enumerate(actions):
        moved = action.parameters.get("object_id")
        if moved is not None and moved not in objects:
            actions = actions[:taken]  # The provider lost the object; asking for it would raise.
            break
        prediction = forge.predict(state, action, 1, provider)
        state, objects = prediction.state, objects_of(prediction.state)
        states.append(state)
        physics_scores.append(prediction.physics_score)
    return _Rollout(actions, states, physics_scores, task.miss(objects))


def _by_policy(forge: Forge, request: PlanRequest) -> Plan:
    if request.policy_info is None:
        raise WorldForgeError("policy planning needs policy_info")
    if request.candidate_actions is not None:
        raise WorldForgeError("policy planning takes its candidates from the policy")
    policy = _require(forge, request.policy_provider or request.provider, "policy")
    scorer = _scorer(forge, request) if request.wants_score else None
    proposal = forge.select_actions(policy, info=request.policy_info)
    metadata: JSONDict = {"policy_provider": policy, "policy_result": proposal.to_dict()}
    if scorer is not None:
        metadata |= {"planning_mode": "policy+score", "score_provider": scorer}
        return _by_score(forge, request, scorer, proposal.action_candidates, metadata)
    metadata |= {
        "planning_mode": "policy",
        "candidate_count": len(proposal.action_candidates),
        "success_probability_source": "policy_provider_no_world_model",
    }
    return request.answer(policy, proposal.actions, _POLICY_PROBABILITY, metadata)


def _by_score(
    forge: Forge,
    request: PlanRequest,
    scorer: str,
    candidates: list[list[Action]],
    metadata: JSONDict,
) -> Plan:
    encoded = request.score_action_candidates
    if encoded is None:
        encoded = [[action.to_dict() for action in candidate] for candidate in candidates]
    ranking = forge.score_actions(scorer, info=request.score_info or {}, action_candidates=encoded)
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
    return request.answer(scorer, candidates[ranking.best_index], probability, metadata)


def _scorer(forge: Forge, request: PlanRequest) -> str:
    if request.score_info is None:
        raise WorldForgeError("score planning needs score_info")
    return _require(forge, request.score_provider or request.provider, "score")


def _require(forge: Forge, provider: str, capability: str) -> str:
    if not forge.provider_profile(provider).capabilities.supports(capability):
        raise WorldForgeError(
            f"provider {provider!r} cannot plan: it does not support {capability}"
        )
    return provider
