"""From a plan to the requests that will be sent: which operations, with which inputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from worldforge_host.benchmark.plan import BenchmarkPlan
from worldforge_host.model.benchmark_inputs import FIELDS_OF, BenchmarkInputs, described, is_given
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.geometry import BBox, Position
from worldforge_host.model.json_values import JSONDict
from worldforge_host.model.scene import SceneObject
from worldforge_host.model.state import SCHEMA_VERSION
from worldforge_host.providers import operations
from worldforge_host.providers.instances import Provider
from worldforge_host.providers.operations import Request
from worldforge_host.providers.roster import unavailable

_SCENE = {"cube": Position(0.0, 0.5, 0.0), "mug": Position(0.25, 0.8, 0.0)}


class Workload(NamedTuple):
    """One provider and operation. `own_inputs` are the fields that the provider supplied."""

    provider: Provider
    request: Request[Any]
    own_inputs: JSONDict


def workloads_of(
    plan: BenchmarkPlan, provider: Provider, inputs: BenchmarkInputs
) -> list[Workload]:
    workloads, offered = [], None
    for operation in _operations_for(plan, provider):
        values = {name: getattr(inputs, name) for name in FIELDS_OF[operation]}
        own = {}
        # Asking may load a model, so a provider is asked only if its answer could be used.
        if open_fields := [name for name in values if not is_given(inputs, name)]:
            with unavailable(provider.name):
                offered = offered or provider.benchmark_inputs()
            own = {
                name: getattr(each, name)
                for each in offered
                for name in open_fields
                if is_given(each, name)
            }
        request = _request(operation, provider.name, values | own)
        workloads.append(Workload(provider, request, described(own)))
    return workloads


def recorded_inputs(inputs: BenchmarkInputs, workloads: Sequence[Workload]) -> JSONDict:
    """Return the inputs as they were used. Providers are named only where theirs differ."""
    recorded = inputs.to_dict()
    by_provider: dict[str, JSONDict] = {}
    for operation, names in FIELDS_OF.items():
        users = [each for each in workloads if each.request.operation == operation]
        for name in names:
            used = {each.provider.name: each.own_inputs.get(name, recorded[name]) for each in users}
            first = next(iter(used.values()), recorded[name])
            if all(value is first or value == first for value in used.values()):
                recorded[name] = first
                continue
            for provider, value in used.items():
                by_provider.setdefault(provider, {})[name] = value
    return recorded | {"by_provider": by_provider} if by_provider else recorded


def _operations_for(plan: BenchmarkPlan, provider: Provider) -> list[str]:
    supported = provider.operations
    if plan.resumption:
        planned = (operation for name, operation in plan.resumption.made if name == provider.name)
        return [operation for operation in planned if operation in supported]
    chosen = [operation for operation in plan.operations or supported if operation in supported]
    lacking = [operation for operation in plan.operations if operation not in supported]
    if not chosen or (lacking and plan.preset is None):
        raise WorldForgeError(
            f"provider {provider.name!r} does not support {', '.join(lacking) or 'any operation'}; "
            f"it supports {', '.join(supported) or 'none of ' + ', '.join(FIELDS_OF)}"
        )
    return chosen


def _request(operation: str, provider: str, values: JSONDict) -> Request[Any]:
    if operation == "predict":
        return operations.predict_request(_world(provider), *values.values())
    if operation == "embed":
        return operations.embed_request(*values.values())
    if operation == "score":
        return operations.score_request(*values.values())
    return operations.policy_request(*values.values())


def _world(provider: str) -> JSONDict:
    objects = {
        name: SceneObject(name, position, BBox.around(position), name, is_graspable=True).to_dict()
        for name, position in _SCENE.items()
    }
    return {
        "schema_version": SCHEMA_VERSION,
        "id": "benchmark-world",
        "name": "benchmark-world",
        "provider": provider,
        "description": "",
        "step": 0,
        "scene": {"objects": objects},
        "metadata": {"name": "benchmark-world"},
    }
