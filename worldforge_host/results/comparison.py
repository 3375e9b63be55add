"""Judging the scenarios of one evaluation against those of another."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Self

import attrs

from worldforge_host.compare import wording
from worldforge_host.compare.compared import AnyComparedRun, ComparedRun
from worldforge_host.compare.episodes import (
    PASSED,
    SCORE,
    Value,
    chosen_metric,
    grouped,
    split_direction,
    values_of,
)
from worldforge_host.compare.findings import (
    Criteria,
    MetricDelta,
    ResultFinding,
    delta_of,
    difference,
    overall,
)
from worldforge_host.compare.means import mean_of
from worldforge_host.compare.pairing import Pair, pairs_of
from worldforge_host.compare.statistics import mean
from worldforge_host.compare.verdicts import judge
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.identity import suite_change
from worldforge_host.log.origins import MetricRecord
from worldforge_host.reports.outcome import (
    IMPROVED,
    INCONCLUSIVE,
    NOT_COMPARABLE,
    REGRESSED,
)
from worldforge_host.reports.phrases import declared, seed_list
from worldforge_host.reports.provenance import Provenance
from worldforge_host.results.evaluation import Evaluation
from worldforge_host.results.report import EvaluationReplay
from worldforge_host.results.summaries import ProviderSummary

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
        if self.evaluation.run.header.shard:
            raise WorldForgeError(
                f"run {self.run.run_id} is one shard. Join all with `wf runs merge`"
            )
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
        metrics = self.evaluation.suite.metrics
        return {
            **{f"metric {metric.name}": repr(declared(metric)) for metric in metrics},
            "suite": "measured" if metrics else "scored",
            **super().work,
        }

    @property
    def settings(self) -> Mapping[str, object]:
        """A packaged suite may change under one `suite_version`. Providers are meant to differ."""
        inputs = self.inputs or {}
        varied = {name: inputs.get(name) for name in self.criteria.varied}
        return {"the suite's code": self.evaluation.suite.source_digest} | varied

    @property
    def inputs(self) -> Mapping[str, object] | None:
        header, suite = self.evaluation.run.header, self.evaluation.suite
        if header.imported:
            return None
        inputs = {
            "the suite": suite.id if header.simulator else f"{suite.id} ({suite.name})",
            "episodes": header.episodes,
            "seed": f"seeds {seed_list(header.seeds, None)}" if header.seeds else header.seed,
            "the first episode": header.first_episode,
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

    def changed_input(self, earlier: Self) -> str | None:
        headers = earlier.evaluation.run.header, self.evaluation.run.header
        return suite_change(*headers, self.criteria.varied)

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

    def shared_columns(self) -> JSONDict:
        own = {"suite_id": self.manifest["operation"], "event_count": self.manifest["event_count"]}
        return super().shared_columns() | own

    def rows(self, baseline: Self) -> Iterator[JSONDict]:
        for old, new in self._paired_summaries(baseline):
            before = old.average_score if old else None
            yield {
                **self.shared_columns(),
                **{name: getattr(new, name) for name in ("provider", "average_score", *_COUNTS)},
                "delta_average_score": difference(before, new.average_score),
            }

    def findings(self, baseline: Self, tolerance: float) -> Iterator[ResultFinding]:
        """Judge each scenario as a test, and then what varies between episodes as a metric."""
        is_single = self.evaluation.episodes == 1
        for provider in self.evaluation.providers:
            score, passed = (
                self.finding(baseline, provider, metric, scenario=None)
                for metric in (SCORE, PASSED)
            )
            if not (score.judged and passed.judged) or score.status == NOT_COMPARABLE:
                yield score
                continue

            old, new = self._values(baseline, score.baseline_provider, provider, PASSED)
            paired = pairs_of(old, new) if passed.judged.pairs or is_single else []
            scenarios = grouped(paired, lambda pair: pair[1].row.scenario)
            for scenario, pairs in scenarios.items():
                yield _scenario_finding(pairs, scenario in passed.judged.worse_scenarios)
            if is_single and paired:
                continue

            # Scores can all fall, or a few more episodes fail everywhere, with no scenario sure.
            if score.status in (REGRESSED, IMPROVED):  # The gate is on passes, and not on scores.
                yield score._replace(is_undecided=False)
            if not paired or any(len({a.number for a, _ in one}) > 1 for one in scenarios.values()):
                yield passed

    def finding(
        self, baseline: Self, provider: str, metric: MetricRecord, **about: str | None
    ) -> ResultFinding:
        """Judge one provider against its counterpart, as a gate does."""
        about = {"provider": provider, "metric": metric.name, **about}
        other = self.counterparts(baseline)[provider]
        if other is None:
            return ResultFinding(about, None, INCONCLUSIVE, "the baseline has no such provider")

        old, new = self._values(baseline, other, provider, metric)
        headers = baseline.evaluation.run.header, self.evaluation.run.header
        unpaired = self.criteria.unpaired or any(header.unpaired for header in headers)
        margin = self.criteria.margin
        judged = judge(old, new, metric, unpaired=unpaired, is_gate=True, margin=margin)
        means = judged.baseline.value, judged.candidate.value
        caveats = [text.removesuffix(".") for text in wording.caveats([value.row for value in new])]
        return ResultFinding(
            about,
            other,
            judged.status,
            ". ".join([wording.reason(judged), *caveats]),
            [MetricDelta(metric.name, *means, bool(metric.higher_is_better), judged.status)],
            interval=judged.interval,
            judged=judged,
            is_undecided=not judged.rules_out_drop,
        )

    def _values(
        self, baseline: Self, other: str | None, provider: str, metric: MetricRecord
    ) -> tuple[list[Value], list[Value]]:
        old = [row for row in baseline.evaluation.rows if row.provider == other]
        new = [row for row in self.evaluation.rows if row.provider == provider]
        has_one_scenario = len(baseline.evaluation.scenarios) == len(self.evaluation.scenarios) == 1
        if self.criteria.varied and has_one_scenario:
            old = [row._replace(scenario=new[0].scenario) for row in old]  # An option may name it.
        values = values_of([*old, *new], metric)
        return values[: len(old)], values[len(old) :]

    def totals(self, baseline: Self, findings: Sequence[ResultFinding]) -> Iterator[ResultFinding]:
        for old, new in self._paired_summaries(baseline):
            about, other = {"provider": new.provider}, old.provider if old else None
            supported = {
                one.status for one in findings if one.about.get("provider") == new.provider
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
            yield ResultFinding(about, other, overall(supported), "", deltas)

    def _paired_summaries(
        self, baseline: Self
    ) -> Iterator[tuple[ProviderSummary | None, ProviderSummary]]:
        known = {summary.provider: summary for summary in baseline.evaluation.summaries}
        counterparts = self.counterparts(baseline)
        for summary in self.evaluation.summaries:
            yield known.get(counterparts[summary.provider] or ""), summary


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
        for provider, other in self.counterparts(baseline).items():
            values = self._values(baseline, other, provider, metric)[1]
            found, judged = mean_of(values, metric), self.finding(baseline, provider, metric).judged
            low, high = found.interval or (None, None)
            yield {
                **self.shared_columns(),
                "provider": provider,
                "metric": metric.name,
                "mean": found.value,
                "interval_low": low,
                "interval_high": high,
                "delta_mean": judged and judged.difference,
                "episode_count": found.episodes,
                "error_count": sum(value.row.error is not None for value in values),
            }

    def findings(self, baseline: Self, tolerance: float) -> Iterator[ResultFinding]:
        metric = self._metric(baseline)
        return (self.finding(baseline, provider, metric) for provider in self.evaluation.providers)

    def totals(self, baseline: Self, findings: Sequence[ResultFinding]) -> Iterator[ResultFinding]:
        return iter(())

    def _metric(self, baseline: Self) -> MetricRecord:
        old = baseline.evaluation
        name, direction = split_direction(self.criteria.metric or old.run.header.compared_metric)
        metric = chosen_metric(old.suite, [*old.rows, *self.evaluation.rows], name or None)
        if metric.higher_is_better is None and direction:
            return attrs.evolve(metric, higher_is_better=direction == "higher")
        if metric.higher_is_better is None:
            raise WorldForgeError(
                f"the suite does not say which way {metric.name!r} is better, so give "
                f"--metric {metric.name}:higher or --metric {metric.name}:lower"
            )
        if direction and (direction == "higher") != metric.higher_is_better:
            raise WorldForgeError(f"the suite declares {name!r} otherwise: {declared(metric)}")
        return metric


def _scenario_finding(pairs: Sequence[Pair], has_collapsed: bool) -> ResultFinding:
    """A scenario that always passed is a test, and one failure breaks it."""
    old, new = ([value.row for value in side] for side in zip(*pairs, strict=True))
    changes = Counter((bool(a.row.passed), bool(b.row.passed)) for a, b in pairs)
    gained, lost = changes[False, True], changes[True, False]
    errors = [sum(row.error is not None for row in side) for side in (new, old)]

    status = INCONCLUSIVE if gained or lost or errors[0] != errors[1] else None
    has_broken = has_collapsed or (lost and all(row.passed for row in old))
    if has_broken or errors[0] > errors[1]:
        status = REGRESSED
    elif gained == len(pairs):
        status = IMPROVED

    scores = (mean([row.score or 0.0 for row in side]) for side in (old, new))
    score = delta_of("score", *scores, higher_is_better=True, supported=[status or ""])
    reason = f"of {len(pairs)} paired episodes, {lost} newly failed and {gained} newly passed"
    reason += "; {} errors against {}".format(*errors) if any(errors) else ""
    if len(pairs) == 1:
        now, then = (side[0].state.replace("error", "ended in an error") for side in (new, old))
        reason = f"{now} in both runs" if now == then else f"{now}, where the baseline {then}"

    word = "failed" if has_broken or status == IMPROVED else "error"
    appeared, vanished = (
        f"eval:{side[0].provider}:{side[0].scenario}:{word}" for side in (new, old)
    )
    return ResultFinding(
        {"provider": new[0].provider, "scenario": new[0].scenario},
        old[0].provider,
        status or score.status,
        reason,
        [score],
        [appeared] * (status == REGRESSED),
        [vanished] * (status == IMPROVED or errors[0] < errors[1]),
    )
