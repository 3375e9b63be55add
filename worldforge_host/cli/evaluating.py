"""What `wf eval`, `wf resume` and `wf rescore` share: workers, and how an evaluation ends."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from worldforge_host.cli import console
from worldforge_host.cli.exit_codes import ExitCode
from worldforge_host.discovery.selection import Selection
from worldforge_host.evaluation.runner import Crew
from worldforge_host.projections.evaluation import Evaluation
from worldforge_host.worlds.forge import WorldForge, machinery_of

_MOST_ERRORS_SHOWN = 5


class Placement(NamedTuple):
    workers: int | None
    executor: str | None
    scheduler: str | None

    def crew(
        self, forge: WorldForge, chosen: Sequence[Selection]
    ) -> AbstractContextManager[Crew | None]:
        """Start workers for a suite and its providers. One alone is this process."""
        if not (self.executor or self.scheduler) and self.workers in (None, 1):
            return nullcontext()
        from worldforge_host.workers.coordinator import LOCAL, WorkerCrew

        roster, recorder = machinery_of(forge)
        for selection in chosen:  # The command line is logged here, secrets and all.
            recorder.journal.redactor.learn(selection.options)
        return WorkerCrew(
            roster.catalog,
            chosen,
            executor=self.executor or LOCAL,
            workers=self.workers,
            scheduler=self.scheduler,
            timeout=recorder.timeout,
        )


def conclude(evaluation: Evaluation, mishap: ExitCode | None, *, check: bool) -> ExitCode:
    errors = evaluation.in_state("error")
    for cell in errors[:_MOST_ERRORS_SHOWN]:
        assert cell.result is not None
        console.say(f"error in scenario {cell.label!r} of {cell.provider!r}: {cell.result.error}")
    if mishap == ExitCode.INTERRUPTED:
        return mishap
    if check and evaluation.in_state("failed", "error"):
        return ExitCode.GATE_REFUSED
    return ExitCode.EVIDENCE_NOT_WHOLE if mishap or errors else ExitCode.FINISHED
