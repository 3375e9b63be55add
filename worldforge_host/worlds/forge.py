"""`WorldForge`: a set of providers, and the log that every call to them goes to."""

import os
from pathlib import Path
from typing import NamedTuple, Self

from worldforge_host.discovery.catalog import Catalog
from worldforge_host.inputs.json_files import blaming, read_json_file
from worldforge_host.model import checks
from worldforge_host.model.actions import Action
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.files import write_atomically
from worldforge_host.model.ids import new_id
from worldforge_host.model.json_values import JSONDict
from worldforge_host.model.profiles import ProviderProfile
from worldforge_host.model.results import (
    ActionPolicyResult,
    ActionScoreResult,
    EmbeddingResult,
    PredictionPayload,
)
from worldforge_host.model.scene import ScenePhysics
from worldforge_host.model.state import SCHEMA_VERSION, world_id
from worldforge_host.model.workspace import Workspace
from worldforge_host.providers import operations
from worldforge_host.providers.base import BaseProvider
from worldforge_host.providers.instances import adopt, require_method
from worldforge_host.providers.protocols import Cost, Embedder, Policy, Predictor, RunnableModel
from worldforge_host.providers.recorder import Recorder
from worldforge_host.providers.roster import Roster
from worldforge_host.providers.status import EntryPointDiscovery, discover_providers
from worldforge_host.recording.events import EventHandler
from worldforge_host.recording.journal import Journal
from worldforge_host.worlds.world import World

_MAX_WORLD_MEGABYTES = 200


class WorldForge:
    """Calls made outside an evaluation form one `adhoc` run, which `close` or the exit finishes.

    `timeout` bounds each provider call, in seconds. `auto_register_remote` has no effect: 0.5's
    remote providers are plugins here.
    """

    def __init__(
        self,
        *,
        state_dir: str | os.PathLike[str] | None = None,
        auto_register_remote: bool = True,
        event_handler: EventHandler | None = None,
        discover_entry_points: bool | None = None,
        workspace: str | os.PathLike[str] | None = None,
        timeout: float | None = None,
    ) -> None:
        place = Workspace.locate(workspace)
        self.workspace = place.root.absolute()
        self.state_dir = Path(state_dir or place.root / "worlds").expanduser().absolute()
        catalog = Catalog(third_party=discover_entry_points)
        journal = Journal(Workspace(self.workspace), lambda: catalog.observers)
        self._roster = Roster(catalog, journal.redactor)
        timeout = checks.optional(checks.positive)(timeout, "timeout")
        self._recorder = Recorder(journal, timeout, event_handler)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._recorder.journal.close()

    def register_provider(self, provider: BaseProvider) -> None:
        """Add a provider, replacing any of the same name."""
        self._roster.replace(adopt(provider))

    def register(self, provider: object) -> None:
        """Add a provider, a protocol object (for every protocol it fits) or a `RunnableModel`."""
        adopted = adopt(provider)
        if isinstance(provider, BaseProvider):
            self._roster.replace(adopted)
            return
        parts = {operation: each.target for operation, each in adopted.instances.items()}
        self._roster.extend(adopted, list(parts))
        if isinstance(provider, RunnableModel):  # Its parts answer to their own names too.
            for operation, part in parts.items():
                if getattr(part, "name", provider.name) != provider.name:
                    self._register_for(operation, part)

    def register_predictor(self, predictor: Predictor) -> None:
        self._register_for("predict", predictor)

    def register_embedder(self, embedder: Embedder) -> None:
        self._register_for("embed", embedder)

    def register_cost(self, cost: Cost) -> None:
        self._register_for("score", cost)

    def register_policy(self, policy: Policy) -> None:
        self._register_for("policy", policy)

    def providers(self) -> list[str]:
        """Return the sorted names of the providers that are ready to be called."""
        return self._roster.names()

    def provider_profile(self, name: str) -> ProviderProfile:
        return self._roster.get(name).profile()

    def entry_point_discovery(self) -> EntryPointDiscovery:
        """Tell which third-party providers load, and why the others do not."""
        return discover_providers(self._roster.catalog)

    def create_world(
        self,
        name: str,
        provider: str = "mock",
        *,
        description: str = "",
        physics: ScenePhysics | None = None,
    ) -> World:
        physics = checks.instance(ScenePhysics)(physics or ScenePhysics(), "physics")
        state = {
            "schema_version": SCHEMA_VERSION,
            "id": new_id("world"),
            "name": name,
            "provider": self._roster.get(provider).name,
            "description": description,
            "step": 0,
            "scene": {"objects": {}, **physics.to_dict()},
            "metadata": {"name": name},
        }
        return World.from_state(self, state)

    def save_world(self, world: World) -> str:
        """Write a world into `state_dir`, and return the id to load it by."""
        write_atomically(self._world_file(world.id), f"{world.to_json()}\n")
        return world.id

    def load_world(self, world_id: str) -> World:
        file = self._world_file(world_id)
        state = read_json_file(file, max_megabytes=_MAX_WORLD_MEGABYTES).value
        with blaming(file):
            return World.from_state(self, state)

    def predict(
        self,
        world_state: JSONDict,
        action: Action,
        steps: int = 1,
        provider: str | Predictor | None = None,
    ) -> PredictionPayload:
        if provider is None:
            raise WorldForgeError("predict() needs a provider")
        request = operations.predict_request(world_state, action, steps)
        return self._recorder.call(self._roster.resolve(provider), request)

    def embed(self, provider: str | Embedder, *, text: str) -> EmbeddingResult:
        return self._recorder.call(self._roster.resolve(provider), operations.embed_request(text))

    def score_actions(
        self, provider: str | Cost, *, info: JSONDict, action_candidates: object
    ) -> ActionScoreResult:
        request = operations.score_request(info, action_candidates)
        return self._recorder.call(self._roster.resolve(provider), request)

    def select_actions(self, provider: str | Policy, *, info: JSONDict) -> ActionPolicyResult:
        return self._recorder.call(self._roster.resolve(provider), operations.policy_request(info))

    def _register_for(self, operation: str, target: object) -> None:
        require_method(target, operation)
        adopted = adopt(target)
        if operation not in adopted.instances:
            raise WorldForgeError(f"provider {adopted.name!r} does not declare {operation}")
        self._roster.extend(adopted, [operation])

    def _world_file(self, identifier: str) -> Path:
        return self.state_dir / f"{world_id(identifier, 'a world id')}.json"


class Machinery(NamedTuple):
    roster: Roster
    recorder: Recorder


def machinery_of(forge: WorldForge) -> Machinery:
    """Give the host's runners what a forge keeps out of its public face."""
    return Machinery(forge._roster, forge._recorder)


def replace_recorder(forge: WorldForge, recorder: Recorder) -> None:
    forge._recorder = recorder


def forge_of(world: World) -> WorldForge:
    return world._forge
