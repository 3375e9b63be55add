"""`wf eval` with `--checkpoints`, `--sweep` or `--perturb`: the runs, and then their table."""

from pathlib import Path

import attrs
import typer

from worldforge_host.cli import console
from worldforge_host.cli.choices import refuse_check_if_measured
from worldforge_host.cli.running import run_and_report
from worldforge_host.cli.table import print_table
from worldforge_host.core.workspace import Workspace
from worldforge_host.log.labels import Labels
from worldforge_host.reports.outcome import ExitCode
from worldforge_host.running.runner import PreparedEvaluation
from worldforge_host.running.sweeps import Sweep

_WORST_FIRST = (ExitCode.GATE_REFUSED, ExitCode.EVIDENCE_NOT_WHOLE)


@attrs.define
class SweepCommand:
    workspace: Workspace
    check: bool
    write_directory: bool
    _codes: list[ExitCode] = attrs.field(factory=list, init=False)

    def launch(self, prepared: PreparedEvaluation, labels: Labels) -> str:
        refuse_check_if_measured(prepared.header, check=self.check)
        ending = run_and_report(
            prepared.run, self.workspace, None, write_directory=self.write_directory, labels=labels
        )
        self._codes.append(code := ending.conclude(check=self.check))
        if code not in (ExitCode.FINISHED, *_WORST_FIRST):
            raise typer.Exit(code)
        return ending.replay.run.run_id

    def run(self, sweep: Sweep, file_format: str, output: Path | None) -> ExitCode:
        done = sweep.attempt()
        codes = [*self._codes, *(one.exit_code(check=self.check) for one in done.outcomes.values())]
        codes.append(print_table(done.table, file_format, output))
        if output or file_format != "markdown":
            console.say(str(done.table.document.answer))
        return next((code for code in _WORST_FIRST if code in codes), ExitCode.FINISHED)
