"""The four capabilities. Any object with a `name`, a `profile` and one such method provides it."""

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
    """What all four protocols share."""

    @property
    def name(self) -> str:
        """The name that the provider is asked for by, and logged under."""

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
class Policy(_Named, Protocol):
    """A model that chooses actions."""

    def select_actions(self, *, info: JSONDict) -> ActionPolicyResult:
        """Choose the next actions for the observation in `info`."""
