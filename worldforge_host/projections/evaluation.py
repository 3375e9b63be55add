"""An evaluation run as values: results, summaries, digests and provenance."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import attrs

from event_store import Row, StoredRun
from worldforge_host.model import kinds
from worldforge_host.model.ids import GENERATED_ID
from worldforge_host.model.json_values import JSONDict, canonical_json, digest_bytes, digest_json
from worldforge_host.model.outcomes import EvaluationResult, ProviderSummary
from worldforge_host.projections.provenance import Provenance, plugin_record
from worldforge_host.projections.runs import RunInfo


class Cell(NamedTuple):
    """One provider in one scenario. Without a result, the run stopped before it had one."""

    provider: str
    scenario: str
    description: str
    result: EvaluationResult | None = None
    error_source: str | None = None
    positions: Sequence[JSONDict] = ()
    duration_ms: float | None = None

    @property
    def state(self) -> str:
        if self.result is None:
            return "unfinished"
        if self.result.error is not None:
            return "error"
        return "passed" if self.result.passed else "failed"


@attrs.frozen(slots=False)
class Evaluation:
    """`cells` holds every provider and scenario that was planned, in that order."""

    run: RunInfo
    cells: list[Cell]
    input_digest: str | None

    @property
    def suite(self) -> JSONDict:
        suite: JSONDict = self.run.header["suite"]
        return suite

    @cached_property
    def results(self) -> list[EvaluationResult]:
        return [cell.result for cell in self.cells if cell.result is not None]

    @cached_property
    def summaries(self) -> list[ProviderSummary]:
        by_provider = defaultdict(list)
        for result in self.results:
            by_provider[result.provider].append(result)
        return [_summarise(provider, by_provider[provider]) for provider in sorted(by_provider)]

    @cached_property
    def provenance(self) -> Provenance:
        scenarios = self.suite["scenarios"]
        return Provenance.of(
            self.run,
            plugin_record("suite", self.suite["id"], self.suite),
            suite_id=self.suite["id"],
            suite_version=self.suite["suite_version"],
            capabilities=sorted({need for s in scenarios for need in s["required_capabilities"]}),
            input_digest=self.input_digest,
            result_digest=digest_json([result.to_dict() for result in self.results]),
            dataset_manifests=self.run.header["dataset_manifests"],
            claim_boundary=self.suite["claim_boundary"],
            metric_semantics=self.suite["metric_semantics"],
        )

    def in_state(self, *states: str) -> list[Cell]:
        return [cell for cell in self.cells if cell.state in states]

    def by_provider(self) -> list[list[Cell]]:
        width = len(self.suite["scenarios"])
        return [self.cells[start : start + width] for start in range(0, len(self.cells), width)]


def project_evaluation(run: StoredRun) -> Evaluation:
    info = RunInfo.of(run)
    suite = info.header["suite"]
    outcomes: dict[tuple[str | None, int], tuple[Row, JSONDict]] = {}
    for event in run.events_of(kinds.SCENARIO_OUTCOME):
        payload = event.data()
        outcomes[event.provider, payload["index"]] = event, payload
    cells = []
    for provider, (index, scenario) in itertools.product(
        info.header["providers"], enumerate(suite["scenarios"])
    ):
        cell = Cell(provider["name"], scenario["name"], scenario["description"])
        outcome = outcomes.get((cell.provider, index))
        cells.append(_finished(cell, suite, *outcome) if outcome else cell)
    if info.imported:
        return Evaluation(info, cells, info.imported["provenance"]["input_digest"])
    return Evaluation(info, cells, _input_digest(info.header, run.document(run.start, "world")))


def _finished(cell: Cell, suite: JSONDict, event: Row, payload: JSONDict) -> Cell:
    error = None
    if event.phase == "error":
        error = ": ".join(filter(None, (payload["error_type"], payload["message"])))
    result = EvaluationResult(
        suite["id"],
        suite["name"],
        cell.scenario,
        cell.provider,
        payload["score"],
        payload["passed"],
        payload["metrics"],
        error=error,
    )
    return cell._replace(
        result=result,
        error_source=payload.get("error_source"),
        positions=payload.get("positions", ()),
        duration_ms=event.duration_ms,
    )


def _summarise(provider: str, results: list[EvaluationResult]) -> ProviderSummary:
    passed = sum(result.passed for result in results)
    average = math.fsum(result.score for result in results) / len(results)
    return ProviderSummary(provider, average, len(results), passed, len(results) - passed)


def _input_digest(header: JSONDict, world: JSONDict | None) -> str:
    """Digest the work that was asked for, and not who was asked to do it."""
    suite = header["suite"]
    inputs = {
        "suite_id": suite["id"],
        "suite": suite["name"],
        "scenarios": suite["scenarios"],
        "options": suite["options"],
        "world": world and _world_digest(world),
        "seed": header["seed"],
        "episodes": header["episodes"],
        "dataset_manifests": sorted(each["sha256"] for each in header["dataset_manifests"]),
    }
    if "hidden_paths" in header:
        inputs["hidden_paths"] = header["hidden_paths"]
    return digest_json(inputs)


def _world_digest(world: JSONDict) -> str:
    """Two scripts that build the same world get other random ids, and must get the same digest."""
    scene: dict[str, Any] = world["scene"]
    ordered = {
        **world,
        "provider": None,
        "scene": {**scene, "objects": list(scene["objects"].items())},
    }
    numbers: dict[str, int] = defaultdict(itertools.count().__next__)
    text = GENERATED_ID.sub(lambda found: f"#{numbers[found[0]]}", canonical_json(ordered))
    return digest_bytes(text.encode())
