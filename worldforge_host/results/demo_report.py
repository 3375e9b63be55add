"""A stored demo's report, and the comparison of two."""

from collections.abc import Iterator
from typing import ClassVar, Self

import attrs

from event_store import StoredRun
from worldforge_host.compare.compared import ComparedRun
from worldforge_host.compare.findings import ResultFinding, delta_of
from worldforge_host.core.json_values import JSONDict, indented_json
from worldforge_host.log.headers import RunHeader
from worldforge_host.log.runs import RunInfo
from worldforge_host.reports.replay import Replay
from worldforge_host.reports.templating import render
from worldforge_host.results.demo_summary import summarise_demo

_COLUMNS = ("status", "safe_to_attach", "summary")


@attrs.frozen
class DemoReport:
    """The summary of a `wf demo`. Get one from `replay`."""

    run: RunInfo[RunHeader]
    workflow: str
    summary: JSONDict

    @property
    def run_id(self) -> str:
        """The id of the run that holds the summary."""
        return self.run.run_id

    @property
    def complete(self) -> bool:
        """False if the demo was cut short."""
        return self.run.is_complete

    def to_json(self) -> str:
        """Return the summary as indented JSON."""
        return indented_json(self.summary)

    def to_markdown(self) -> str:
        """Return the summary for a terminal."""
        return render("demo.md", demo=self)

    def artifacts(self) -> dict[str, str]:
        """Return the text of each file of the run directory, by format."""
        return {"json": self.to_json(), "markdown": self.to_markdown()}


class DemoReplay(Replay):
    report: DemoReport

    def __init__(self, stored: StoredRun) -> None:
        super().__init__(summary := summarise_demo(stored))
        self.report = DemoReport(summary.run, summary.operation, dict(summary.results))


class ComparedDemo(ComparedRun[DemoReplay]):
    csv_columns = ("workflow", *_COLUMNS)
    shown_columns: ClassVar = {name: name.replace("_", " ") for name in _COLUMNS}
    plot_caption = "Safety to attach minus the baseline's. To the right is better."

    @property
    def run_failures(self) -> set[str]:
        if self.manifest["status"] == "failed":
            return {f"run:failed:{self.replay.report.summary['summary']}"}
        return super().run_failures

    def results_key(self) -> JSONDict:
        return {name: self.replay.report.summary[name] for name in _COLUMNS}

    def rows(self, baseline: Self) -> Iterator[JSONDict]:
        about = {"provider": self.manifest["provider"], "workflow": self.replay.report.workflow}
        yield about | self.results_key()

    def findings(self, baseline: Self, tolerance: float) -> Iterator[ResultFinding]:
        is_safe = (float(run.results_key()["safe_to_attach"]) for run in (baseline, self))
        delta = delta_of("safe_to_attach", *is_safe, higher_is_better=True)
        reason = "safe to attach" if delta.candidate else "not safe to attach"
        yield ResultFinding(
            {"workflow": self.replay.report.workflow}, None, delta.status, reason, [delta]
        )
