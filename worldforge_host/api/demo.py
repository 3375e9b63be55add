"""The custom-suite demo: a suite of two scenarios, every report that it gives, and a summary."""

import attrs

from worldforge_host.api.evaluation_report import EvaluationReport
from worldforge_host.api.replays import replay_run
from worldforge_host.api.stored_runs import Replay
from worldforge_host.api.suites import EvaluationSuite
from worldforge_host.evaluation.scenarios import EvaluationContext, EvaluationScenario
from worldforge_host.model import kinds
from worldforge_host.model.actions import Action
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.files import write_atomically
from worldforge_host.model.json_values import JSONDict, indented_json
from worldforge_host.model.outcomes import EvaluationScenarioOutcome
from worldforge_host.model.workspace import Workspace
from worldforge_host.projections.runs import DEMO
from worldforge_host.recording.journal import Invocation
from worldforge_host.worlds.forge import WorldForge, machinery_of

WORKFLOW = "custom-evaluation-suite"

_ARTIFACTS = "custom-eval-artifacts"
_FILE_OF = {
    "json": "report.json",
    "markdown": "report.md",
    "csv": "report.csv",
    "html": "report.html",
}
_EXPECTED = {"spawned-box-appears": True, "unsupported-box-falls": False}


def run_demo(workspace: Workspace, invocation: Invocation, *, overwrite: bool) -> Replay:
    """Run the demo in a workspace of its own. Earlier runs stay in its log and in `runs/`."""
    result_file = workspace.root / "workflow-result.json"
    if not overwrite and (result_file.exists() or (workspace.root / _ARTIFACTS).exists()):
        raise WorldForgeError(f"{workspace.root} holds a demo already; --overwrite replaces it")
    with WorldForge(workspace=workspace.root, discover_entry_points=False) as forge:
        report = _suite().run_report("mock", forge=forge)
        files = {_FILE_OF.get(key, key): text for key, text in report.artifacts().items()}
        summary = _summary(report, sorted(files))
        header = {
            "workflow": WORKFLOW,
            "providers": [{"name": "mock"}],
            "parent": {"run_id": report.run_id, "log_head": report.provenance.log_head},
        }
        with machinery_of(forge).recorder.journal.run(DEMO, invocation, header, {}) as writer:
            writer.append(kinds.DEMO_SUMMARY, {"summary": summary}, phase=summary["status"])
    replay = replay_run(writer.run_id, workspace.root)
    replay.write_directory(workspace.run_directory(writer.run_id))
    files["walkthrough-summary.json"] = replay.printed("json")
    for name, text in files.items():
        write_atomically(workspace.root / _ARTIFACTS / name, f"{text}\n")
    result = {"workflow": WORKFLOW, "run_id": writer.run_id, **replay.subject.summary}
    write_atomically(result_file, f"{indented_json(result)}\n")
    return replay


def _summary(report: EvaluationReport, files: list[str]) -> JSONDict:
    outcomes = {each.scenario: each.passed for each in report.results if each.error is None}
    passed = sum(outcomes.values())
    return {
        "status": "passed" if outcomes == _EXPECTED else "failed",
        "summary": f"{passed} of {len(_EXPECTED)} scenarios passed; one is meant to fail.",
        "safe_to_attach": True,
        "evaluation_run_id": report.run_id,
        "result_count": len(report.results),
        "passed_count": passed,
        "failure_case_count": report.failure_gallery().case_count,
        "artifact_dir": _ARTIFACTS,
        "artifacts": files,
        "claim_boundary": report.claim_boundary,
        "metric_semantics": report.metric_semantics,
    }


def _suite() -> EvaluationSuite:
    appears, falls = _EXPECTED
    scenarios = [
        EvaluationScenario(appears, "A spawned box is in the world.", ["predict"], _box_appears),
        EvaluationScenario(
            falls, "A box in mid-air falls. The mock's does not.", ["predict"], _box_falls
        ),
    ]
    return EvaluationSuite("Custom Suite Demo", scenarios, suite_version="demo:1")


def _box_appears(context: EvaluationContext) -> EvaluationScenarioOutcome:
    context.world.predict(Action.spawn_object("box"))
    count = context.world.object_count
    return context.outcome(score=float(count == 1), passed=count == 1, metrics={"objects": count})


def _box_falls(context: EvaluationContext) -> EvaluationScenarioOutcome:
    context.world.predict(Action.spawn_object("box"))
    start = context.world.objects()[0].position
    context.world.predict(Action("noop"), steps=10)
    end = context.world.objects()[0].position
    context.mark_positions("box", start=start, goal=attrs.evolve(start, y=0.05), predicted=end)
    drop = start.y - end.y
    return context.outcome(score=float(drop > 0), passed=drop > 0, metrics={"drop": drop})
