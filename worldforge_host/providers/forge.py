"""`WorldForge`: a set of providers, and the log that every call to them goes to."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Self

import attrs

from worldforge_host.core import checks
from worldforge_host.core.actions import Action
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.ids import new_id
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.observers import EventHandler
from worldforge_host.providers.adapters import adapt
from worldforge_host.providers.base import BaseProvider
from worldforge_host.providers.operations import (
    ACT,
    EMBED,
    ENCODE,
    OPERATIONS,
    POLICY,
    PREDICT,
    ROLLOUT,
    SCORE,
)
from worldforge_host.providers.profiles import ProviderHealth, ProviderProfile
from worldforge_host.providers.protocols import Cost, Embedder, Policy, Predictor
from worldforge_host.providers.results import (
    ActionPolicyResult,
    ActionScoreResult,
    EmbeddingResult,
    PredictionPayload,
)
from worldforge_host.providers.rollouts import RolloutResult, RolloutSpec
from worldforge_host.providers.session import Session
from worldforge_host.providers.status import EntryPointDiscovery, discover_providers, health_of

if TYPE_CHECKING:  # Most runs have no world of boxes, so the methods import it on first use.
    from worldforge_host.boxes.objects import ScenePhysics
    from worldforge_host.boxes.world import World


class WorldForge:
    """Calls providers and logs every call.

    Calls outside an evaluation form one `adhoc` run, which ends at `close` or at exit. `timeout`
    limits each provider call, and `load_timeout` each provider's construction and warm-up, in
    seconds.
    """

    def __init__(
        self,
        *,
        state_dir: str | os.PathLike[str] | None = None,
        event_handler: EventHandler | None = None,
        discover_entry_points: bool | None = None,
        workspace: str | os.PathLike[str] | None = None,
        timeout: float | None = None,
        load_timeout: float | None = None,
    ) -> None:
        self._open(
            Session(
                workspace,
                state_dir=state_dir,
                timeout=timeout,
                load_timeout=load_timeout,
                event_handler=event_handler,
                third_party=discover_entry_points,
            )
        )

    def _open(self, session: Session) -> None:
        # For the host's own runners. It is no part of the public API.
        self.session = session
        self.workspace, self.state_dir = session.workspace.root, session.state_dir

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Finish the run of the calls made outside an evaluation. A later call starts another."""
        self.session.journal.close()
        self.session.providers.release_unregistered()

    def register_provider(self, provider: BaseProvider) -> None:
        """Add a provider, replacing any of the same name."""
        self.session.providers.replace(adapt(provider))

    def register(self, provider: object) -> None:
        """Add a provider, an object with provider methods, or a function `act` or `rollout`."""
        registry = self.session.providers
        add = registry.replace if isinstance(provider, BaseProvider) else registry.extend
        add(adapt(provider))

    def register_predictor(self, predictor: Predictor) -> None:
        """Register an object's `predict`, keeping the other operations under its name."""
        self._register_for("predict", predictor)

    def register_embedder(self, embedder: Embedder) -> None:
        """Register an object's `embed`, keeping the other operations under its name."""
        self._register_for("embed", embedder)

    def register_cost(self, cost: Cost) -> None:
        """Register an object's `score_actions`, keeping the other operations under its name."""
        self._register_for("score", cost)

    def register_policy(self, policy: Policy) -> None:
        """Register an object's `act` and `select_actions`, keeping its name's other operations."""
        self._register_for("policy", policy)

    def providers(self) -> list[str]:
        """Return the sorted names of the providers that are ready to be called."""
        return self.session.providers.names()

    def provider_profile(self, name: str) -> ProviderProfile:
        """Return what a provider says about itself. This loads it, if it is a plugin."""
        return self.session.providers.get(name).profile()

    def list_providers(self) -> list[ProviderProfile]:
        """Return the profile of each provider that is ready to be called."""
        return list(map(self.provider_profile, self.providers()))

    def provider_health(self, name: str) -> ProviderHealth:
        """Say whether a provider is ready and, if not, what it lacks."""
        return health_of(self.session, name)

    def provider_healths(self, capability: str | None = None) -> list[ProviderHealth]:
        """Return the health of each of `providers()`, or of those with a capability."""
        return [
            self.provider_health(profile.name)
            for profile in self.list_providers()
            if capability is None or profile.capabilities.supports(capability)
        ]

    def provider_operations(self, name: str) -> list[str]:
        """Return the operations that a provider serves. A policy has `act`, `policy`, or both."""
        return self.session.providers.get(name).operations

    def provider_queues_actions(self, name: str) -> bool:
        """Tell whether a provider's `act` keeps a queue, and so must see every step."""
        return self.session.providers.get(name).queues_actions

    def entry_point_discovery(self) -> EntryPointDiscovery:
        """Tell which third-party providers load, and why the others do not."""
        return discover_providers(self.session.catalog)

    def create_world(
        self,
        name: str,
        provider: str = "mock",
        *,
        description: str = "",
        physics: ScenePhysics | None = None,
    ) -> World:
        """Return an empty world, which `provider` moves forward by default."""
        from worldforge_host.boxes.objects import ScenePhysics
        from worldforge_host.boxes.state import empty_state
        from worldforge_host.boxes.world import World

        physics = checks.instance(ScenePhysics)(physics or ScenePhysics(), "physics")
        state = empty_state(new_id("world"), name, self.session.providers.get(provider).name)
        state["scene"] |= physics.to_dict()
        return World.from_state(self, state | {"description": description})

    def save_world(self, world: World) -> str:
        """Write a world into `state_dir`, and return the id to load it by."""
        world.save(self.state_dir)
        return world.id

    def load_world(self, world_id: str) -> World:
        """Read a world that `save_world` wrote."""
        from worldforge_host.boxes.world import World

        return World.load(self, self.state_dir, world_id)

    def predict(
        self,
        world_state: JSONDict,
        action: Action,
        steps: int = 1,
        provider: str | Predictor | None = None,
    ) -> PredictionPayload:
        """Ask a provider for the state `steps` after an action, and log the call."""
        if provider is None:
            raise WorldForgeError("predict() needs a provider")
        logged = checks.instance(Action)(action, "action").to_dict()
        request = PREDICT.request(world_state=world_state, action=logged, steps=steps)
        return self.session.call(provider, request)

    def embed(self, provider: str | Embedder, *, text: str) -> EmbeddingResult:
        """Ask a provider for a text's vector, and log the call."""
        return self.session.call(provider, EMBED.request(text=text))

    def score_actions(
        self, provider: str | Cost, *, info: JSONDict, action_candidates: object
    ) -> ActionScoreResult:
        """Ask a provider to score candidate action sequences, and log the call."""
        request = SCORE.request(info=info, action_candidates=action_candidates)
        return self.session.call(provider, request)

    def select_actions(self, provider: str | Policy, *, info: JSONDict) -> ActionPolicyResult:
        """Ask a policy for its next actions, and log the call."""
        return self.session.call(provider, POLICY.request(info=info))

    def act(
        self,
        provider: object,
        observation: object,
        *,
        instruction: str | None = None,
        seed: int | None = None,
        action_space: JSONDict | None = None,
        chunk_steps: int | None = None,
    ) -> Any:
        """Ask a policy's `act` for an action, or a chunk of them, and log the call.

        `provider` is a name, an object with `act`, or a function. It gets a copy of the
        observation, and those keywords that its signature names. Tensors are returned as NumPy
        arrays.
        """
        arguments = {
            "observation": observation,
            "instruction": instruction,
            "seed": seed,
            "action_space": action_space,
            "chunk_steps": chunk_steps,
        }
        return self.session.call_standalone(provider, ACT, arguments)

    def rollout(
        self,
        provider: object,
        observations: object,
        actions: object,
        *,
        past_actions: object = None,
        instruction: str | None = None,
        seed: int | None = None,
    ) -> RolloutResult:
        """Ask a world model to predict the outcome of K action sequences, and log the call.

        `observations` holds the last `context` observations, and `actions` is (K, H * stride, ...):
        see `rollout_spec`. The model gets copies, and those keywords that its signature names.
        Tensors are returned as NumPy arrays. A result with a wrong shape is a provider error, but a
        NaN is not.
        """
        arguments = {
            "observations": observations,
            "actions": actions,
            "past_actions": past_actions,
            "instruction": instruction,
            "seed": seed,
        }
        return self.session.call_standalone(provider, ROLLOUT, arguments)

    def rollout_spec(self, provider: object) -> RolloutSpec:
        """Return a world model's `context` and `stride`. A rescore reads them from the log."""
        found = self.session.providers.resolve(provider, ROLLOUT.name)
        return RolloutSpec(**found.settings_for(ROLLOUT))

    def rollout_keywords(self, provider: object) -> list[str]:
        """Return the optional keywords that a world model's `rollout` names, such as `seed`."""
        found = self.session.providers.resolve(provider, ROLLOUT.name)
        return list(found.keywords.get(ROLLOUT.name, ()))

    def encode(self, provider: object, observations: object) -> Any:
        """Ask a world model for the latents of stacked observations, and log the call."""
        found = self.session.providers.resolve(provider, ROLLOUT.name)
        return self.session.recorder.call(found, ENCODE.request(observations=observations))

    def _register_for(self, capability: str, target: object) -> None:
        provider = adapt(target, wanted=capability)
        served = [name for name in provider.operations if OPERATIONS[name].capability == capability]
        if not served:
            raise WorldForgeError(f"provider {provider.name!r} does not declare {capability}")
        self.session.providers.extend(attrs.evolve(provider, operations=served))


class SessionForge(WorldForge):
    """The forge that a suite is given when the command line made the session."""

    def __init__(self, session: Session) -> None:
        self._open(session)


def episode_world(
    forge: WorldForge, start: JSONDict | None, identifier: str, name: str, provider: str
) -> World:
    """Return an episode's own copy of the run's starting world, or else an empty world."""
    from worldforge_host.boxes.state import empty_state
    from worldforge_host.boxes.world import World

    state = start or empty_state(identifier, name, provider)
    return World.from_state(forge, state | {"provider": provider})


def starting_state(world: World) -> JSONDict:
    """Return a user's world as a run records it: checked, and without its history."""
    from worldforge_host.boxes.state import checked_state
    from worldforge_host.boxes.world import World

    return checked_state(checks.instance(World)(world, "world").to_dict(), "world")
