"""Everything that decides an evaluation run, gathered before it starts."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import attrs

from worldforge_host.discovery.entries import Entry
from worldforge_host.evaluation.scenarios import EvaluationScenario
from worldforge_host.inputs.datasets import DatasetManifest
from worldforge_host.model import checks
from worldforge_host.model.checks import checked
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
    episodes: int


def _record(value: Any, name: str) -> str:
    return (
        str(value)
        if value in ("full", "digests")
        else checks.refuse("record", "full or digests", value)
    )


@attrs.frozen(kw_only=True, field_transformer=checked)
class EvaluationPlan:
    """Without `episodes`, the suite's own number applies."""

    suite: SuiteDefinition
    providers: Annotated[list[str], checks.list_of(checks.text, may_be_empty=False)]
    world: Annotated[World | None, checks.optional(checks.instance(World))] = None
    seed: Annotated[int, checks.count] = 0
    episodes: Annotated[int | None, checks.optional(checks.positive_count)] = None
    record: Annotated[str, _record] = "full"
    datasets: Sequence[DatasetManifest] = ()
