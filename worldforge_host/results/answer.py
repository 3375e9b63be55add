"""What an evaluation's report leads with: who is better, the spread, and the worst episodes."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import attrs

from worldforge_host.compare import wording
from worldforge_host.compare.episodes import EpisodeRow, Value, grouped
from worldforge_host.compare.means import Mean
from worldforge_host.compare.pairing import starts_differ
from worldforge_host.compare.verdicts import Judgement, corrected
from worldforge_host.log.origins import MetricRecord
from worldforge_host.reports.commands import rerun_command
from worldforge_host.reports.outcome import (
    IMPROVED,
    INCONCLUSIVE,
    NOT_COMPARABLE,
    REGRESSED,
    UNCHANGED,
    Verdict,
)
from worldforge_host.reports.phrases import declared, figure, span
from worldforge_host.reports.plots import DifferencePlot, Mark, delta_plot
from worldforge_host.results.evaluation import Evaluation

_BINS = 16
_BARS = "▁▂▃▄▅▆▇█"
_MOST_REPEATED_NAMED = 5
_SOURCES = {
    "environment": "The environment or the data set",
    "recording": "The recording",
    "suite": "The suite's own code",
}


class Distribution(NamedTuple):
    """One provider's values of a metric. `bins` count them over the range of all providers."""

    provider: str
    mean: Mean
    iqm: Mean
    bins: list[int]

    @property
    def bars(self) -> str:
        """The bins as one line of text."""
        top = max(self.bins) or 1
        return "".join(
            _BARS[(count * len(_BARS) - 1) // top] if count else "·" for count in self.bins
        )


class MetricRow(NamedTuple):
    """A metric, or one at several horizons, with a cell for each provider."""

    label: str
    cells: list[str]
    reading: str


@attrs.frozen(slots=False)
class Answer:
    evaluation: Evaluation

    @property
    def metric(self) -> MetricRecord | None:
        return self.evaluation.compared_metric

    @cached_property
    def verdict(self) -> Verdict:
        """Lead with who is better, unless errors, requirements or an early end come first."""
        state, headline, detail = self.evaluation.verdict
        statuses = [one.status for one in self.evaluation.comparisons.values()]
        if state == "neutral" and statuses[1:]:
            unjudged = statuses.count(NOT_COMPARABLE)
            headline = (
                f"Of {len(statuses)} against {self.evaluation.baseline}: "
                f"{statuses.count(IMPROVED)} better, {statuses.count(REGRESSED)} worse"
            ) + (f", {unjudged} not comparable" if unjudged else "")
        elif state == "neutral" and statuses:
            headline = self.findings[0][0]
        return Verdict(state, headline, " ".join([detail, *self.caveats]))

    @property
    def caveats(self) -> list[str]:
        """What would change the reading of the answer."""
        return [*wording.caveats(self.evaluation.rows), *self._ties_broken()]

    @cached_property
    def findings(self) -> list[tuple[str, str, Judgement]]:
        """The conclusion and its reason, for each provider against the baseline."""
        return [
            (wording.conclusion(name, self.evaluation.baseline, one), wording.reason(one), one)
            for name, one in self.evaluation.comparisons.items()
        ]

    @property
    def lead(self) -> tuple[str, str | None] | None:
        """Who has the best mean of three or more, and the command that tests it on fresh seeds."""
        if not self.evaluation.leader:
            return None
        leader, against = self.evaluation.leader
        close = [name for name, judged in against.items() if judged.status == INCONCLUSIVE]
        rival = min(close, key=lambda name: against[name].gain, default=None)
        run = self.evaluation.run
        # Other seeds would draw from the same recordings.
        has_command = rival and not run.imported and not any(r.unit for r in self.evaluation.rows)
        command = rerun_command(run, [leader, str(rival)], "--fresh-seeds") if has_command else None
        return wording.lead(leader, against)[1], command

    def _ties_broken(self) -> Iterator[str]:
        """Yield a caveat if providers tie on a saturated `action_match` but differ in error."""
        family, _, horizon = self.metric.name.partition("@") if self.metric else ("", "", "")
        # The error of a mean of samples would favour the model that is too sure of itself.
        has_samples = all(f"crps@{horizon}" in one.metrics for one in self.evaluation.summaries)
        error_name = f"{'crps' if has_samples else 'mse'}@{horizon}"
        error = self.evaluation.reported_metrics.get(error_name)
        if family != "action_match" or error is None or self.evaluation.race:
            return
        comparisons = self.evaluation.comparisons.items()
        tied = [name for name, one in comparisons if one.status in (INCONCLUSIVE, UNCHANGED)]
        judged = corrected([self.evaluation.judge(error, name) for name in tied])
        if found := [
            wording.conclusion(name, self.evaluation.baseline, one)
            for name, one in zip(tied, judged, strict=True)
            if one.status in (IMPROVED, REGRESSED)
        ]:
            yield f"By {error.name}, however, {' and '.join(found)}: see --metric {error.name}."

    @property
    def plot(self) -> DifferencePlot | None:
        return delta_plot(
            [
                Mark(name, one.difference, one.status, *one.interval or ())
                for name, one in self.evaluation.comparisons.items()
                if one.difference is not None
            ]
        )

    @cached_property
    def range(self) -> tuple[float, float] | None:
        """The least and the greatest value of the metric that any provider got."""
        numbers = [number for name in self.evaluation.providers for number in self._numbers(name)]
        return (min(numbers), max(numbers)) if numbers else None

    @cached_property
    def spreads(self) -> list[Distribution]:
        if (metric := self.metric) is None or self.range is None:
            return []

        # Halved, so that the widest range of floats has a width too.
        least, most = (end / 2 for end in self.range)
        spreads = []
        for provider in self.evaluation.providers:
            bins = [0] * _BINS
            for number in self._numbers(provider):
                share = (number / 2 - least) / (most - least) if most > least else 0.5
                bins[min(int(share * _BINS), _BINS - 1)] += 1
            mean = self.evaluation.mean(metric, provider)
            iqm = self.evaluation.mean(metric, provider, statistic="iqm")
            if mean.episodes or mean.failed:
                spreads.append(Distribution(provider, mean, iqm, bins))
        return spreads

    @property
    def methods(self) -> str:
        """A sentence on how the intervals of the means and of their differences were made."""
        means = [spread.mean for spread in self.spreads]
        differences = [one.method for one in self.evaluation.comparisons.values()]
        return wording.methods(means, differences)

    @property
    def other_metrics(self) -> list[MetricRow]:
        """Names that differ only after an @, such as `mse@10` and `mse@1`, share a row."""
        evaluation = self.evaluation
        compared = self.metric and self.metric.name
        others = (one for name, one in evaluation.reported_metrics.items() if name != compared)
        families = grouped(others, lambda one: one.name.rpartition("@")[0] or one.name).values()
        return [
            MetricRow(
                ", ".join([first.name, *(one.name.rpartition("@")[2] for one in rest)]),
                [self._cell(provider, [first, *rest]) for provider in evaluation.providers],
                declared(first) if first in evaluation.suite.metrics else "",
            )
            for first, *rest in families
        ]

    def _cell(self, provider: str, metrics: Sequence[MetricRecord]) -> str:
        first, *rest = means = [self.evaluation.mean(metric, provider) for metric in metrics]
        figures = ", ".join(figure(mean.value) for mean in means)
        if failed := max(mean.failed for mean in means):
            return f"{figures} ({failed:,} failed)"
        return f"{figures} ({span(first.interval)})" if first.interval and not rest else figures

    def weakest_scenarios(self, provider: str, most: int) -> list[tuple[str, float]]:
        """Return the scenarios with a provider's worst means, the worst first."""
        if (metric := self.metric) is None:
            return []
        found = {
            n: self.evaluation.mean(metric, provider, n).value for n in self.evaluation.scenarios
        }
        means = [(name, mean) for name, mean in found.items() if mean is not None]
        return sorted(means, key=lambda mean: mean[1], reverse=not metric.higher_is_better)[:most]

    def worst_episodes(self, each: int) -> list[EpisodeRow]:
        """Return each provider's `each` worst episodes, failures first. Successes are left out."""
        if (metric := self.metric) is None:
            errors = self.evaluation.in_state("error")
            return [row for row in errors if not Value(row, None).is_excused][:each]
        best = metric.high if metric.higher_is_better else metric.low

        def rank(value: Value) -> tuple[bool, float]:
            number = value.number or 0.0
            is_sound = not (value.is_failed or (value.row.error and not value.is_excused))
            return is_sound, number if metric.higher_is_better else -number

        def falls_short(value: Value) -> bool:
            is_success = value.row.passed or value.row.metrics.get("success") == 1
            return not rank(value)[0] or not (is_success or value.number in (None, best))

        return [
            value.row
            for provider in self.evaluation.providers
            for value in sorted(filter(falls_short, self._values(provider)), key=rank)[:each]
        ]

    @property
    def other_faults(self) -> list[tuple[str, EpisodeRow]]:
        """A sentence on each source of errors that is no provider, with its first episode."""
        values = [value for name in self.evaluation.providers for value in self._values(name)]
        values = values or [Value(row, None) for row in self.evaluation.rows]
        rows = (value.row for value in values if value.is_excused)
        return [
            (f"{_SOURCES[source]} failed in {len(own):,} of {len(values):,} episodes", own[0])
            for source, own in grouped(rows, lambda row: str(row.error_source)).items()
        ]

    def rerun(self, row: EpisodeRow) -> str | None:
        """Return the command that runs a provider from an episode's start, if a seed repeats it."""
        run = self.evaluation.run
        if run.imported or not self._starts_repeat:
            return None
        scenario = ["--scenario", row.scenario] if run.header.suite.scenarios[1:] else []
        return rerun_command(run, [row.provider], "--episode", str(row.number), *scenario)

    @property
    def caution(self) -> str | None:
        """A warning if all episodes of a scenario are identical, as when it ignores its seed."""
        varying = {
            scenario
            for (_, scenario), (first, *rest) in self.evaluation.groups.items()
            if not (rest and first.metrics)
            or any((row.score, row.metrics) != (first.score, first.metrics) for row in rest)
            or starts_differ(first.start, *(row.start for row in rest))
        }
        if not (repeated := [name for name in self.evaluation.scenarios if name not in varying]):
            return None
        is_many = len(repeated) > _MOST_REPEATED_NAMED
        where = f"{len(repeated)} scenarios" if is_many else ", ".join(repeated)
        return (
            f"Every episode came out the same in {where}. If a scenario does not vary "
            "its start with the seed, its intervals say nothing of other starts."
        )

    @cached_property
    def _starts_repeat(self) -> bool:
        trials = grouped(self.evaluation.rows, lambda row: row.trial).values()
        differ = any(starts_differ(*(row.start for row in rows)) for rows in trials)
        return not (differ or self.evaluation.run.header.unpaired)

    def _values(self, provider: str) -> list[Value]:
        return self.evaluation.values(self.metric, provider) if self.metric else []

    def _numbers(self, provider: str) -> list[float]:
        return [value.number for value in self._values(provider) if value.number is not None]
