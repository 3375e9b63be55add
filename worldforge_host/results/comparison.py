"""Judging the scenarios of one evaluation against those of another."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Self

import attrs

from worldforge_host.compare.compared import AnyComparedRun, ComparedRun
from worldforge_host.compare.findings import (
    Criteria,
    Finding,
    MetricDelta,
    delta_of,
    difference,
    overall,
)
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.origins import MetricRecord, named_digests
from worldforge_host.reports.outcome import IMPROVED, INCONCLUSIVE, REGRESSED
from worldforge_host.reports.phrases import declared, seed_list
from worldforge_host.reports.provenance import Provenance
from worldforge_host.results.metric_values import SCORE, metric_named
from worldforge_host.results.pairing import (
    PairedComparison,
    Rows,
    check_candidate,
    compare_providers,
)
from worldforge_host.results.projection import Evaluation
from worldforge_host.results.report import EvaluationReplay
from worldforge_host.results.scenario_results import ProviderSummary, error_values_in, estimate_over
from worldforge_host.results.scenario_verdicts import judge_scenarios
from worldforge_host.results.summary import headline_of
from worldforge_host.suites.outcomes import EvaluationResult

_TOTALS = ("average_score", "pass_rate", "passed_scenario_count", "failed_scenario_count")

_COUNTS = ("scenario_count", "passed_scenario_count", "failed_scenario_count")


@attrs.frozen(slots=False)
class ComparedEvaluation(ComparedRun[EvaluationReplay]):
    csv_columns: ClassVar[tuple[str, ...]] = (
        *("capability", "suite_id", "fixture_digest", "suite_version", "average_score"),
        *("delta_average_score", *_COUNTS, "event_count"),
    )
    shown_columns: ClassVar = {
        "average_score": "mean score",
        "delta_average_score": "delta",
        "passed_scenario_count": "passed",
        "failed_scenario_count": "failed",
        "event_count": "events",
    }
    plot_caption = "Score minus the baseline's. To the right is better."

    def judged_by(self, criteria: Criteria) -> AnyComparedRun:
        # An option may be given with its suite's name, as for `--option`.
        varied = [key.rpartition(".")[2] for key in criteria.varied]
        is_on_metric = (
            self.evaluation.suite.metrics or criteria.metric or criteria.margin is not None
        )
        fields = attrs.asdict(self, recurse=False)
        fields["criteria"] = criteria._replace(varied=varied)
        return (ComparedOnMetric if is_on_metric else ComparedEvaluation)(**fields)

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
        metrics = self.evaluation.suite.metrics
        return {
            **{f"suite's {name}": files[name] for name in files},
            **{f"metric {metric.name}": repr(declared(metric)) for metric in metrics},
            "suite": "measured" if metrics else "scored",
            **super().work,
        }

    @property
    def settings(self) -> Mapping[str, object]:
        """A suite's code may change under one `suite_version`. Providers are meant to differ."""
        modules = named_digests(self.evaluation.suite.modules, "module")
        inputs = self.inputs or {}
        varied = {name: inputs.get(name) for name in self.criteria.varied}
        return {f"the suite's {name}": modules[name] for name in modules} | varied

    @property
    def inputs(self) -> Mapping[str, object] | None:
        header, suite = self.evaluation.run.header, self.evaluation.suite
        if header.imported:
            return None
        inputs = {
            "the suite": f"{suite.id} ({suite.name})",
            "episodes": header.episodes,
            "seed": f"seeds {seed_list(header.seeds, None)}" if header.seeds else header.seed,
            "the starting world": self.evaluation.world_digest,
            "the data sets": sorted(cited["sha256"] for cited in header.dataset_manifests),
        }
        options = {f"option_{k}" if k in inputs else k: v for k, v in suite.options.items()}
        if header.hidden_paths:
            # The log has only a digest of such paths, and one for them all.
            options |= dict.fromkeys(suite.redacted_options, f"paths {header.hidden_paths}")
        # Options may choose the scenarios, or be named in their descriptions.
        varies_option = any(name not in inputs for name in self.criteria.varied)
        return (
            inputs | options | {"the scenarios": None if varies_option else suite.scenarios_digest}
        )

    @classmethod
    def allowed_differences(cls, runs: Sequence[Self]) -> list[str]:
        """0.5's input digest differs with the provider, so equal scenarios must do instead."""
        if all(run.inputs for run in runs):
            return ["fixture digest"]  # All that it covers is compared by name.
        if any(run.run.header.host for run in runs):
            return []
        scenarios = {run.evaluation.suite.scenarios_digest for run in runs}
        providers = {run.manifest["provider"] for run in runs}
        return ["fixture digest"] if len(scenarios) == 1 < len(providers) else []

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
        for old, new in self._paired_rows(baseline):
            yield from judge_scenarios(old, new)
            # Scores can all fall, or a few more episodes fail everywhere, with no scenario sure.
            judged = compare_providers(old, new, SCORE) if self.evaluation.episodes > 1 else None
            if judged and judged.status in (REGRESSED, IMPROVED):
                yield _finding(judged, {"provider": judged.provider, "scenario": None})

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
        counterparts = self.counterparts(baseline)
        for summary in self.evaluation.summaries:
            yield known.get(counterparts[summary.provider] or ""), summary

    def _paired_rows(self, baseline: Self) -> Iterator[tuple[Rows, Rows]]:
        for name, other in self.counterparts(baseline).items():
            yield baseline.evaluation.rows_of.get(other or "", []), self.evaluation.rows_of[name]


