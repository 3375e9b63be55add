"""An evaluation run as values: its table of episodes, and the means and verdicts over that."""

import math
from collections import defaultdict
from functools import cached_property

import attrs

from worldforge_host.compare.episodes import (
    PASSED,
    SCORE,
    EpisodeRow,
    Value,
    grouped,
    headline_of,
    values_of,
)
from worldforge_host.compare.estimates import Statistic
from worldforge_host.compare.means import Mean, mean_of
from worldforge_host.compare.verdicts import Judgement, corrected, judge, leader_of
from worldforge_host.core.json_values import JSONDict, digest_json
from worldforge_host.log.events import RaceVerdict, RequirementVerdict
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.origins import MetricRecord, SuiteRecord
from worldforge_host.log.runs import RunInfo
from worldforge_host.reports.outcome import (
    IMPROVED,
    INCONCLUSIVE,
    NOT_COMPARABLE,
    REGRESSED,
    Verdict,
)
from worldforge_host.reports.provenance import Provenance, plugin_record
from worldforge_host.results.summaries import ProviderSummary, scenario_summary, summarise
from worldforge_host.results.summary import compared_metric
from worldforge_host.suites.outcomes import EvaluationResult


@attrs.frozen(slots=False)
class Evaluation:
    """`rows` holds every provider, scenario and episode that was planned, in that order.

    `pictures` holds the figures of each scenario's lowest-ranked episodes, and `videos` the clips.
    """

    run: RunInfo[EvaluationHeader]
    verdict: Verdict
    rows: list[EpisodeRow]
    input_digest: str | None = None
    requirements: list[RequirementVerdict] = attrs.Factory(list)
    race: RaceVerdict | None = None
    world_digest: str | None = None
    pictures: list[tuple[EpisodeRow, list[JSONDict]]] = attrs.Factory(list)
    videos: list[tuple[EpisodeRow, JSONDict]] = attrs.Factory(list)
    input_mappings: list[JSONDict] = attrs.Factory(list)
    _values: dict[str, dict[tuple[str, str], list[Value]]] = attrs.field(factory=dict, init=False)
    _means: dict[object, Mean] = attrs.field(factory=dict, init=False)

    @property
    def suite(self) -> SuiteRecord:
        return self.run.header.suite

    @property
    def episodes(self) -> int:
        return self.run.header.episodes

    @property
    def providers(self) -> list[str]:
        return self.run.header.provider_names

    @cached_property
    def scenarios(self) -> dict[str, str]:
        """Each scenario's description, by its name. A shard may have only some."""
        played = {row.scenario for row in self.rows}
        return {one.name: one.description for one in self.suite.scenarios if one.name in played}

    @property
    def baseline(self) -> str:
        """The provider that the others are compared with."""
        return self.run.header.baseline or self.providers[0]

    @cached_property
    def groups(self) -> dict[tuple[str, str], list[EpisodeRow]]:
        """The rows by provider and scenario."""
        return grouped(self.rows, lambda row: (row.provider, row.scenario))

    @cached_property
    def headline(self) -> MetricRecord | None:
        """The first of the declared metrics that any episode reports."""
        return headline_of(self.suite, self.rows) if self.suite.metrics else None

    @cached_property
    def compared_metric(self) -> MetricRecord | None:
        return compared_metric(self.run.header, self.race, self.rows)

    @cached_property
    def reported_metrics(self) -> dict[str, MetricRecord]:
        """Each number that episodes report, with its declaration. The declared ones come first."""
        numbers = defaultdict[str, list[float]](list)
        for name, value in (item for row in self.rows for item in row.metrics.items()):
            if type(value) in (int, float):
                numbers[name].append(value)
        stated = (one for one in self.suite.metrics if any(row.states(one) for row in self.rows))
        declared = {metric.name: metric for metric in stated}
        others = (name for name in numbers if name not in declared)
        return declared | {name: _undeclared(name, numbers[name]) for name in others}

    def values(
        self, metric: MetricRecord, provider: str, scenario: str | None = None
    ) -> list[Value]:
        """Return what a provider's episodes count as, in one scenario or in all."""
        if (key := repr(metric)) not in self._values:
            values = values_of(self.rows, metric)
            self._values[key] = grouped(values, lambda one: (one.row.provider, one.row.scenario))
        scenarios = self.scenarios if scenario is None else [scenario]
        return [value for name in scenarios for value in self._values[key][provider, name]]

    def mean(
        self,
        metric: MetricRecord,
        provider: str,
        scenario: str | None = None,
        statistic: Statistic = "mean",
    ) -> Mean:
        if (key := (repr(metric), provider, scenario, statistic)) not in self._means:
            self._means[key] = mean_of(self.values(metric, provider, scenario), metric, statistic)
        return self._means[key]

    def means(self, provider: str, scenario: str | None = None) -> dict[str, Mean]:
        """Return the mean of each metric that a provider reports, or has failed to."""
        found = {n: self.mean(one, provider, scenario) for n, one in self.reported_metrics.items()}
        return {name: mean for name, mean in found.items() if mean.episodes or mean.failed}

    @cached_property
    def comparisons(self) -> dict[str, Judgement]:
        """Each other provider against the baseline. A run that was cut short decides nothing."""
        if not (metric := self._decisive_metric):
            return {}
        others = [name for name in self.providers if name != self.baseline]
        judged = corrected([self.judge(metric, name) for name in others])
        if self.race:
            judged = [_with_race_verdict(judged[0], self.race.provider, self.baseline)]
        return dict(zip(others, judged, strict=True))

    @cached_property
    def leader(self) -> tuple[str, dict[str, Judgement]] | None:
        """Of three providers or more, the one with the best mean, against each of the others."""
        if not (metric := self._decisive_metric) or len(self.providers) < 3:
            return None
        sides = {name: self.values(metric, name) for name in self.providers}
        return leader_of(sides, metric, unpaired=self.run.header.unpaired)

    def judge(self, metric: MetricRecord, provider: str, scenario: str | None = None) -> Judgement:
        """Judge a provider against the baseline, with no correction for other comparisons."""
        old, new = (self.values(metric, name, scenario) for name in (self.baseline, provider))
        return judge(old, new, metric, unpaired=self.run.header.unpaired)

    @property
    def _decisive_metric(self) -> MetricRecord | None:
        metric, is_test = self.compared_metric, not self.suite.metrics and self.episodes == 1
        can_decide = self.run.is_complete and not (is_test or self.run.header.shard)
        return metric if can_decide and metric and metric.higher_is_better is not None else None

    @cached_property
    def contrasts(self) -> list[JSONDict]:
        """Each other provider's scores against the baseline's, by scenario."""
        has_scores = any(row.score is not None and row.passed is not None for row in self.rows)
        judged = {
            (provider, name): [self.judge(metric, provider, name) for metric in (SCORE, PASSED)]
            for provider, name in self.groups
            if has_scores and provider != self.baseline
        }
        return [
            {
                "provider": provider,
                "baseline": self.baseline,
                "scenario": scenario,
                "episode_count": len(score.pairs),
                "score_difference": score.difference,
                "score_difference_interval": score.interval,
                "newly_passed": passed.better,
                "newly_failed": passed.worse,
            }
            for (provider, scenario), (score, passed) in judged.items()
            if score.difference is not None
        ]

    @cached_property
    def results(self) -> list[EvaluationResult]:
        return [
            EvaluationResult(
                self.suite.id,
                self.suite.name,
                row.scenario,
                row.provider,
                row.score,
                row.passed,
                row.metrics,
                error=row.error,
                episode=row.number if self.episodes > 1 else None,
                seed=row.seed if self.suite.metrics else None,
            )
            for row in self.rows
            if row.is_finished
        ]

    @cached_property
    def summaries(self) -> list[ProviderSummary]:
        finished = grouped((row for row in self.rows if row.is_finished), lambda row: row.provider)
        return [
            summarise(finished[name], self.means(name) if self.suite.metrics else {})
            for name in sorted(finished)
        ]

    @cached_property
    def scenario_summaries(self) -> dict[tuple[str, str], JSONDict]:
        """By provider and scenario, for those that have a finished episode."""
        return {
            key: scenario_summary(finished, self.means(*key))
            for key, rows in self.groups.items()
            if (finished := [row for row in rows if row.is_finished])
        }

    @cached_property
    def provenance(self) -> Provenance:
        model = self.run.header.simulator
        return Provenance.of(
            self.run,
            plugin_record("suite", self.suite.id, self.suite),
            *([plugin_record("simulator", model.name, model)] if model else []),
            suite_id=self.suite.id,
            suite_version=self.suite.suite_version,
            capabilities=self.suite.required_capabilities,
            input_digest=self.input_digest,
            input_mappings=self.input_mappings,
            episode_seeds=None if self.run.imported else self.episode_seeds,
            seed=None if self.run.imported or self.run.header.seeds else self.run.header.seed,
            result_digest=digest_json([result.to_dict() for result in self.results]),
            dataset_manifests=self.run.header.dataset_manifests,
            claim_boundary=self.suite.claim_boundary,
            metric_semantics=self.suite.metric_semantics,
        )

    @property
    def episode_seeds(self) -> dict[str, list[int | None]]:
        """By scenario. All providers get the same, and an imported report may state none."""
        return {
            name: [row.seed for row in self.groups[self.baseline, name]] for name in self.scenarios
        }

    def label(self, row: EpisodeRow) -> str:
        return row.scenario if self.episodes == 1 else f"{row.scenario} #{row.number}"

    def merit(self, row: EpisodeRow) -> float:
        """Return a key that sorts episodes from worst to best, by the headline or the score."""
        metric = self.headline or SCORE
        if (value := row.reported(metric)) is None:
            return -math.inf if self.headline else 0.0
        return value if metric.higher_is_better else -value

    def in_state(self, *states: str) -> list[EpisodeRow]:
        return [row for row in self.rows if row.state in states]

    def with_blob(self, name: str) -> list[EpisodeRow]:
        """Return the episodes that have `figures`, or a `video`, from worst to best."""
        return sorted((row for row in self.rows if name in row.blobs), key=self.merit)


def _undeclared(name: str, numbers: list[float]) -> MetricRecord:
    """Infer an undeclared metric's bounds from the sign and range of its values."""
    least, most = min(numbers), max(numbers)
    if least == most:
        return MetricRecord(name, None)
    high = 0.0 if most <= 0 else 1.0 if least >= 0 and most <= 1 else None
    return MetricRecord(name, None, low=0.0 if least >= 0 else None, high=high)


def _with_race_verdict(judged: Judgement, winner: str | None, baseline: str) -> Judgement:
    """Use the sequential test's verdict. Early stopping invalidates a fixed-sample interval."""
    if judged.status == NOT_COMPARABLE:
        return judged
    judged = judged._replace(interval=None, method=None, p_value=None)
    if winner is None:
        return judged.overruled(INCONCLUSIVE, "neither was surely better by the last episode")
    remark = "a sequential test stopped the run at 95 %, which tends to overstate the difference"
    return judged.overruled(REGRESSED if winner == baseline else IMPROVED, remark)
