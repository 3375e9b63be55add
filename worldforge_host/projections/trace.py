"""The workflow trace: an evaluation as a tree of steps (run, provider, scenario)."""

from collections.abc import Sequence

from worldforge_host.model.json_values import JSONDict
from worldforge_host.projections.evaluation import Evaluation
from worldforge_host.projections.trials import Trials

_STATUSES = ("failed", "pending", "running", "skipped", "success")


def project_trace(evaluation: Evaluation) -> JSONDict:
    suite, providers = evaluation.suite, evaluation.by_provider()
    steps = [_step("evaluation", "run evaluation suite", "evaluation-report", evaluation.trials)]
    for number, cells in enumerate(providers, 1):
        parent, name = f"provider-{number}", cells[0].provider
        step = _step(parent, "evaluate provider", f"{name}-results", cells)
        steps.append(step | {"parent_id": "evaluation", "provider": name})
        for position, cell in enumerate(cells, 1):
            step = _step(f"{parent}-scenario-{position}", cell.scenario, "scenario-result", [cell])
            steps.append(step | {"parent_id": parent, "provider": name})
    statuses = [step["status"] for step in steps]
    return {
        "schema_version": 1,
        "workflow_id": f"evaluation:{suite['id']}",
        "name": f"Evaluation suite ({suite['id']})",
        "status": statuses[0],
        "status_counts": {status: statuses.count(status) for status in _STATUSES},
        "step_count": len(steps),
        "safe_to_attach": True,
        "metadata": {
            "provider_count": len(providers),
            "scenario_count": len(suite["scenarios"]),
            "suite_id": suite["id"],
            "suite_version": suite["suite_version"],
            **{key: run_id for key, run_id in evaluation.run.lineage.items() if run_id},
        },
        "steps": steps,
    }


def _step(step_id: str, operation: str, output: str, cells: Sequence[Trials]) -> JSONDict:
    states = {cell.state for cell in cells}
    if states & {"failed", "error"}:
        status = "failed"
    else:
        status = "pending" if "unfinished" in states else "success"
    return {
        "step_id": step_id,
        "operation": operation,
        "status": status,
        "input_artifacts": [],
        "output_artifacts": [{"label": output, "safe_to_attach": True}],
    }
