"""`EvaluationReport`: a stored evaluation, in any format."""

import attrs

from event_store import StoredRun
from worldforge_host.api.stored_runs import Replay
from worldforge_host.model import checks
from worldforge_host.model.json_values import JSONDict, canonical_json
from worldforge_host.model.outcomes import EvaluationResult, ProviderSummary
from worldforge_host.projections.evaluation import Evaluation, project_evaluation
from worldforge_host.projections.gallery import (
    EMBEDDED_CASES_PER_PROVIDER,
    Gallery,
    project_gallery,
)
from worldforge_host.projections.provenance import Provenance
from worldforge_host.projections.trace import project_trace
from worldforge_host.rendering import evaluation as rendering
from worldforge_host.rendering.templating import render


class EvaluationFailureGallery(Gallery):
    """Failed scenarios, by provider, score and scenario."""

    __slots__ = ()

    def to_json(self) -> str:
        return canonical_json(self.to_dict())

    def to_markdown(self) -> str:
        return render("gallery.md", gallery=self)


@attrs.frozen(repr=False)
class EvaluationReport:
    """Get one from `EvaluationSuite.run_report` or `replay`."""

    _evaluation: Evaluation

    def __repr__(self) -> str:
        return f"<EvaluationReport {self.run_id}: {rendering.verdict_of(self._evaluation).detail}>"

    @property
    def run_id(self) -> str:
        return self._evaluation.run.run_id

    @property
    def complete(self) -> bool:
        """False if the run was cut short. `results` then holds only the scenarios that finished."""
        return self._evaluation.run.is_complete

    @property
    def suite_id(self) -> str:
        return self.provenance.suite_id

    @property
    def suite(self) -> str:
        return str(self._evaluation.suite["name"])

    @property
    def claim_boundary(self) -> str:
        return self.provenance.claim_boundary

    @property
    def metric_semantics(self) -> str:
        return self.provenance.metric_semantics

    @property
    def results(self) -> list[EvaluationResult]:
        return self._evaluation.results

    @property
    def provider_summaries(self) -> list[ProviderSummary]:
        return self._evaluation.summaries

    @property
    def provenance(self) -> Provenance:
        return self._evaluation.provenance

    def failure_gallery(
        self, *, max_cases_per_provider: int | None = EMBEDDED_CASES_PER_PROVIDER
    ) -> EvaluationFailureGallery:
        """Return each provider's worst failures, or with `None` all of them."""
        most = checks.optional(checks.positive_count)(
            max_cases_per_provider, "max_cases_per_provider"
        )
        gallery = project_gallery(self._evaluation, most)
        return EvaluationFailureGallery(**attrs.asdict(gallery, recurse=False))

    def to_dict(self) -> JSONDict:
        return rendering.as_dict(self._evaluation)

    def to_json(self) -> str:
        return canonical_json(self.to_dict())

    def to_markdown(self) -> str:
        return rendering.as_markdown(self._evaluation)

    def to_csv(self) -> str:
        return rendering.as_csv(self._evaluation)

    def to_html(self) -> str:
        return rendering.as_html(self._evaluation)

    def to_junit(self) -> str:
        return rendering.as_junit(self._evaluation)

    def artifacts(self) -> dict[str, str]:
        """Return the text of each file in a run directory's `reports/`."""
        gallery = self.failure_gallery(max_cases_per_provider=None)
        trace = project_trace(self._evaluation)
        return {
            "json": self.to_json(),
            "markdown": self.to_markdown(),
            "csv": self.to_csv(),
            "html": self.to_html(),
            "failure_gallery.json": gallery.to_json(),
            "failure_gallery.md": gallery.to_markdown(),
            "workflow_trace.json": canonical_json(trace),
            "workflow_trace.md": render("trace.md", trace=trace),
        }


class EvaluationReplay(Replay):
    report: EvaluationReport
    subject: Evaluation

    def __init__(self, stored: StoredRun) -> None:
        super().__init__(stored)
        self.subject = project_evaluation(stored)
        self.report = EvaluationReport(self.subject)
