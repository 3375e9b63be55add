"""0.5's check of a provider. `worldforge_host.testing.assert_conforms` checks more."""

from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any

import attrs

from worldforge._retired import attribute_errors
from worldforge.models import ProviderProfile
from worldforge_host import (
    Action,
    BaseProvider,
    BBox,
    BenchmarkInputs,
    JSONDict,
    Position,
    ProviderError,
    ProviderHealth,
    SceneObject,
    WorldForge,
)

__all__ = [
    "ProviderContractReport",
    "assert_provider_contract",
    "sample_contract_action",
    "sample_contract_policy_info",
    "sample_contract_world_state",
]
__getattr__ = attribute_errors(__name__)


@attrs.define
class ProviderContractReport:
    """What `assert_provider_contract` found, and the capabilities that it called."""

    provider: str
    configured: bool
    profile: ProviderProfile
    health: ProviderHealth
    exercised_operations: list[str] = attrs.Factory(list)

    def to_dict(self) -> JSONDict:
        """Return the fields as JSON values."""
        return attrs.asdict(self) | {"profile": self.profile.to_dict()}


def sample_contract_action() -> Action:
    """Return the action that the check sends by default."""
    return BenchmarkInputs().prediction_action


def sample_contract_world_state() -> JSONDict:
    """Return the state that the check sends by default: a world with one cube."""
    box = BBox(Position(-0.05, 0.45, -0.05), Position(0.05, 0.55, 0.05))
    cube = SceneObject("contract-cube", Position(0, 0.5, 0), box, is_graspable=True)
    names = {"id": "world_contract", "name": "contract-world", "provider": "contract"}
    return names | {
        "schema_version": 1,
        "description": "",
        "step": 0,
        "scene": {"objects": {cube.id: cube.to_dict()}},
        "metadata": {"name": names["name"]},
    }


def sample_contract_policy_info() -> JSONDict:
    """Return the `info` that the check sends by default: one pixel, a position and a task."""
    observation = {
        "video": {"front": [[[[[0, 0, 0]]]]]},
        "state": {"eef": [[[0.0, 0.5, 0.0]]]},
        "language": {"task": [["move the cube"]]},
    }
    return {"observation": observation, "action_horizon": 1}


def assert_provider_contract(
    provider: BaseProvider,
    *,
    world_state: JSONDict | None = None,
    action: Action | None = None,
    policy_info: JSONDict | None = None,
    score_info: JSONDict | None = None,
    score_action_candidates: object = None,
) -> ProviderContractReport:
    """Call each declared capability once, and raise `AssertionError` if a result is invalid.

    A provider that is not configured must say so in `health()`, and raise `ProviderError`.
    """
    __tracebackhide__ = True
    report = ProviderContractReport(
        provider.name, provider.configured(), provider.profile(), provider.health()
    )
    if {report.profile.name, report.health.name} != {provider.name}:
        raise AssertionError(f"profile() and health() must have the name {provider.name!r}")
    if report.health.healthy and not report.configured:
        raise AssertionError("health() says healthy, but configured() is false")
    state, move = world_state or sample_contract_world_state(), action or sample_contract_action()
    defaults = BenchmarkInputs()
    if score_action_candidates is None:
        score_action_candidates = defaults.score_action_candidates
    scoring = {
        "info": score_info or defaults.score_info,
        "action_candidates": score_action_candidates,
    }
    calls: dict[str, tuple[str, tuple[Any, ...], JSONDict]] = {
        "predict": ("predict", (state, move, 2), {}),
        "embed": ("embed", (), {"text": defaults.embedding_text}),
        "score": ("score_actions", (), scoring),
        "policy": ("select_actions", (), {"info": policy_info or sample_contract_policy_info()}),
    }
    with TemporaryDirectory() as folder, WorldForge(workspace=folder) as forge:
        for capability, (method, arguments, keywords) in calls.items():
            if not provider.capabilities.supports(capability):
                continue
            if report.configured:
                _answers(provider, getattr(forge, method), arguments, keywords)
                report.exercised_operations.append(capability)
            else:
                _refuses(getattr(provider, method), arguments, keywords)
    return report


def _answers(
    provider: BaseProvider, call: Callable[..., Any], arguments: tuple[Any, ...], keywords: JSONDict
) -> None:
    try:
        result = call(*arguments, provider=provider, **keywords)
    except ProviderError as error:
        raise AssertionError(f"{call.__name__}() broke the contract: {error}") from error
    named = result.provider if hasattr(result, "provider") else result.metadata.get("provider")
    if named != provider.name:
        raise AssertionError(f"{call.__name__}() names the provider {named!r} in its result")


def _refuses(call: Callable[..., Any], arguments: tuple[Any, ...], keywords: JSONDict) -> None:
    try:
        call(*arguments, **keywords)
    except ProviderError:
        return
    raise AssertionError(f"{call.__name__}() must raise ProviderError while it is not configured")
