"""From a plan to the requests that will be sent: which operations, with which inputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from worldforge_host.benchmark.plan import BenchmarkPlan
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.providers.benchmark_inputs import BenchmarkInputs, described, is_given
from worldforge_host.providers.instances import Provider
from worldforge_host.providers.operations import OPERATIONS
from worldforge_host.providers.registry import unavailable
from worldforge_host.providers.requests import Request


class Workload(NamedTuple):
    """One provider and operation. `own_inputs` are the fields that the provider supplied."""

    provider: Provider
    request: Request[Any]
    own_inputs: JSONDict

    @property
    def operation(self) -> str:
        return self.request.operation.name

    @property
    def key(self) -> tuple[str, str]:
        return self.provider.name, self.operation


def workloads_of(
    plan: BenchmarkPlan, provider: Provider, inputs: BenchmarkInputs
) -> list[Workload]:
    workloads, offered = [], None
    for operation in map(OPERATIONS.__getitem__, _operations_for(plan, provider)):
        values = {name: getattr(inputs, name) for name in operation.input_fields}
        own = {}
        # Asking may load a model, so a provider is asked only if its answer could be used.
        if open_fields := [name for name in values if not is_given(inputs, name)]:
            with unavailable(provider.name):
                offered = offered or provider.benchmark_inputs()
            own = {
                name: getattr(suggestion, name)
                for suggestion in offered
                for name in open_fields
                if is_given(suggestion, name)
            }
        request = operation.request(**operation.example(provider.name, values | own))
        workloads.append(Workload(provider, request, described(own)))
    return workloads


def recorded_inputs(inputs: BenchmarkInputs, workloads: Sequence[Workload]) -> JSONDict:
    """Return the inputs as they were used. Providers are named only where theirs differ."""
    recorded = inputs.to_dict()
    by_provider: dict[str, JSONDict] = {}
    for operation in OPERATIONS.values():
        users = [workload for workload in workloads if workload.operation == operation.name]
        for name in operation.input_fields:
            used = {
                workload.provider.name: workload.own_inputs.get(name, recorded[name])
                for workload in users
            }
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
            f"it supports {', '.join(supported) or 'none of ' + ', '.join(OPERATIONS)}"
        )
    return chosen
