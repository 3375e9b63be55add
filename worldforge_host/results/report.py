"""`EvaluationReport`: a stored evaluation, in any format."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from event_store import StoredRun, parts_of
from worldforge_host.core import checks
from worldforge_host.core.errors import InvalidOutcomeError
from worldforge_host.core.json_values import JSONDict, canonical_json
from worldforge_host.log.runs import opened_run
from worldforge_host.reports.notebook import NotebookReport, data_frame
from worldforge_host.reports.phrases import explained
from worldforge_host.reports.provenance import Provenance
from worldforge_host.reports.replay import Replay
from worldforge_host.results import formats
from worldforge_host.results.evaluation import Evaluation
from worldforge_host.results.gallery import (
    EMBEDDED_CASES_PER_PROVIDER,
    EvaluationFailureGallery,
    project_gallery,
)
from worldforge_host.results.projection import event_of, project_evaluation
from worldforge_host.results.summaries import ProviderSummary
from worldforge_host.results.summary import played_run, summary_of
from worldforge_host.suites.outcomes import EvaluationResult

_MOST_ERRORS_SHOWN = 5


@attrs.frozen(repr=False)
class EvaluationReport(NotebookReport):
    """Get one from `EvaluationSuite.run_report` or `replay`."""

    _evaluation: Evaluation

    def __repr__(self) -> str:
        return f"<EvaluationReport {self.run_id}: {self._evaluation.verdict.detail}>"

    @property
    def run_id(self) -> str:
        """The run's id in the log, which `replay` and the commands take."""
        return self._evaluation.run.run_id

    @property
    def complete(self) -> bool:
        """False if the run was cut short. `results` then holds only the scenarios that finished."""
        return self._evaluation.run.is_complete

    @property
    def suite_id(self) -> str:
        """The suite's id, as commands and comparisons use it."""
        return self.provenance.suite_id

    @property
    def suite(self) -> str:
        """The suite's name, for people."""
        return self._evaluation.suite.name

    @property
    def imagined_by(self) -> str | None:
        """The name of the world model in which the episodes took place, if they were not real."""
        return self._evaluation.run.header.imagined_by

    @property
    def claim_boundary(self) -> str:
        """What the suite says that its results do not show."""
        return self.provenance.claim_boundary

    @property
    def metric_semantics(self) -> str:
        """How the suite says that its scores and metrics are to be read."""
        return self.provenance.metric_semantics

    @property
    def results(self) -> list[EvaluationResult]:
        """A result for each finished episode: by provider, then scenario, then episode."""
        return self._evaluation.results

    @property
    def provider_summaries(self) -> list[ProviderSummary]:
        """Each provider's totals over all scenarios, sorted by name."""
        return self._evaluation.summaries

    @property
    def headline(self) -> str | None:
        """The first of the suite's declared metrics that its episodes report, if it has any."""
        return self._evaluation.headline.name if self._evaluation.headline else None

    @property
    def requirements(self) -> list[JSONDict]:
        """A verdict for each requirement and provider, with `passed` and the `observed` mean."""
        return formats.requirement_dicts(self._evaluation)

    @property
    def provenance(self) -> Provenance:
        """Where the report came from: command, plugins, machine, digests and log head."""
        return self._evaluation.provenance

    def failure_gallery(
        self, *, max_cases_per_provider: int | None = EMBEDDED_CASES_PER_PROVIDER
    ) -> EvaluationFailureGallery:
        """Return each provider's worst failures, or with `None` all of them."""
        most = checks.optional(checks.positive_count)(
            max_cases_per_provider, "max_cases_per_provider"
        )
        return project_gallery(self._evaluation, most)

    def to_dict(self) -> JSONDict:
        """Return the whole report as JSON values."""
        return formats.as_dict(self._evaluation)

    def to_json(self) -> str:
        """Return `to_dict()` as compact JSON with sorted keys."""
        return canonical_json(self.to_dict())

    def to_markdown(self) -> str:
        """Return the report for a terminal or a pull request."""
        return formats.as_markdown(self._evaluation)

    def to_csv(self) -> str:
        """Return a row for each planned episode."""
        return formats.as_csv(self._evaluation)

    def to_html(self) -> str:
        """Return the report as one page that needs no network."""
        return formats.as_html(self._evaluation)

    def to_junit(self) -> str:
        """Return JUnit XML for a CI server, with a test case for each episode."""
        return formats.as_junit(self._evaluation)

    def to_dataframe(self) -> Any:
        """Return a pandas table with a row for each finished episode, and a column for each metric.

        A metric that is named like one of the other columns gets `metric:` in front.
        """
        records = []
        for row in filter(lambda row: row.is_finished, self._evaluation.rows):
            own = formats.row_record(row)
            own |= {"imagined_by": row.imagined_by} if row.imagined_by else {}
            metrics = {f"metric:{k}" if k in own else k: v for k, v in row.metrics.items()}
            records.append(own | metrics)
        return data_frame(records)

    def scalars(self) -> dict[str, float]:
        """Return the means and counts as a flat dict, for TensorBoard or Weights & Biases.

        A metric has the keys `return`, `return_ci_low` and `return_ci_high`. A figure that the run
        cannot give is left out. With several providers, each key starts with `PROVIDER/`.
        Those of an imagined run start with `imagined/MODEL/`.
        """
        prefix = f"imagined/{self.imagined_by}/" if self.imagined_by else ""
        has_several = len(self._evaluation.providers) > 1
        return {
            prefix + (f"{summary.provider}/{key}" if has_several else key): value
            for summary in self.provider_summaries
            for key, value in summary.scalars().items()
        }

    def artifacts(self) -> dict[str, str]:
        """Return the text of each file in a run directory's `reports/`."""
        gallery = self.failure_gallery(max_cases_per_provider=None)
        return {
            "json": self.to_json(),
            "markdown": self.to_markdown(),
            "csv": self.to_csv(),
            "html": self.to_html(),
            "failure_gallery.json": gallery.to_json(),
            "failure_gallery.md": gallery.to_markdown(),
        }