@attrs.frozen(slots=False)
class ComparedOnMetric(ComparedEvaluation):
    """An evaluation that is judged on one metric, with a verdict for each provider."""

    csv_columns = (
        *("capability", "suite_id", "fixture_digest", "suite_version", "metric", "mean"),
        *("interval_low", "interval_high", "delta_mean", "episode_count", "error_count"),
        "event_count",
    )
    shown_columns: ClassVar = {
        "metric": "metric",
        "mean": "mean",
        "interval_low": "95 % from",
        "interval_high": "to",
        "delta_mean": "delta",
        "episode_count": "episodes",
        "error_count": "errors",
    }

    @property
    def defaults_to_regression_mode(self) -> bool:
        return True

    def caption(self, baseline: Self) -> str:
        metric = self._metric(baseline)
        side = "right" if metric.higher_is_better else "left"
        return f"Mean {metric.name} minus the baseline's. To the {side} is better."

    def rows(self, baseline: Self) -> Iterator[JSONDict]:
        metric = self._metric(baseline)
        for old, new in self._paired_rows(baseline):
            if_error = error_values_in(new, metric)
            filled = [row._replace(if_error=[(metric, if_error.get(row.scenario))]) for row in new]
            found, judged = estimate_over(filled, metric), compare_providers(old, new, metric)
            low, high = (found and found.interval) or (None, None)
            yield {
                **self.shared_columns(),
                "provider": new[0].provider,
                "suite_id": self.manifest["operation"],
                "metric": metric.name,
                "mean": found.value if found else None,
                "interval_low": low,
                "interval_high": high,
                "delta_mean": judged.found.difference if judged else None,
                "episode_count": found.size if found else 0,
                "error_count": sum(cell.state == "error" for row in new for cell in row.cells),
                "event_count": self.manifest["event_count"],
            }

    def findings(self, baseline: Self, tolerance: float) -> Iterator[Finding]:
        metric = self._metric(baseline)
        for old, new in self._paired_rows(baseline):
            if judged := check_candidate(old, new, metric, self.criteria.margin):
                yield _finding(judged, {"provider": judged.provider})
                continue
            # A candidate that no longer reports the metric must not pass for want of a figure.
            had_it = any(cell.value(metric) is not None for row in old for cell in row.cells)
            yield Finding(
                {"provider": new[0].provider, "metric": metric.name},
                old[0].provider if old else None,
                REGRESSED if had_it else INCONCLUSIVE,
                f"no episode has {metric.name} in both runs",
            )

    def totals(self, baseline: Self, findings: Sequence[Finding]) -> Iterator[Finding]:
        return iter(())

    def _metric(self, baseline: Self) -> MetricRecord:
        runs, suite = (baseline.evaluation, self.evaluation), baseline.evaluation.suite
        results = [result for run in runs for result in run.results]
        if (wanted := self.criteria.metric or runs[0].run.header.compared_metric) is None:
            headline = headline_of(suite, [result.metrics for result in results])
            wanted = (headline or (*suite.metrics, SCORE)[0]).name
        name, _, direction = wanted.rpartition(":")
        if direction not in ("higher", "lower"):
            name, direction = wanted, ""
        reported = {key for result in results for key in _numbers(result)}
        if self.criteria.metric and name not in reported:
            raise WorldForgeError(
                f"no episode of these runs reports {name!r}. "
                f"They report: {', '.join(sorted(reported)) or 'nothing'}"
            )
        metric = metric_named(suite, name) or MetricRecord(name, None)
        if metric.higher_is_better is None and direction:
            return attrs.evolve(metric, higher_is_better=direction == "higher")
        if metric.higher_is_better is None:
            raise WorldForgeError(
                f"the suite does not say which way {name!r} is better, so give "
                f"--metric {name}:higher or --metric {name}:lower"
            )
        if direction and (direction == "higher") != metric.higher_is_better:
            raise WorldForgeError(f"the suite declares {name!r} otherwise: {declared(metric)}")
        return metric


def _numbers(result: EvaluationResult) -> list[str]:
    values = {"score": result.score, "passed": result.passed, **result.metrics}
    return [name for name, value in values.items() if isinstance(value, int | float)]


def _finding(judged: PairedComparison, about: JSONDict) -> Finding:
    metric, found = judged.metric, judged.found
    means = found.baseline_mean, found.candidate_mean
    return Finding(
        about | {"metric": metric.name},
        judged.baseline,
        judged.status,
        judged.reason,
        [MetricDelta(metric.name, *means, bool(metric.higher_is_better), judged.status)],
        interval=found.interval,
        figures=judged.to_dict(),
    )
