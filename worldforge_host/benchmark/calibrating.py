"""Writing a calibration: candidate budgets, their evidence, and a page for the reviewer."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import attrs

from worldforge_host.benchmark.budgets import BenchmarkBudget
from worldforge_host.benchmark.calibration import Calibration, Observation
from worldforge_host.benchmark.comparison import ComparedBenchmark
from worldforge_host.benchmark.files import SourceFile, read_budget_file
from worldforge_host.benchmark.preset_plans import budget_file_of, load_preset
from worldforge_host.compare.compared import AnyComparedRun
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.files import digest_file, shareable_path
from worldforge_host.core.json_values import JSONDict, digest_bytes, digest_json, indented_json
from worldforge_host.core.outputs import output_folder
from worldforge_host.plugins.catalog import Catalog
from worldforge_host.reports.templating import render

CALIBRATION = "budget-calibration.json"
CANDIDATE = "candidate-budgets.json"
PAGE = "budget-calibration.md"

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
    by_name = sorted(map(_baseline, runs), key=lambda pair: (pair[0].run.run_id, pair[0].path))
    distinct = {digest_json(run.benchmark.result_dicts): (run, cited) for run, cited in by_name}
    baselines = list(distinct.values())
    calibration = Calibration(
        [Observation(run, result) for run, _ in baselines for result in run.benchmark.results],
        current.value if current else [],
        settings.headroom,
    )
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
        "source_report_digests": [cited["sha256"] for _, cited in baselines],
    }
    return {
        **shared,
        "claim_boundary": baselines[0][0].provenance.claim_boundary,
        "metric_semantics": _METRIC_SEMANTICS,
        "loosening_policy": _LOOSENING_POLICY,
        "warnings": calibration.warnings,
        "current_budget_path": current and current.path,
        "source_reports": [cited for _, cited in baselines],
        "baseline_context": [
            row for baseline in baselines for row in _context(*baseline, settings)
        ],
        "candidate_budgets": {"budgets": calibration.budgets, "metadata": metadata},
        "diffs": [change._asdict() | review for change in calibration.changes],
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


def _baseline(run: AnyComparedRun) -> tuple[ComparedBenchmark, JSONDict]:
    assert isinstance(run, ComparedBenchmark)
    if run.manifest["status"] not in ("completed", "failed"):
        raise WorldForgeError(
            f"{run.path} is not a valid baseline: its status is {run.manifest['status']}"
        )
    if run.report_file:
        digest = digest_file(run.report_file)
    else:
        digest = f"sha256:{run.artifacts.get('json', {}).get('sha256')}"
    provenance = run.benchmark.provenance
    keys = ("run_id", "log_head", "worldforge_version", "input_digest", "budget_file", "host")
    cited = {"path": run.report_path, "sha256": digest, "command": run.manifest["command"]}
    cited["report_source"] = run.report_source
    return run, cited | {key: getattr(provenance, key) for key in keys}


def _context(
    run: ComparedBenchmark, cited: JSONDict, settings: CalibrationSettings
) -> list[JSONDict]:
    host = cited["host"] or {"python": "unknown", "platform": "unknown"}
    shared = {
        "machine_class": settings.machine_class,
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
