"""A stored demo's summary, as JSON or Markdown."""

import attrs

from event_store import StoredRun
from worldforge_host.api.stored_runs import Replay
from worldforge_host.model.json_values import indented_json
from worldforge_host.projections.demo import Demo, project_demo
from worldforge_host.rendering.templating import render


@attrs.frozen
class DemoReport:
    _demo: Demo

    def to_json(self) -> str:
        return indented_json(self._demo.summary)

    def to_markdown(self) -> str:
        return render("demo.md", demo=self._demo)

    def artifacts(self) -> dict[str, str]:
        return {"json": self.to_json(), "markdown": self.to_markdown()}


class DemoReplay(Replay):
    def __init__(self, stored: StoredRun) -> None:
        super().__init__(stored)
        self.subject = project_demo(stored)
        self.report = DemoReport(self.subject)
