"""Everything that decides an evaluation run, gathered before it starts."""

from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple

import attrs

from worldforge_host.discovery.entries import Entry
from worldforge_host.evaluation.scenarios import EvaluationScenario
from worldforge_host.inputs.datasets import DatasetManifest
from worldforge_host.model import checks
from worldforge_host.model.checks import checked
from worldforge_host.recording.journal import Invocation
from worldforge_host.worlds.world import World


class SuiteDefinition(NamedTuple):
    suite_id: str
    name: str
    suite_version: str
    claim_boundary: str
    metric_semantics: str
    scenarios: Sequence[EvaluationScenario]
    entry: Entry
    options: Mapping[str, object]


@attrs.frozen(kw_only=True, field_transformer=checked)
class EvaluationPlan:
    suite: SuiteDefinition
    providers: Annotated[list[str], checks.list_of(checks.text, may_be_empty=False)]
    world: Annotated[World | None, checks.optional(checks.instance(World))] = None
    seed: Annotated[int, checks.count] = 0
    datasets: Sequence[DatasetManifest] = ()
    invocation: Invocation = attrs.Factory(Invocation)
