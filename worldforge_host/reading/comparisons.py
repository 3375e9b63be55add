"""Who is better, and the pairs of episodes behind that."""

from collections.abc import Iterator, Sequence

import attrs

from worldforge_host.compare import findings, regression_formats
from worldforge_host.compare.compared import AnyComparedRun
from worldforge_host.compare.episodes import SCORE
from worldforge_host.compare.regression import Regression
from worldforge_host.compare.verdicts import Judgement
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.runs import RunInfo
from worldforge_host.reading.episodes import Episode, episode_of
from worldforge_host.reports.outcome import STATE_OF_CHANGE, Verdict
from worldforge_host.results.answer import Answer
from worldforge_host.results.comparison import ComparedEvaluation
from worldforge_host.results.evaluation import Evaluation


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

    @property
    def worst_first(self) -> list[Pair]:
        """The pairs, from the candidate's largest loss to its largest gain."""
        sign = 1 if self.higher_is_better else -1
        return sorted(self.pairs, key=lambda pair: sign * pair.difference)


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
    for conclusion, reason, judged in Answer(evaluation).findings:
        verdict = Verdict(STATE_OF_CHANGE[judged.status], conclusion, reason)
        yield with_pairs(verdict, judged, evaluation.run, evaluation.run)


def comparison_of(baseline: AnyComparedRun, candidate: AnyComparedRun) -> Comparison:
    regression = Regression(baseline, candidate, findings.DEFAULT_TOLERANCE)
    return Comparison(
        regression_formats.verdict_of(regression),
        [_between(baseline, candidate, found) for found in regression.findings],
        regression.gaps,
        regression,
    )


def _between(old: AnyComparedRun, new: AnyComparedRun, found: findings.ResultFinding) -> Finding:
    verdict = Verdict(STATE_OF_CHANGE[found.status], f"{found.label}: {found.status}", found.reason)
    provider = found.about.get("provider")
    if not (isinstance(old, ComparedEvaluation) and isinstance(new, ComparedEvaluation)):
        return Finding(verdict)
    if provider not in new.evaluation.providers:
        return Finding(verdict)

    judged = found.judged or new.finding(old, str(provider), SCORE).judged
    scenario = found.about.get("scenario")
    if judged is None:
        return Finding(verdict)
    pairs = [pair for pair in judged.pairs if scenario in (None, pair[1].row.scenario)]
    return with_pairs(verdict, judged._replace(pairs=pairs), old.evaluation.run, new.evaluation.run)


def with_pairs(
    verdict: Verdict,
    judged: Judgement,
    old: RunInfo[EvaluationHeader],
    new: RunInfo[EvaluationHeader],
) -> Finding:
    pairs = [
        Pair(episode_of(old, before.row), episode_of(new, after.row), before.number, after.number)
        for before, after in judged.pairs
        if before.number is not None and after.number is not None
    ]
    return Finding(verdict, judged.metric.name, bool(judged.metric.higher_is_better), pairs)
