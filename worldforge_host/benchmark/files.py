"""Benchmark input files and budget files."""

from collections.abc import Callable
from os import PathLike
from typing import Any, Generic, TypeVar

import attrs

from worldforge_host.benchmark.budgets import BenchmarkBudget
from worldforge_host.core import checks
from worldforge_host.core.actions import Action
from worldforge_host.core.converter import OpenRecord, check_keys, structure
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.geometry import BBox, Position
from worldforge_host.core.json_files import prefix_errors, read_json_file
from worldforge_host.core.json_values import JSONDict, digest_bytes
from worldforge_host.log.headers import Citation
from worldforge_host.providers.benchmark_inputs import INPUT_FIELDS, BenchmarkInputs

T = TypeVar("T")

MAX_INPUT_MEGABYTES = 200
MAX_BUDGET_MEGABYTES = 5
# Input files of WorldForge 0.5 have these too, for operations that the host does not run.
_UNUSED_FIELDS = (
    *("reason_query", "generation_prompt", "generation_duration_seconds", "transfer_prompt"),
    *("transfer_width", "transfer_height", "transfer_fps", "transfer_clip"),
)


@attrs.frozen
class SourceFile(Generic[T]):
    """A file that a run used: its parsed value, and the content that the run stores."""

    value: T
    path: str
    content: bytes
    metadata: JSONDict

    def citation(self) -> Citation:
        digest = digest_bytes(self.content).removeprefix("sha256:")
        return {"path": self.path, "sha256": digest, "metadata": self.metadata}


@attrs.frozen
class _BudgetFile:
    budgets: list[BenchmarkBudget]
    metadata: JSONDict = attrs.Factory(dict)


@attrs.frozen
class _InputFile:
    inputs: JSONDict
    metadata: JSONDict = attrs.Factory(dict)


@attrs.frozen
class _Action:
    type: str
    parameters: JSONDict = attrs.Factory(dict)


@attrs.frozen
class _Move(OpenRecord):
    target: Position
    speed: float = 1.0
    object_id: str | None = None

    def __attrs_post_init__(self) -> None:
        checks.positive(self.speed, "speed")


@attrs.frozen
class _Spawn(OpenRecord):
    name: str
    position: Position | None = None
    bbox: BBox | None = None


_PARAMETERS_OF: dict[str, type] = {"move_to": _Move, "spawn_object": _Spawn}


def read_inputs_file(path: str | PathLike[str]) -> SourceFile[BenchmarkInputs]:
    return _read(path, load_benchmark_inputs, MAX_INPUT_MEGABYTES)


def read_budget_file(path: str | PathLike[str]) -> SourceFile[list[BenchmarkBudget]]:
    return _read(path, load_benchmark_budgets, MAX_BUDGET_MEGABYTES)


def load_benchmark_budgets(payload: object) -> list[BenchmarkBudget]:
    """Check parsed JSON: a list of budgets, or `{"budgets": [...], "metadata": {...}}`."""
    if isinstance(payload, list):
        budgets = structure(payload, list[BenchmarkBudget])
    else:
        budgets = structure(payload, _BudgetFile).budgets
    if not budgets:
        raise WorldForgeError("$: there must be at least one budget")
    return budgets


def load_benchmark_inputs(payload: object) -> BenchmarkInputs:
    """Check parsed JSON: the fields, or `{"inputs": {...}, "metadata": {...}}`."""
    fields, place = structure(payload, JSONDict), "$"
    if "inputs" in fields:
        fields, place = structure(fields, _InputFile).inputs, "$.inputs"
    with prefix_errors(place):
        # Listing "inputs" lets `check_keys` suggest it for a misspelling.
        check_keys(fields, (*INPUT_FIELDS, *_UNUSED_FIELDS, *(["inputs"] if place == "$" else [])))
        if not fields:
            raise WorldForgeError("there must be at least one input field")
    fields = {name: fields[name] for name in fields if name not in _UNUSED_FIELDS}
    if "prediction_action" in fields:
        fields["prediction_action"] = _action(
            fields["prediction_action"], f"{place}.prediction_action"
        )
    if "prediction_steps" in fields:
        steps = structure(fields["prediction_steps"], int, f"{place}.prediction_steps")
        fields["prediction_steps"] = steps
    if "score_action_candidates" in fields:
        candidates = fields["score_action_candidates"]
        if not isinstance(candidates, list | dict) or not candidates:
            checks.refuse(f"{place}.score_action_candidates", "a list of candidates", candidates)
    try:
        return BenchmarkInputs(**fields)
    except WorldForgeError as error:
        raise WorldForgeError(str(error).replace("BenchmarkInputs", place, 1)) from None


def _action(payload: Any, place: str) -> Action:
    written = structure(payload, JSONDict, place)
    is_short = all(isinstance(value, dict) for value in written.values())
    if len(written) == 1 and is_short and not written.keys() & {"type", "parameters"}:
        ((kind, parameters),) = written.items()
        place = f"{place}.{kind}"
    else:
        kind, parameters = attrs.astuple(structure(written, _Action, place), recurse=False)
        place = f"{place}.parameters"
    if kind in _PARAMETERS_OF:
        structure(parameters, _PARAMETERS_OF[kind], place)
    with prefix_errors(place):
        return Action(kind, parameters)


def _read(path: str | PathLike[str], load: Callable[[Any], T], max_megabytes: int) -> SourceFile[T]:
    text, payload = read_json_file(path, max_megabytes=max_megabytes)
    with prefix_errors(path):
        value = load(payload)
    metadata = payload.get("metadata", {}) if isinstance(payload, dict) else {}
    return SourceFile(value, str(path), text.encode(), metadata)
