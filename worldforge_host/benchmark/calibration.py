"""A calibration: candidate budgets, their evidence, and a page for the reviewer."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import attrs

from worldforge_host.benchmark.budgets import BenchmarkBudget, BenchmarkResult
from worldforge_host.benchmark.candidate_limits import candidate_budgets, limit_changes
from worldforge_host.benchmark.comparison import ComparedBenchmark
from worldforge_host.benchmark.files import SourceFile, read_budget_file
from worldforge_host.benchmark.preset_loading import budget_file_of, load_preset
from worldforge_host.compare.compared import AnyComparedRun, check_comparable
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.files import digest_file, shareable_path
from worldforge_host.core.json_values import JSONDict, digest_bytes, digest_json, indented_json
from worldforge_host.core.outputs import output_folder
from worldforge_host.plugins.catalog import Catalog
from worldforge_host.reports.templating import render

CALIBRATION = "budget-calibration.json"
CANDIDATE = "candidate-budgets.json"
PAGE = "budget-calibration.md"

_ENOUGH_RUNS = 5
_LOOSENING_POLICY = (
    "Loosen a budget only after a deliberate change of workload, adapter, dependency or machine "
    "class, and say which in the rationale. Never loosen one to hide a regression."
)
_METRIC_SEMANTICS = (
    "A timing limit is the worst baseline or, if that is further out, four geometric standard "
    "deviations from their geometric mean; the headroom comes on top. A limit on errors, retries "
    "or successes is the worst baseline."
)


class CalibrationSettings(NamedTuple):
    current_budget: str | None
    headroom: float
    machine_class: str
    rationale: str


def calibrate(runs: Sequence[AnyComparedRun], settings: CalibrationSettings) -> JSONDict:
    """Return the calibration. Duplicate runs count once, and their order does not matter."""
    current = _current_budget(settings.current_budget) if settings.current_budget else None
    budgets = current.value if current else []
    by_name = sorted(map(_checked_baseline, runs), key=lambda run: (run.run.run_id, run.path))
    baselines = list({digest_json(run.benchmark.result_dicts): run for run in by_name}.values())
    sources = list(map(_citation, baselines))
    pools = _pools(baselines)
    changes = list(limit_changes(pools, budgets, settings.headroom))
    review = {"rationale": settings.rationale, "review_required": True}
    shared = {
        "schema_version": 1,
        "generated_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "headroom_ratio": settings.headroom,
        "current_budget_digest": current and digest_bytes(current.content),
        **review,
    }
    metadata = {
        **shared,
        "generated_by": "wf calibrate",
        "source_report_digests": [cited["sha256"] for cited in sources],
    }
    return {
        **shared,
        "claim_boundary": baselines[0].provenance.claim_boundary,
        "metric_semantics": _METRIC_SEMANTICS,
        "loosening_policy": _LOOSENING_POLICY,
        "warnings": list(_warnings(baselines, pools, budgets)),
        "current_budget_path": current and current.path,
        "source_reports": sources,
        "baseline_context": [
            row
            for run, cited in zip(baselines, sources, strict=True)
            for row in _context(run, cited, settings.machine_class)
        ],
        "candidate_budgets": {"budgets": candidate_budgets(changes), "metadata": metadata},
        "diffs": [change._asdict() | review for change in changes],
    }


def write_calibration(
    calibration: JSONDict, directory: Path, protected: Sequence[Path], *, overwrite: bool
) -> str:
    """Write the three files, and return the page."""
    texts = {
        CALIBRATION: indented_json(calibration),
        CANDIDATE: indented_json(calibration["candidate_budgets"]),
        PAGE: render("calibration.md", calibration=calibration),
    }
    earlier = list(texts) if (directory / CALIBRATION).exists() else []
    with output_folder(
        directory, overwrite=overwrite, earlier=earlier, protected=protected
    ) as folder:
        for name, text in texts.items():
            (folder / name).write_bytes(f"{text}\n".encode(errors="backslashreplace"))
    return texts[PAGE]


def _current_budget(name: str) -> SourceFile[list[BenchmarkBudget]]:
    preset = Path(name).stem.removeprefix("budget-")
    if name != preset and not Path(name).exists() and preset in Catalog().names("preset"):
        raise WorldForgeError(
            f"there is no file {name}. For the preset's, give --current-budget {preset}"
        )
    if Path(name).exists() or Path(name).suffix or Path(name).name != name:
        return attrs.evolve(read_budget_file(name), path=shareable_path(Path(name)))
    budget = budget_file_of(load_preset(Catalog(), name))
    if budget is None:
        raise WorldForgeError(f"the preset {name!r} has no budget")
    return budget


def _checked_baseline(run: AnyComparedRun) -> ComparedBenchmark:
    assert isinstance(run, ComparedBenchmark)
    refusal = f"{run.path} is not a valid baseline"
    if run.manifest["status"] not in ("completed", "failed"):
        raise WorldForgeError(f"{refusal}: its status is {run.manifest['status']}")
    for result in run.benchmark.results:
        if not result.success_count:
            raise WorldForgeError(
                f"{refusal}: every {result.operation} call to {result.provider} failed"
            )
    return run


def _pools(baselines: Sequence[ComparedBenchmark]) -> list[list[BenchmarkResult]]:
    """Return the results of each provider and operation, and refuse those of different work."""
    results = [result for run in baselines for result in run.benchmark.results]
    pools = []
    for workload in sorted({(result.provider, result.operation) for result in results}):
        runs = [run for run in baselines if workload in run.benchmark.tallies]
        check_comparable(runs, allowed=("operation", "capability", "budget content"))
        _check_one_model(runs, workload[0])
        pools.append([one for one in results if (one.provider, one.operation) == workload])
    return pools


def _check_one_model(runs: Sequence[ComparedBenchmark], name: str) -> None:
    """The gap between two models would count as noise, and give limits that nothing misses."""
    records = [record for run in runs for record in run.header.providers if record.name == name]
    for aspect in ("options", "version", "model", "runtime"):
        if any(getattr(record, aspect) != getattr(records[0], aspect) for record in records):
            raise WorldForgeError(f"the baselines differ in the {aspect} of {name!r}")


def _warnings(
    baselines: Sequence[ComparedBenchmark],
    pools: Sequence[Sequence[BenchmarkResult]],
    current: Sequence[BenchmarkBudget],
) -> Iterator[str]:
    for pool in pools:
        label = f"{pool[0].provider} {pool[0].operation}"
        if len(pool) < _ENOUGH_RUNS:
            yield (
                f"{label}: too few baselines to show their spread ({len(pool)}, and "
                f"{_ENOUGH_RUNS} are advised), so an unchanged provider may fail this budget"
            )
        if failed := sum(result.error_count for result in pool):
            yield f"{label}: {failed} baseline calls failed, and the budget allows for it"
    for budget in current:
        is_wildcard = None in (budget.provider, budget.operation)
        if is_wildcard and any(budget.matches(pool[0]) for pool in pools):
            yield (
                f"the current entry {budget.selector_label()} covers more than was measured, and "
                "the candidate has no limits for the rest"
            )
    if any(run.header.host != baselines[0].header.host for run in baselines):
        yield "the baselines were not all measured on one kind of machine"


def _citation(run: ComparedBenchmark) -> JSONDict:
    if run.report_file:
        digest = digest_file(run.report_file)
    else:
        digest = f"sha256:{run.artifacts.get('json', {}).get('sha256')}"
    provenance = run.benchmark.provenance
    keys = ("run_id", "log_head", "worldforge_version", "input_digest", "budget_file", "host")
    cited = {"path": run.report_path, "sha256": digest, "command": run.manifest["command"]}
    cited["report_source"] = run.report_source
    return cited | {key: getattr(provenance, key) for key in keys}


def _context(run: ComparedBenchmark, cited: JSONDict, machine_class: str) -> list[JSONDict]:
    host = cited["host"] or {"python": "unknown", "platform": "unknown"}
    shared = {
        "machine_class": machine_class,
        "python_version": host["python"].rpartition(" ")[2],
        "platform": host["platform"],
        "command": cited["command"],
        "input_fixture_digest": cited["input_digest"],
        "source_report": cited["path"],
        "source_report_digest": cited["sha256"],
    }
    counts = ("provider", "operation", "success_count", "error_count", "retry_count")
    figures = ("average_latency_ms", "p95_latency_ms", "throughput_per_second")
    return [
        {
            **{key: getattr(r, key) for key in (*counts, *figures)},
            "sample_count": r.iterations,
            **shared,
        }
        for r in run.benchmark.results
    ]
