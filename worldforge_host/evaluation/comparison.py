"""Judging the scenarios of one evaluation against those of another."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Self

import attrs

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.evaluation.projection import Evaluation
from worldforge_host.evaluation.report import EvaluationReplay
from worldforge_host.evaluation.results import ProviderSummary
from worldforge_host.evaluation.scenario_results import Contrast, ScenarioResults, contrast
from worldforge_host.log.headers import named_digests
from worldforge_host.reports.compared import ComparedRun
from worldforge_host.reports.findings import (
    IMPROVED,
    INCONCLUSIVE,
    REGRESSED,
    Finding,
    counterpart,
    delta_of,
    difference,
    overall,
)
from worldforge_host.reports.provenance import Provenance

_TOTALS = ("average_score", "pass_rate", "passed_scenario_count", "failed_scenario_count")

_COUNTS = ("scenario_count", "passed_scenario_count", "failed_scenario_count")


@attrs.frozen(slots=False)
class ComparedEvaluation(ComparedRun[EvaluationReplay]):
    csv_columns = (
        *("capability", "suite_id", "fixture_digest", "suite_version", "average_score"),
        *("delta_average_score", *_COUNTS, "event_count"),
    )
    shown_columns: ClassVar = {
        "average_score": "mean score",
        "delta_average_score": "delta",
        "passed_scenario_count": "passed",
        "failed_scenario_count": "failed",
    }
    plot_caption = "Score minus the baseline's. To the right is better."

    @property
    def evaluation(self) -> Evaluation:
        return self.replay.evaluation

    @property
    def provenance(self) -> Provenance:
        return self.evaluation.provenance

    @property
    def failure_count(self) -> int:
        return len(self.evaluation.in_state("failed", "error"))

    @property
    def work(self) -> Mapping[str, object]:
        files = named_digests(self.evaluation.suite.files)
        return {f"suite's {name}": files[name] for name in files} | dict(super().work)

    @property
    def settings(self) -> Mapping[str, object]:
        """A suite's code may change under one `suite_version`. Providers are meant to differ."""
        modules = named_digests(self.evaluation.suite.modules, "module")
        return {f"the suite's {name}": modules[name] for name in modules}

    @classmethod
    def allowed_differences(cls, runs: Sequence[Self]) -> list[str]:
        """0.5's input digest differs with the provider, so equal scenarios must do instead."""
        if any(run.run.header.host for run in runs):
            return ["fixture digest"] if _differ_only_by_release(runs) else []
        scenarios = {run.evaluation.suite.scenarios_digest for run in runs}
        providers = {run.manifest["provider"] for run in runs}
        return ["fixture digest"] if len(scenarios) == 1 < len(providers) else []

    def __attrs_post_init__(self) -> None:
        if self.evaluation.suite.metrics:
            raise WorldForgeError(
                f"run {self.run.run_id} is measured, and has no scores to compare"
            )

    def results_key(self) -> object:
        return self.provenance.result_digest

    def rows(self, baseline: Self) -> Iterator[JSONDict]:
        for old, new in self._paired_summaries(baseline):
            yield {
                **self.shared_columns(),
                **{name: getattr(new, name) for name in ("provider", "average_score", *_COUNTS)},
                "suite_id": self.manifest["operation"],
                "delta_average_score": difference(
                    old.average_score if old else None, new.average_score
                ),
                "event_count": self.manifest["event_count"],
            }

    def findings(self, baseline: Self, tolerance: float) -> Iterator[Finding]:
        known = {(old.provider, old.scenario): old for old in baseline.evaluation.by_scenario}
        for trials in self.evaluation.by_scenario:
            provider = counterpart(trials.provider, baseline.provenance.providers, str) or ""
            yield _judge_scenario(known.get((provider, trials.scenario)), trials)

    def totals(self, baseline: Self, findings: Sequence[Finding]) -> Iterator[Finding]:
        for old, new in self._paired_summaries(baseline):
            supported = {
                found.status for found in findings if found.about["provider"] == new.provider
            }
            deltas = [
                delta_of(
                    metric,
                    getattr(old, metric, None),
                    getattr(new, metric),
                    higher_is_better=metric != "failed_scenario_count",
                    supported=supported,
                )
                for metric in _TOTALS
            ]
            about = {"provider": new.provider}
            yield Finding(about, old.provider if old else None, overall(supported), "", deltas)

    def _paired_summaries(
        self, baseline: Self
    ) -> Iterator[tuple[ProviderSummary | None, ProviderSummary]]:
        known = {summary.provider: summary for summary in baseline.evaluation.summaries}
        for summary in self.evaluation.summaries:
            name = counterpart(summary.provider, baseline.provenance.providers, str)
            yield known.get(name or ""), summary


def _differ_only_by_release(runs: Sequence[ComparedEvaluation]) -> bool:
    """Before 0.7, the input digest covered the names of files and not their content."""
    later = (run for run in runs if not re.match(r"0\.[0-6]\.", run.provenance.worldforge_version))
    without_files = {run.evaluation.input_digest_without_files for run in runs}
    return len(without_files) == 1 and len({run.fixture_digest for run in later}) <= 1


def _judge_scenario(old: ScenarioResults | None, new: ScenarioResults) -> Finding:
    about = {"provider": new.provider, "scenario": new.scenario}
    if old is None or (paired := contrast(old, new)) is None:
        return Finding(about, None, INCONCLUSIVE, "one of the runs has no result for it")
    before, after = old.summary() or {}, new.summary() or {}
    change = paired.significant_change
    # Where one side always passes, any failure of the other is a change.
    if paired.newly_failed and before["pass_rate"] == 1:
        change = REGRESSED
    elif paired.newly_passed and after["pass_rate"] == 1:
        change = IMPROVED
    errors = after["error_count"] - before["error_count"]
    status = REGRESSED if errors > 0 else change
    scores = before["average_score"], after["average_score"]
    score = delta_of("score", *scores, higher_is_better=True, supported=[status] if status else [])
    has_moved = paired.newly_failed or paired.newly_passed or errors
    word = "failed" if change else "error"
    appeared = [f"eval:{new.provider}:{new.scenario}:{word}"] if status == REGRESSED else []
    vanished = (
        [f"eval:{old.provider}:{old.scenario}:{word}"] if change == IMPROVED or errors < 0 else []
    )
    status = status or (INCONCLUSIVE if has_moved else score.status)
    return Finding(
        about,
        old.provider,
        status,
        _reason(old, new, paired),
        [score],
        appeared,
        vanished,
        paired.score_difference_interval,
    )


def _reason(old: ScenarioResults, new: ScenarioResults, paired: Contrast) -> str:
    if len(new.cells) > 1:
        errors = [sum(cell.state == "error" for cell in side.cells) for side in (new, old)]
        return (
            f"of {paired.episode_count} paired episodes, {paired.newly_failed} newly failed and "
            f"{paired.newly_passed} newly passed"
        ) + ("; {} errors against {}".format(*errors) if any(errors) else "")
    now, then = (side.state.replace("error", "ended in an error") for side in (new, old))
    return f"{now} in both runs" if now == then else f"{now}, where the baseline {then}"
