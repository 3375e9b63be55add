"""The failure gallery: each failed scenario, with what was expected and where to look first."""

import re
from typing import Any

import attrs

from event_store.strict import public_entry, public_text
from worldforge_host.compare.episodes import EpisodeRow, first_of_each
from worldforge_host.core.json_values import JSONDict, canonical_json
from worldforge_host.reports.templating import render
from worldforge_host.results.evaluation import Evaluation

EMBEDDED_CASES_PER_PROVIDER = 3

CLAIM_BOUNDARY = (
    "These cases show where a provider broke a scenario's contract. They rank no provider, and say "
    "nothing of physical fidelity, media quality, safety or performance on a real robot."
)
METRIC_SEMANTICS = (
    "Cases are ordered by provider, score and scenario. Previews abridge long or nested metrics; "
    "the report's results hold them whole."
)

_LONGEST_LIST = 8
_MOST_KEYS = 12
_ARRAY_KEY = re.compile(r"tensor|array", re.IGNORECASE)
_LOOPBACK_URL = re.compile(r"\b[a-z]{2,10}://(?:localhost|127(?:\.\d+){3}|\[::1\])(?![\w.-])\S*")
_FIRST_STEPS = {
    None: "Compare the metrics with what the scenario expects.",
    "provider": "A call to the provider failed. Run it with --debug for the traceback.",
    "environment": "The environment failed, not the policy. Run it with --debug for the traceback.",
    "suite": "The suite's own code raised. Run it with --debug for the traceback.",
    "recording": "The suite asked for something that was not recorded. Run the provider anew.",
    "worker": "Each worker that ran it died. Run it without workers to see why.",
    "outcome": "The evaluator returned a value that cannot be recorded. Correct the named field.",
}


@attrs.frozen(kw_only=True)
class EvaluationFailureCase:
    """One failed episode: what was expected, what happened, and where to look first."""

    fixture_id: str
    suite_id: str
    suite: str
    scenario: str
    provider: str
    score: float | None
    passed: bool = False
    expected_contract_notes: str
    observed_result: str
    metrics_preview: JSONDict
    triage_steps: list[str]
    episode: int | None = None
    seed: int | None = None

    def to_dict(self) -> JSONDict:
        """Return the case as the gallery's JSON lists it."""
        return attrs.asdict(self)


@attrs.frozen(kw_only=True)
class EvaluationFailureGallery:
    """Failed episodes by provider, score and scenario, with the digests of their report."""

    schema_version: int = 1
    suite_id: str
    suite: str
    suite_version: str | None
    claim_boundary: str = CLAIM_BOUNDARY
    metric_semantics: str = METRIC_SEMANTICS
    suite_claim_boundary: str | None = None
    suite_metric_semantics: str | None = None
    source_input_digest: str | None
    source_result_digest: str
    rescored_from: str | None = None
    cases: list[EvaluationFailureCase]

    @property
    def case_count(self) -> int:
        """The number of `cases`, which may be fewer than the run's failures."""
        return len(self.cases)

    def to_dict(self) -> JSONDict:
        """Return the gallery as JSON values."""
        return {**attrs.asdict(self), "case_count": self.case_count}

    def to_json(self) -> str:
        """Return `to_dict()` as compact JSON with sorted keys."""
        return canonical_json(self.to_dict())

    def to_markdown(self) -> str:
        """Return a page with a section for each case."""
        return render("gallery.md", gallery=self)


def worst_failures(evaluation: Evaluation, per_provider: int | None) -> list[EpisodeRow]:
    """Return the failed rows by provider, score and scenario, at most so many of each provider."""
    failures = evaluation.in_state("failed", "error")
    failures.sort(key=lambda row: (row.provider, evaluation.merit(row), row.scenario))
    return first_of_each(failures, lambda row: row.provider, per_provider)


def project_gallery(evaluation: Evaluation, per_provider: int | None) -> EvaluationFailureGallery:
    return EvaluationFailureGallery(
        suite_id=evaluation.suite.id,
        suite=evaluation.suite.name,
        suite_version=evaluation.suite.suite_version,
        suite_claim_boundary=evaluation.suite.claim_boundary,
        suite_metric_semantics=evaluation.suite.metric_semantics,
        source_input_digest=evaluation.input_digest,
        source_result_digest=evaluation.provenance.result_digest,
        rescored_from=evaluation.provenance.rescored_from,
        cases=[failure_case(evaluation, row) for row in worst_failures(evaluation, per_provider)],
    )


def failure_case(evaluation: Evaluation, row: EpisodeRow) -> EvaluationFailureCase:
    observed = f"metric keys: {', '.join(map(public_text, sorted(row.metrics))) or 'none'}"
    if row.error is not None:
        observed = f"error: {_preview(row.error)}"
    if row.score is not None:
        observed = f"score={row.score:.4f}; passed=false; {observed}"
    return EvaluationFailureCase(
        fixture_id=f"evaluation:{evaluation.suite.id}:{row.scenario}",
        suite_id=evaluation.suite.id,
        suite=evaluation.suite.name,
        scenario=row.scenario,
        provider=row.provider,
        score=row.score,
        episode=row.number if evaluation.episodes > 1 else None,
        seed=row.seed,
        expected_contract_notes=evaluation.scenarios[row.scenario],
        observed_result=observed,
        metrics_preview=_preview(row.metrics),
        triage_steps=[
            _FIRST_STEPS.get(row.error_source, _FIRST_STEPS[None]),
            "Read this scenario's provider.call events in the log for each request and response.",
            "Run the suite with a provider known to be right, to tell its faults from the suite's.",
        ],
    )


def _preview(value: Any, key: str = "", depth: int = 0) -> Any:
    """Abridge a value, and clean it for a public issue. The log keeps metrics as they were."""
    if isinstance(value, str):
        return public_text(_LOOPBACK_URL.sub("[host-local-url]", value))
    if isinstance(value, dict):
        kept = {
            public_text(name): _preview(public_entry(name, value[name]), name, depth + 1)
            for name in sorted(value)[:_MOST_KEYS]
        }
        omitted = len(value) - len(kept)
        return kept | {"_omitted_key_count": omitted} if omitted else kept
    if isinstance(value, list):
        nested = any(isinstance(item, list | dict) for item in value)
        if nested or len(value) > _LONGEST_LIST or depth >= 2 or _ARRAY_KEY.search(key):
            return {"type": "array", "item_count": len(value), "nested": nested}
        return [_preview(item) for item in value]
    return value
