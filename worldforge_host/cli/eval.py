"""`wf eval`"""

from pathlib import Path
from typing import Annotated

import typer

from worldforge_host.api.evaluation_report import EvaluationReplay
from worldforge_host.api.suites import definition_of, load_suite
from worldforge_host.cli import console, options
from worldforge_host.cli.exit_codes import ExitCode
from worldforge_host.cli.running import run_and_report
from worldforge_host.discovery.selection import Selection, assign_options
from worldforge_host.evaluation.plan import EvaluationPlan
from worldforge_host.evaluation.runner import run_evaluation
from worldforge_host.inputs.datasets import load_dataset_manifest
from worldforge_host.projections.evaluation import Evaluation
from worldforge_host.worlds.forge import WorldForge, machinery_of

_MOST_ERRORS_SHOWN = 5


def command(
    suite: Annotated[
        str, typer.Option(metavar="NAME", help="A registered name, module:attr or file.py:attr.")
    ] = "physics",
    providers: options.Providers = None,
    settings: options.Options = None,
    report_format: options.Format = options.ReportFormat.MARKDOWN,
    workspace: options.WorkspaceFlag = None,
    dataset_manifest: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A dataset manifest to check and cite. Repeatable."),
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, metavar="N", help="Each scenario's seed derives from this.")
    ] = 0,
    timeout: options.Timeout = None,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if any scenario fails.")] = False,
    state_dir: options.StateDir = None,
) -> None:
    """Run a suite on providers, log every call, and print the report.

    With --workspace, also write the run directory <workspace>/runs/<run-id>.
    """
    console.reserve_stdout()
    datasets = [load_dataset_manifest(path) for path in dataset_manifest or []]
    forge = WorldForge(workspace=workspace, state_dir=state_dir, timeout=timeout)
    roster = machinery_of(forge).roster
    chosen = [
        Selection.parse(text, roster.catalog.names("provider")) for text in providers or ["mock"]
    ]
    chosen_suite, *chosen = assign_options([Selection(suite), *chosen], settings or [])
    definition = definition_of(load_suite(roster.catalog, chosen_suite))
    names = roster.select(chosen)

    replay, mishap = run_and_report(
        lambda invocation: run_evaluation(
            forge,
            EvaluationPlan(
                suite=definition,
                providers=names,
                seed=seed,
                datasets=datasets,
                invocation=invocation,
            ),
        ),
        forge.workspace,
        report_format,
        write_directory=workspace is not None,
    )
    assert isinstance(replay, EvaluationReplay)
    for cell in replay.subject.in_state("error")[:_MOST_ERRORS_SHOWN]:
        assert cell.result is not None
        console.say(
            f"error in scenario {cell.scenario!r} of {cell.provider!r}: {cell.result.error}"
        )
    raise typer.Exit(_exit_code(replay.subject, mishap, check=check))


def _exit_code(evaluation: Evaluation, mishap: ExitCode | None, *, check: bool) -> ExitCode:
    if mishap == ExitCode.INTERRUPTED:
        return mishap
    if check and evaluation.in_state("failed", "error"):
        return ExitCode.GATE_REFUSED
    if mishap or evaluation.in_state("error"):
        return ExitCode.EVIDENCE_NOT_WHOLE
    return ExitCode.FINISHED
