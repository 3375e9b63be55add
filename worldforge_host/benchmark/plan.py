"""Everything that decides a benchmark run, gathered before it starts."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import attrs

from worldforge_host.benchmark.budgets import BenchmarkBudget
from worldforge_host.benchmark.files import SourceFile
from worldforge_host.benchmark.presets import BenchmarkPreset
from worldforge_host.core import checks
from worldforge_host.core.checks import checked, list_of, optional, unqualified
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import BenchmarkSkipped
from worldforge_host.log.headers import BenchmarkHeader, Pairing
from worldforge_host.log.journal import Invocation
from worldforge_host.providers.benchmark_inputs import BenchmarkInputs, SampleSource
from worldforge_host.providers.operations import checked_num_envs, operation_name

_MOST_THREADS = 1024
_MOST_CALLS = 100_000_000
_MOST_PAIRS = 100_000


class Resumption(NamedTuple):
    """`made` counts the calls so far by provider and operation, for each workload in order.

    `continued` checks what the run would record against the attempt before, and links it to that.
    """

    made: Mapping[tuple[str, str], int]
    continued: Callable[[BenchmarkHeader], BenchmarkHeader]


def _operations(value: Any, name: str) -> list[str]:
    return list(dict.fromkeys(list_of(operation_name)(value, "operations")))


def _pairing(value: Pairing, name: str) -> Pairing:
    checks.count_up_to(_MOST_PAIRS)(value.pairs, "pairs")
    return value


@attrs.frozen(kw_only=True, field_transformer=checked)
class BenchmarkPlan:
    """With no `operations`, each provider is asked for all that it supports.

    With `num_envs`, it is asked for `act_batch`, with so many rows.
    """

    providers: Annotated[list[str], list_of(checks.text)]
    operations: Annotated[list[str], _operations] = attrs.Factory(list)
    iterations: Annotated[int, unqualified(checks.count_up_to(_MOST_CALLS))] = 5
    concurrency: Annotated[int, unqualified(checks.count_up_to(_MOST_THREADS))] = 1
    warmup: Annotated[int, unqualified(checks.count_up_to(_MOST_CALLS, least=0))] = 0
    num_envs: Annotated[int | None, optional(checked_num_envs)] = None
    inputs: Annotated[BenchmarkInputs | None, optional(checks.instance(BenchmarkInputs))] = None
    input_file: SourceFile[BenchmarkInputs] | None = None
    samples: SampleSource | None = None
    budget_file: SourceFile[list[BenchmarkBudget]] | None = None
    preset: BenchmarkPreset | None = None
    pairing: Annotated[Pairing | None, optional(_pairing)] = None
    resumption: Resumption | None = None
    skips: Sequence[BenchmarkSkipped] = ()
    invocation: Invocation = attrs.Factory(Invocation)
    on_sample: Callable[[JSONDict], object] | None = None
