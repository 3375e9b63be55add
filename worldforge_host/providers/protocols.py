"""Protocols for type checkers and `isinstance`. A provider does not need to subclass them."""

from typing import Any, Protocol, runtime_checkable

from worldforge_host.core.actions import Action
from worldforge_host.core.json_values import JSONDict
from worldforge_host.providers.results import (
    ActionPolicyResult,
    ActionScoreResult,
    EmbeddingResult,
    PredictionPayload,
)


class _Named(Protocol):
    """The attributes that a provider needs unless it has `act` or `rollout`."""

    @property
    def name(self) -> str:
        """The name under which the provider is registered and logged."""

    @property
    def profile(self) -> object:
        """A `ProviderProfileSpec`, or `None`."""


@runtime_checkable
class Predictor(_Named, Protocol):
    """A model that moves a world of boxes forward."""

    def predict(self, world_state: JSONDict, action: Action, steps: int, /) -> PredictionPayload:
        """Return the world's state `steps` after an action."""


@runtime_checkable
class Embedder(_Named, Protocol):
    """A model that turns text into vectors."""

    def embed(self, *, text: str) -> EmbeddingResult:
        """Return the vector for a text."""


@runtime_checkable
class Cost(_Named, Protocol):
    """A model that ranks action sequences, as a planner needs."""

    def score_actions(self, *, info: JSONDict, action_candidates: Any) -> ActionScoreResult:
        """Score each candidate action sequence, from the situation in `info`."""


@runtime_checkable
class Actor(Protocol):
    """A policy that takes an environment's own observations. It needs only this method."""

    def act(self, observation: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Return an action or a chunk of actions. The method may name keywords, such as `seed`."""


@runtime_checkable
class BatchActor(Protocol):
    """A policy that serves several environments in one call."""

    def act_batch(self, observations: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Return an action or a chunk for each row of the stacked observations."""


@runtime_checkable
class ActionSelector(_Named, Protocol):
    """A policy that returns `Action` objects."""

    def select_actions(self, *, info: JSONDict) -> ActionPolicyResult:
        """Choose the next actions for the observation in `info`."""


# A model that chooses actions, with any of these methods.
Policy = Actor | BatchActor | ActionSelector
