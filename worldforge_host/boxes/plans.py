"""A plan: the actions that the planner found for a goal."""

import attrs

from worldforge_host.boxes.goals import StructuredGoal
from worldforge_host.core.actions import Action
from worldforge_host.core.json_values import JSONDict


@attrs.frozen(kw_only=True)
class Plan:
    """The actions found for a goal. `success_probability` is self-reported and unverified."""

    goal: str
    planner: str
    provider: str
    actions: list[Action]
    predicted_states: list[JSONDict]
    success_probability: float
    goal_spec: StructuredGoal | None = None
    metadata: JSONDict = attrs.Factory(dict)

    @property
    def action_count(self) -> int:
        """The number of steps that the plan takes."""
        return len(self.actions)
