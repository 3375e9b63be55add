"""Where an evaluation's episodes run, as its flags say."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from worldforge_host.discovery.selection import Selection
from worldforge_host.evaluation.runner import Crew
from worldforge_host.worlds.forge import WorldForge, machinery_of


class Placement(NamedTuple):
    workers: int | None
    executor: str | None
    scheduler: str | None

    def crew(
        self, forge: WorldForge, chosen: Sequence[Selection]
    ) -> AbstractContextManager[Crew | None]:
        """Start workers for a suite and its providers. With no flag, this process does the work."""
        if not any(self):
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