class EvaluationReplay(Replay):
    report: EvaluationReport

    def __init__(self, stored: StoredRun) -> None:
        super().__init__(summary_of(played := played_run(stored)))
        self.evaluation = project_evaluation(played, self.outcome.verdict)
        self.report = EvaluationReport(self.evaluation)

    def remarks(self) -> Iterator[str]:
        for row in self.evaluation.in_state("error")[:_MOST_ERRORS_SHOWN]:
            label = self.evaluation.label(row)
            yield f"error in scenario {label!r} of {row.provider!r}: {row.error}"
        yield from self._unmet()
        videos = [video for _, video in self.evaluation.videos]
        for problem in [video["problem"] for video in videos if "problem" in video][:1]:
            yield f"no video: {problem}"
        if self.evaluation.run.header.video == "failures" and not videos:
            yield "no video: no episode ended in an error or reported a failure. Try --video all"

    def failures(self) -> Iterator[str]:
        yield from self._unmet()
        for row in self.evaluation.in_state("failed", "error"):
            why = row.error or f"score {row.score or 0:.2f}"
            yield f"{row.provider} failed {self.evaluation.label(row)} ({why})"

    def needed_blobs(self, stored: StoredRun) -> Iterator[str]:
        """No report can be rebuilt without its starting world and the pictures that it shows."""
        yield stored.start.blobs().get("world", "")
        shown = [("figures", row) for row, _ in self.evaluation.pictures]
        shown += [("video", row) for row, _ in self.evaluation.videos]
        for name, row in shown:
            event = event_of(stored, row)
            yield (digest := event.blobs()[name])
            yield from (part for part, _ in parts_of(stored.blob(event, digest)))

    def _unmet(self) -> Iterator[str]:
        for verdict in self.evaluation.requirements:
            if not verdict.passed:
                yield f"not met by {verdict.provider!r}: {explained(verdict)}"


def report_of(run_id: str, workspace: Path) -> EvaluationReport:
    """Return a Python caller's report, or raise if an evaluator returned something invalid."""
    with opened_run(run_id, workspace) as stored:
        replayed = EvaluationReplay(stored)
    for row in replayed.evaluation.in_state("error"):
        if row.error_source == "outcome" and row.error:
            raise InvalidOutcomeError(
                f"scenario {row.scenario!r}: {row.error.partition(': ')[2]} "
                f"(provider {row.provider!r}; all results are in run {run_id})"
            )
    return replayed.report
