"""Turns a plan into requests: which operations to call, and with which inputs."""

import itertools
import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from worldforge_host.benchmark.plan import BenchmarkPlan
from worldforge_host.core.descriptions import described
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict, digest_json
from worldforge_host.providers.benchmark_inputs import BenchmarkInputs, Samples, is_given
from worldforge_host.providers.operations import ACT_BATCH, OPERATIONS
from worldforge_host.providers.provider import Provider
from worldforge_host.providers.registry import unavailable
from worldforge_host.providers.requests import Operation, Request


class Workload(NamedTuple):
    """One provider and operation, with the requests that it is sent in turn.

    `own_inputs` are the fields that the provider supplied.
    """

    provider: Provider
    requests: list[Request[Any]]
    own_inputs: JSONDict
    samples: Samples | None = None

    @property
    def operation(self) -> str:
        return self.requests[0].operation.name

    @property
    def key(self) -> tuple[str, str]:
        return self.provider.name, self.operation

    @property
    def is_queued(self) -> bool:
        with unavailable(self.provider.name):
            return self.provider.queues_answers_to(self.operation)


def workloads_of(
    plan: BenchmarkPlan, provider: Provider, inputs: BenchmarkInputs
) -> list[Workload]:
    @cache
    def suggested() -> BenchmarkInputs | None:
        with unavailable(provider.name):
            return provider.benchmark_inputs()

    workloads, lacking = [], []
    for operation in map(OPERATIONS.__getitem__, _operations_for(plan, provider)):
        if plan.samples and operation.input_suite:
            samples = plan.samples(operation.input_suite)
            settings = provider.settings_for(operation)
            drawn = [operation.from_sample(sample, settings) for sample in samples.requests]
            requests = _requests(plan, provider, operation, drawn)
            workloads.append(Workload(provider, requests, {}, samples))
            continue
        values = {name: getattr(inputs, name) for name in operation.input_fields}
        # `benchmark_inputs()` may load a model, so call it only for fields that are not given.
        open_fields = [name for name in values if not is_given(inputs, name)]
        own = {
            name: getattr(suggestion, name)
            for name in open_fields
            if (suggestion := suggested()) and is_given(suggestion, name)
        }
        if operation.is_standalone and len(own) < max(len(open_fields), not values):
            lacking.append(operation.name)
            continue
        example = operation.example(provider.name, values | own)
        requests = _requests(plan, provider, operation, [example])
        workloads.append(Workload(provider, requests, described(own)))
    if lacking and (plan.operations or not workloads):
        raise WorldForgeError(
            f"{lacking[0]}() of {provider.name!r} needs inputs: name an environment with --env"
        )
    return workloads


def _requests(
    plan: BenchmarkPlan, provider: Provider, operation: Operation[Any], inputs: list[JSONDict]
) -> list[Request[Any]]:
    if operation is ACT_BATCH:
        size, rows = plan.num_envs or 1, itertools.cycle(inputs)
        batches = range(math.ceil(len(inputs) / size))
        inputs = [ACT_BATCH.batch_of(list(itertools.islice(rows, size))) for _ in batches]
    return [provider.request(operation, arguments) for arguments in inputs]


def recorded_inputs(inputs: BenchmarkInputs, workloads: Sequence[Workload]) -> JSONDict:
    """Return the inputs as they were used. Providers are named only where theirs differ."""
    recorded = inputs.to_dict()
    by_provider: dict[str, JSONDict] = {}
    for name in dict.fromkeys([*recorded, *(name for one in workloads for name in one.own_inputs)]):
        used = {
            workload.provider.name: workload.own_inputs.get(name, recorded.get(name))
            for workload in workloads
            if name in OPERATIONS[workload.operation].input_fields
        }
        first = next(iter(used.values()), recorded.get(name))
        if all(value is first or value == first for value in used.values()):
            recorded[name] = first
            continue
        for provider, value in used.items():
            by_provider.setdefault(provider, {})[name] = value
    for suite, requests in samples_of(workloads):
        digest = digest_json(described(requests))
        drawn = {"options": suite.options, "count": len(requests), "sha256": digest}
        recorded.setdefault("drawn_from", {})[suite.id] = drawn
    return recorded | {"by_provider": by_provider} if by_provider else recorded


def samples_of(workloads: Sequence[Workload]) -> list[Samples]:
    return list({one.samples.suite.id: one.samples for one in workloads if one.samples}.values())


def unbatched(operations: Sequence[str]) -> list[str]:
    """Leave out `act_batch` where there is an `act`, and likewise `rollout_batch`."""
    batches = {f"{name}_batch" for name in operations}
    return [name for name in operations if name not in batches]


def _operations_for(plan: BenchmarkPlan, provider: Provider) -> list[str]:
    supported = provider.operations
    if plan.resumption:
        planned = (operation for name, operation in plan.resumption.made if name == provider.name)
        return [operation for operation in planned if operation in supported]
    # If two operations serve one capability, the later takes an environment's values directly.
    by_preference = unbatched(supported if plan.samples else supported[::-1])
    ways = map(OPERATIONS.__getitem__, by_preference)
    usual = {(way.capability, way.companion_of): way.name for way in ways}.values()
    chosen = [
        name
        for name in plan.operations or supported
        if name in (supported if plan.operations else usual)
    ]
    lacking = [operation for operation in plan.operations if operation not in supported]
    if not chosen or (lacking and plan.preset is None):
        raise WorldForgeError(
            f"provider {provider.name!r} does not support {', '.join(lacking) or 'any operation'}; "
            f"it supports {', '.join(supported) or 'none of ' + ', '.join(OPERATIONS)}"
        )
    return chosen
