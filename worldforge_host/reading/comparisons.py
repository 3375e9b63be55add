"""Who is better, and the pairs of episodes behind that."""

from collections.abc import Iterator, Sequence

import attrs

from worldforge_host.compare import findings, regression_formats
from worldforge_host.compare.compared import AnyComparedRun
from worldforge_host.compare.regression import Regression
from worldforge_host.log.origins import MetricRecord
from worldforge_host.reading.episodes import Episode, episode_of
from worldforge_host.reports.outcome import STATE_OF_CHANGE, Verdict
from worldforge_host.results.answer import Answer
from worldforge_host.results.comparison import ComparedEvaluation
from worldforge_host.results.metric_values import SCORE, metric_named
from worldforge_host.results.pairing import counted_value, paired_cells
from worldforge_host.results.projection import Evaluation
from worldforge_host.results.scenario_results import error_values_in


@attrs.frozen
class Pair:
    """Two episodes that a verdict holds against each other, and the values that they count as."""

    baseline: Episode
    candidate: Episode
    baseline_value: float
    candidate_value: float

    @property
    def difference(self) -> float:
        """The candidate's value minus the baseline's."""
        return self.candidate_value - self.baseline_value


@attrs.frozen
class Finding:
    """A verdict on one provider, scenario or operation. Evaluations have `pairs`, on `metric`."""

    verdict: Verdict
    metric: str | None = None
    higher_is_better: bool = True
    pairs: Sequence[Pair] = ()


@attrs.frozen
class Comparison:
    """A candidate against a baseline, as `wf runs compare --mode regression` judges it.

    `gaps` are the ways in which the evidence is not whole.
    """

    verdict: Verdict
    findings: Sequence[Finding]
    gaps: Sequence[str]
    _regression: Regression = attrs.field(repr=False)

    def to_html(self) -> str:
        """Return the command's report as one page."""
        return regression_formats.as_html(self._regression)


def findings_within(evaluation: Evaluation) -> Iterator[Finding]:
    """Judge each other provider of a run against its baseline."""
    for judged in evaluation.comparisons:
        verdict = Verdict(STATE_OF_CHANGE[judged.status], Answer.conclusion(judged), judged.reason)
        sides = (evaluation, judged.baseline), (evaluation, judged.provider)
        yield _with_pairs(verdict, judged.metric, *sides)


def comparison_of(baseline: AnyComparedRun, candidate: AnyComparedRun) -> Comparison:
    regression = Regression(baseline, candidate, findings.DEFAULT_TOLERANCE)
    return Comparison(
        regression_formats.verdict_of(regression),
        [_between(baseline, candidate, found) for found in regression.findings],
        [*baseline.gaps, *candidate.gaps],
        regression,
    )


def _between(old: AnyComparedRun, new: AnyComparedRun, found: findings.Finding) -> Finding:
    verdict = Verdict(STATE_OF_CHANGE[found.status], f"{found.label}: {found.status}", found.reason)
    provider, other = found.about.get("provider"), found.baseline_provider
    if not (isinstance(old, ComparedEvaluation) and isinstance(new, ComparedEvaluation)):
        return Finding(verdict)
    if provider not in new.evaluation.rows_of or other is None:
        return Finding(verdict)
    name = found.about.get("metric", SCORE.name)
    metric = metric_named(old.evaluation.suite, name) or MetricRecord(name, None)
    if metric.higher_is_better is None and found.deltas:
        metric = attrs.evolve(metric, higher_is_better=found.deltas[0].higher_is_better)
    sides = (old.evaluation, other), (new.evaluation, str(provider))
    return _with_pairs(verdict, metric, *sides, found.about.get("scenario"))


def _with_pairs(
    verdict: Verdict,
    metric: MetricRecord,
    baseline: tuple[Evaluation, str],
    candidate: tuple[Evaluation, str],
    scenario: str | None = None,
) -> Finding:
    old, new = (evaluation.rows_of[provider] for evaluation, provider in (baseline, candidate))
    if_error, pairs = error_values_in([*old, *new], metric), []
    for cells in paired_cells(old, [row for row in new if scenario in (None, row.scenario)]):
        before, after = (counted_value(cell, metric, if_error) for cell in cells)
        if before is not None and after is not None:
            episodes = episode_of(baseline[0], cells[0]), episode_of(candidate[0], cells[1])
            pairs.append(Pair(*episodes, before, after))
    return Finding(verdict, metric.name, bool(metric.higher_is_better), pairs)
