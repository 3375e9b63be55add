"""Timing five of the host's own code paths, to catch a gross slowdown."""

import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import attrs

from worldforge_host.core import checks
from worldforge_host.core.actions import Action
from worldforge_host.core.converter import check_keys, structure
from worldforge_host.core.files import shareable_path, write_atomically
from worldforge_host.core.json_files import prefix_errors, read_json_file
from worldforge_host.core.json_values import JSONDict, indented_json
from worldforge_host.core.workspace import BUNDLE_MANIFEST, Workspace
from worldforge_host.evidence.bundles import packaged_fixtures, write_bundle
from worldforge_host.evidence.sources import RunSources
from worldforge_host.installed import plugin_statuses
from worldforge_host.kinds import replay_run
from worldforge_host.plugins.catalog import Catalog
from worldforge_host.providers.forge import WorldForge
from worldforge_host.suites.suite import EvaluationSuite

BUDGETS_MS = {
    "world_persistence": 250.0,
    "benchmark_fixture_loading": 100.0,
    "provider_catalog_diagnostics": 250.0,
    "evidence_bundle_creation": 500.0,
    "report_rendering": 250.0,
}
_TRIES = 5
_CLAIM_BOUNDARY = (
    "Each of the host's own code paths is timed on this machine, to catch a gross slowdown. "
    "This says nothing of providers, production load, physical fidelity, media quality, safety or "
    "performance on a real robot."
)


def read_budgets(file: Path) -> dict[str, float]:
    """Read milliseconds by check. A check that the file leaves out keeps its default."""
    value = read_json_file(file, max_megabytes=1).value
    with prefix_errors(file):
        given = structure(value, dict[str, float])
        check_keys(given, BUDGETS_MS)
        return BUDGETS_MS | {name: checks.non_negative(given[name], name) for name in given}


def measure_core(workspace: Workspace, budgets: Mapping[str, float], *, is_kept: bool) -> JSONDict:
    with WorldForge(workspace=workspace.root, discover_entry_points=False) as forge:
        paths = _CorePaths(forge)
        results = [_timed(name, getattr(paths, name), budgets[name]) for name in BUDGETS_MS]
    for result in results:
        artifact = result["artifact_path"]
        result["artifact_path"] = shareable_path(artifact) if is_kept else None
    report = {
        "schema_version": 1,
        "passed": all(result["passed"] for result in results),
        "preserved_workspace": shareable_path(workspace.root) if is_kept else None,
        "claim_boundary": _CLAIM_BOUNDARY,
        "results": results,
    }
    write_atomically(workspace.root / "core-performance.json", f"{indented_json(report)}\n")
    return report


def _timed(name: str, check: Callable[[], Path], budget_ms: float) -> JSONDict:
    """A busy machine only ever adds time, so the fastest of a few tries counts."""
    duration_ms = math.inf
    for _ in range(_TRIES):
        started = time.perf_counter()
        artifact = check()
        duration_ms = min(duration_ms, round((time.perf_counter() - started) * 1000, 3))
    return {
        "name": name,
        "duration_ms": duration_ms,
        "budget_ms": budget_ms,
        "passed": duration_ms <= budget_ms,
        "artifact_path": artifact,
    }


class _CorePaths:
    """One method for each check. Each returns the file that it made."""

    def __init__(self, forge: WorldForge) -> None:
        self._forge, self._root = forge, forge.workspace
        self._world = forge.create_world("core-performance")
        self._world.predict(Action.spawn_object("cube"))
        report = EvaluationSuite.from_builtin("planning").run_report("mock", forge=forge)
        report.to_markdown()  # Imports the template engine, which is none of the paths.
        self._run_id = report.run_id

    def world_persistence(self) -> Path:
        loaded = self._forge.load_world(self._forge.save_world(self._world))
        return self._forge.state_dir / f"{loaded.id}.json"

    def benchmark_fixture_loading(self) -> Path:
        return self._written("fixtures.json", indented_json(packaged_fixtures()))

    def provider_catalog_diagnostics(self) -> Path:
        statuses = plugin_statuses(Catalog(third_party=False))
        return self._written("plugins.json", indented_json(list(map(attrs.asdict, statuses))))

    def evidence_bundle_creation(self) -> Path:
        folder = self._root / "evidence-bundle"
        with RunSources(self._root) as sources:
            write_bundle([sources.find(self._run_id)], sources.workspace, folder, overwrite=True)
        return folder / BUNDLE_MANIFEST

    def report_rendering(self) -> Path:
        return self._written(
            "report.md", replay_run(self._run_id, self._root).artifacts()["markdown"]
        )

    def _written(self, name: str, text: str) -> Path:
        path = self._root / "core-performance" / name
        write_atomically(path, f"{text}\n")
        return path
