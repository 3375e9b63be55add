"""The custom-suite demo: a suite of two scenarios, every report that it gives, and a summary."""

import attrs

from worldforge_host.core.actions import Action
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.files import write_atomically
from worldforge_host.core.json_values import JSONDict, indented_json
from worldforge_host.core.workspace import Workspace
from worldforge_host.log.events import DemoSummarised
from worldforge_host.log.headers import DemoHeader, Parent
from worldforge_host.log.journal import Invocation
from worldforge_host.log.origins import ProviderRecord
from worldforge_host.log.runs import opened_run
from worldforge_host.providers.forge import SessionForge
from worldforge_host.providers.session import Session
from worldforge_host.results.demo_report import DemoReplay
from worldforge_host.results.report import EvaluationReport
from worldforge_host.suites.outcomes import EvaluationScenarioOutcome
from worldforge_host.suites.scenarios import EvaluationContext, EvaluationScenario
from worldforge_host.suites.suite import EvaluationSuite

WORKFLOW = "custom-evaluation-suite"

_ARTIFACTS = "custom-eval-artifacts"
_FILE_OF = {
    "json": "report.json",
    "markdown": "report.md",
    "csv": "report.csv",
    "html": "report.html",
}
_EXPECTED = {"spawned-box-appears": True, "unsupported-box-falls": False}


def run_demo(workspace: Workspace, invocation: Invocation, *, overwrite: bool) -> DemoReplay:
    """Run the demo in a workspace of its own. Earlier runs stay in its log and in `runs/`."""
    result_file = workspace.root / "workflow-result.json"
    if not overwrite and (result_file.exists() or (workspace.root / _ARTIFACTS).exists()):
        raise WorldForgeError(f"{workspace.root} holds a demo already; --overwrite replaces it")
    session = Session(workspace.root, third_party=False)
    with SessionForge(session) as forge:
        report = _suite().run_report("mock", forge=forge)
        files = {_FILE_OF.get(key, key): text for key, text in report.artifacts().items()}
        summary = _summary(report, sorted(files))
        header = DemoHeader(
            workflow=WORKFLOW,
            providers=[ProviderRecord(name="mock")],
            parent=Parent(report.run_id, report.provenance.log_head),
        )
        with session.journal.run(header, invocation) as writer:
            DemoSummarised(phase=summary["status"], summary=summary).append_to(writer)
    with opened_run(writer.run_id, workspace.root) as stored:
        replay = DemoReplay(stored)
    replay.write_directory(workspace.run_directory(writer.run_id))
    files["walkthrough-summary.json"] = replay.printed("json")
    for name, text in files.items():
        write_atomically(workspace.root / _ARTIFACTS / name, f"{text}\n")
    result = {"workflow": WORKFLOW, "run_id": writer.run_id, **replay.report.summary}
    write_atomically(result_file, f"{indented_json(result)}\n")
    return replay


def _summary(report: EvaluationReport, files: list[str]) -> JSONDict:
    outcomes = {result.scenario: result.passed for result in report.results if result.error is None}
    passed = sum(map(bool, outcomes.values()))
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
