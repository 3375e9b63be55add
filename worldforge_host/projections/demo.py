"""A demo run as values. Its whole report is one summary."""

from typing import NamedTuple

from event_store import StoredRun
from worldforge_host.model import kinds
from worldforge_host.model.json_values import JSONDict
from worldforge_host.projections.runs import RunInfo


class Demo(NamedTuple):
    run: RunInfo
    summary: JSONDict

    @property
    def workflow(self) -> str:
        return str(self.run.header["workflow"])


def project_demo(run: StoredRun) -> Demo:
    unfinished = {"status": "incomplete", "summary": "", "safe_to_attach": False}
    summaries = (event.data()["summary"] for event in run.events_of(kinds.DEMO_SUMMARY))
    return Demo(RunInfo.of(run), next(summaries, unfinished))
