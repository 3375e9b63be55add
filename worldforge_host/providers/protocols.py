"""The four capabilities. Any object with a `name`, a `profile` and one such method provides it."""

from typing import Annotated, Any, Protocol, runtime_checkable

import attrs

from worldforge_host.model import checks
from worldforge_host.model.actions import Action
from worldforge_host.model.checks import checked
from worldforge_host.model.json_values import JSONDict
from worldforge_host.model.profiles import ProviderProfileSpec
from worldforge_host.model.results import (
    ActionPolicyResult,
    ActionScoreResult,
    EmbeddingResult,
    PredictionPayload,
)


class _Named(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def profile(self) -> object:
        """A `ProviderProfileSpec`, or `None`."""


@runtime_checkable
class Predictor(_Named, Protocol):
    def predict(
        self, world_state: JSONDict, action: Action, steps: int, /
    ) -> PredictionPayload: ...


@runtime_checkable
class Embedder(_Named, Protocol):
    def embed(self, *, text: str) -> EmbeddingResult: ...


@runtime_checkable
class Cost(_Named, Protocol):
    def score_actions(self, *, info: JSONDict, action_candidates: Any) -> ActionScoreResult: ...


@runtime_checkable
class Policy(_Named, Protocol):
    def select_actions(self, *, info: JSONDict) -> ActionPolicyResult: ...


@attrs.frozen(field_transformer=checked)
class RunnableModel:
    """Several protocol objects that together are one model."""

    name: Annotated[str, checks.text]
    policy: Policy | None = None
    cost: Cost | None = None
    predictor: Predictor | None = attrs.field(default=None, kw_only=True)
    embedder: Embedder | None = attrs.field(default=None, kw_only=True)
    profile: ProviderProfileSpec | None = attrs.field(default=None, kw_only=True)
