"""Shared by the commands that start a run: announces it, and reports it however it ends."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, NoReturn

import typer

from event_store import LogError, LogReader
from worldforge_host.cli import console
from worldforge_host.cli.progress import progress_bar
from worldforge_host.core.workspace import Workspace
from worldforge_host.kinds import replay_of
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.journal import Invocation
from worldforge_host.log.labels import Labels
from worldforge_host.log.runs import checked_run
from worldforge_host.reports.file_formats import FIGURES
from worldforge_host.reports.outcome import ExitCode
from worldforge_host.reports.replay import Replay


class Ending(NamedTuple):
    """A run that has ended. `error` is the exit code if it was cut short or could not be saved."""

    replay: Replay
    error: ExitCode | None

    def conclude(self, *, check: bool = False) -> ExitCode:
        """Print the remarks that some formats omit, and return the exit code."""
        for remark in self.replay.remarks():
            console.say(remark)
        return self.replay.outcome.exit_code(check=check, error=self.error)

    def exit(self, *, check: bool = False) -> NoReturn:
        raise typer.Exit(self.conclude(check=check))


def run_and_report(
    start: Callable[[Invocation], object],
    workspace: Workspace,
    report_format: str | None,
    *,
    write_directory: bool,
    labels: Labels | None = None,
) -> Ending:
    run_ids: list[str] = []

    def announce(run_id: str) -> None:
        run_ids.append(run_id)
        console.say(f"run {run_id}")

    error_code = None
    try:
        with progress_bar() as advance:
            start(Invocation(console.command_line(), announce, advance, labels or Labels()))
    except (KeyboardInterrupt, LogError, ConnectionError) as error:
        if not run_ids:
            raise
        interrupted = isinstance(error, KeyboardInterrupt)
        console.say("interrupted" if interrupted else f"error: {error}")
        error_code = ExitCode.INTERRUPTED if interrupted else ExitCode.EVIDENCE_NOT_WHOLE
    # Nothing cites the run yet, and searching for that would make a sweep's time quadratic.
    with LogReader(workspace.log) as log:
        replay = replay_of(log.run(run_ids[0]))
    if report_format:
        console.print_report(replay, report_format)
    try:
        replay.keep_in(workspace)
        if write_directory:
            replay.write_directory(workspace.run_directory(run_ids[0]))
    except OSError as error:
        console.say(f"error: cannot write the run's files: {error}")
        error_code = error_code or ExitCode.EVIDENCE_NOT_WHOLE
    return Ending(replay, error_code)


def write_report(replay: Replay, file_format: str, file: Path | None, workspace: Workspace) -> None:
    """Print or save a run's report. A figure or LaTeX is that of its table."""
    if file_format not in (*FIGURES, "latex"):
        return console.result_to(file, replay.printed(file_format))
    from worldforge_host.results.summary import rows_of_runs
    from worldforge_host.tables.report import Tabulation
    from worldforge_host.tables.settings import TableSettings

    with LogReader(workspace.log) as log:
        runs = rows_of_runs([checked_run(log, replay.run.run_id, EvaluationHeader.kind)])
    metrics = [*filter(None, [runs[0][0].header.compared_metric])]
    table = Tabulation(runs, TableSettings(by=["provider"], metrics=metrics))
    return console.result_to(file, table.written(file_format))
