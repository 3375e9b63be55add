"""A stored drift run's report."""

import attrs

from event_store import StoredRun
from worldforge_host.api.stored_runs import Replay
from worldforge_host.model.json_values import JSONDict, canonical_json
from worldforge_host.projections.drift import project_drift
from worldforge_host.projections.provenance import Provenance
from worldforge_host.rendering import drift as rendering


@attrs.frozen
class DriftReport:
    _findings: JSONDict
    provenance: Provenance

    def to_dict(self) -> JSONDict:
        return rendering.as_dict(self._findings, self.provenance)

    def to_json(self) -> str:
        return canonical_json(self.to_dict())

    def to_markdown(self) -> str:
        return rendering.as_page("md", self._findings, self.provenance)

    def to_html(self) -> str:
        return rendering.as_page("html", self._findings, self.provenance)

    def artifacts(self) -> dict[str, str]:
        return {"json": self.to_json(), "markdown": self.to_markdown(), "html": self.to_html()}


class DriftReplay(Replay):
    def __init__(self, stored: StoredRun) -> None:
        super().__init__(stored)
        self.subject, provenance = project_drift(stored)
        self.report = DriftReport(self.subject, provenance)
