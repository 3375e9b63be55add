"""What an evaluation's report leads with: who is better, the spread, and the worst episodes."""

import json
import shlex
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import attrs

from event_store import HOST_PATH
from worldforge_host.compare.estimates import Estimate
from worldforge_host.log.origins import MetricRecord, Origin
from worldforge_host.reports.outcome import IMPROVED, REGRESSED, UNCHANGED, Verdict
from worldforge_host.reports.phrases import declared, figure, span
from worldforge_host.reports.plots import DifferencePlot, Mark, delta_plot
from worldforge_host.results.pairing import PairedComparison
from worldforge_host.results.projection import Evaluation
from worldforge_host.results.scenario_results import (
    EpisodeRow,
    ScenarioResults,
    estimate_over,
)

_BINS = 16
_BARS = "▁▂▃▄▅▆▇█"
_FLAGS = {"act": "--policy", "rollout": "--model"}


class Spread(NamedTuple):
    """One provider's values of a metric. `bins` count them over the range of all providers."""

    provider: str
    mean: Estimate
    iqm: Estimate
    bins: list[int]
    errors: int

    @property
    def bars(self) -> str:
        """The bins as one line of text."""
        top = max(self.bins)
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

    @property
    def verdict(self) -> Verdict:
        """Lead with who is better, unless errors, requirements or an early end come first."""
        verdict, comparisons = self.evaluation.verdict, self.evaluation.comparisons
        if verdict.state != "neutral" or not comparisons:
            return verdict
        if len(comparisons) == 1:
            return verdict._replace(headline=self.conclusion(comparisons[0]))
        statuses = [one.status for one in comparisons]
        headline = (
            f"Of {len(statuses)} against {self.evaluation.baseline}: "
            f"{statuses.count(IMPROVED)} better, {statuses.count(REGRESSED)} worse"
        )
        return verdict._replace(headline=headline)

    @staticmethod
    def conclusion(judged: PairedComparison) -> str:
        if judged.found.worse_scenarios:
            count = len(judged.found.worse_scenarios)
            where = f"in {count} of {judged.scenario_count} scenarios"
            if count < judged.scenario_count and judged.status == REGRESSED:
                return f"{judged.provider} is worse than {judged.baseline} {where} at least"
        relation = {IMPROVED: "better than", REGRESSED: "worse than", UNCHANGED: "level with"}
        words = relation.get(judged.status, "not surely better or worse than")
        return f"{judged.provider} is {words} {judged.baseline}"

    @property
    def plot(self) -> DifferencePlot | None:
        return delta_plot(
            [
                Mark(one.provider, one.found.difference, one.status, *one.found.interval or ())
                for one in self.evaluation.comparisons
            ]
        )

    @cached_property
    def range(self) -> tuple[float, float] | None:
        """The least and the greatest value of the metric that any provider got."""
        rows = self.evaluation.by_scenario
        values = [value for row in rows for value in row.values(self.metric)] if self.metric else []
        return (min(values), max(values)) if values else None

    @cached_property
    def spreads(self) -> list[Spread]:
        if (metric := self.metric) is None or self.range is None:
            return []
        # Halved, so that the widest range of floats has a width too.
        least, most = (end / 2 for end in self.range)
        spreads = []
        for provider, rows in self.evaluation.rows_of.items():
            bins = [0] * _BINS
            for value in (value for row in rows for value in row.values(metric)):
                share = (value / 2 - least) / (most - least) if most > least else 0.5
                bins[min(int(share * _BINS), _BINS - 1)] += 1
            errors = sum(cell.state == "error" for row in rows for cell in row.cells)
            mean, iqm = estimate_over(rows, metric), estimate_over(rows, metric, "iqm")
            spreads += [Spread(provider, mean, iqm, bins, errors)] if mean and iqm else []
        return spreads

    @property
    def other_metrics(self) -> list[MetricRow]:
        """Names that differ only after an @, such as `mse@10` and `mse@1`, share a row."""
        reported, families = self.evaluation.reported_metrics, dict[str, list[str]]()
        for name in reported:
            if self.metric is None or name != self.metric.name:
                families.setdefault(name.rpartition("@")[0] or name, []).append(name)
        figures = {summary.provider: summary.metrics for summary in self.evaluation.summaries}

        def cell(provider: str, names: Sequence[str]) -> str:
            found = [figures.get(provider, {}).get(name, {}) for name in names]
            means = ", ".join(figure(one.get("mean")) for one in found)
            ends = found[0].get("interval")
            return (
                f"{means} ({span(ends)})" if ends and ends[0] < ends[1] and not names[1:] else means
            )

        return [
            MetricRow(
                ", ".join([names[0], *(name.rpartition("@")[2] for name in names[1:])]),
                [cell(provider, names) for provider in self.evaluation.rows_of],
                declared(metric) if (metric := reported[names[0]]) else "",
            )
            for names in families.values()
        ]

    def weakest_scenarios(self, provider: str, most: int) -> list[tuple[str, float]]:
        """Return the scenarios with a provider's worst means, the worst first."""
        if (metric := self.metric) is None:
            return []
        found = ((row, estimate_over([row], metric)) for row in self.evaluation.rows_of[provider])
        means = [(row.scenario, estimate.value) for row, estimate in found if estimate]
        return sorted(means, key=lambda mean: mean[1], reverse=not metric.higher_is_better)[:most]

    def worst_episodes(self, each: int) -> list[EpisodeRow]:
        """Return so many of each provider, by the metric. Those with an error come first."""
        if (metric := self.metric) is None:
            return []

        def merit(cell: EpisodeRow) -> tuple[bool, float]:
            value = cell.value(metric) or 0.0
            return cell.state != "error", value if metric.higher_is_better else -value

        return [
            cell
            for rows in self.evaluation.rows_of.values()
            for cell in islice(sorted(_with_values(rows, metric), key=merit), each)
        ]

    def rerun(self, cell: EpisodeRow) -> str | None:
        """Return the command that runs a provider from an episode's start, if one can."""
        header = self.evaluation.run.header
        if header.imported or cell.seed is None or self.evaluation.world_digest:
            return None
        provider = next(one for one in header.providers if one.name == cell.provider)
        words = ["wf", "eval", "--suite", _reference(header.suite)]
        words += _options(_reference(header.suite).rpartition(":")[2], header.suite)
        is_named = provider.name == provider.plugin
        words += [
            _FLAGS.get(provider.given_as or "", "--provider"),
            _reference(provider) if is_named else f"{provider.name}={_reference(provider)}",
        ]
        words += _options(provider.name, provider)
        words += ["--timeout", f"{header.timeout_seconds:g}"] if header.timeout_seconds else []
        return shlex.join([*words, "--seeds", str(cell.seed)])


def _with_values(rows: Sequence[ScenarioResults], metric: MetricRecord) -> Iterator[EpisodeRow]:
    cells = (cell for row in rows for cell in row.cells)
    return (cell for cell in cells if cell.value(metric, if_error=0.0) is not None)


def _reference(origin: Origin) -> str:
    """The log holds no paths of the machine, so those are left for the reader to fill in."""
    is_known = origin.target and origin.source_digest and HOST_PATH not in origin.target
    return origin.plugin or (origin.target if origin.target and is_known else "FILE.py:NAME")


def _options(owner: str, origin: Origin) -> Iterator[str]:
    for key, value in origin.options.items():
        text = value if isinstance(value, str) else json.dumps(value)
        yield from (
            "--option",
            f"{owner}.{key}={'VALUE' if key in origin.redacted_options else text}",
        )
