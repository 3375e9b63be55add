"""One provider's episodes against another's from the same starts, and the verdict in words."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from worldforge_host.compare.differences import Difference, judge_difference
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.origins import MetricRecord
from worldforge_host.reports.outcome import IMPROVED, INCONCLUSIVE, REGRESSED, UNCHANGED
from worldforge_host.reports.phrases import figure, span
from worldforge_host.results.metric_values import worst_bound
from worldforge_host.results.scenario_results import (
    EpisodeRow,
    ScenarioResults,
    error_values_in,
)

_MOST_SCENARIOS_NAMED = 3

Rows = Sequence[ScenarioResults]


class PairedComparison(NamedTuple):
    """`errors` count among the pairs. `remark` says why the figures alone did not decide.

    `gaps` count the starts where only the other has a value, as when a model diverged.
    """

    provider: str
    baseline: str
    metric: MetricRecord
    found: Difference
    scenario_count: int
    errors: int
    baseline_errors: int
    remark: str = ""
    gaps: int = 0
    baseline_gaps: int = 0

    @property
    def status(self) -> str:
        return self.found.status

    @property
    def more_episodes(self) -> int | None:
        """For each scenario, as `--episodes` counts them."""
        return self.found.more_pairs and math.ceil(self.found.more_pairs / self.scenario_count)

    @property
    def reason(self) -> str:
        """The evidence, as a phrase."""
        found = self.found
        ends = f" (95 % interval {span(found.interval)})" if found.interval else ""
        parts = [
            f"{self.metric.name} {figure(found.candidate_mean)} against "
            f"{figure(found.baseline_mean)}, a difference of {figure(found.difference)}{ends}",
            f"better in {found.better:,} and worse in {found.worse:,} of {found.pairs:,} pairs",
        ]
        if names := found.worse_scenarios:
            rest = len(names) - _MOST_SCENARIOS_NAMED
            more = f" and {rest} more" if rest > 0 else ""
            parts.append(f"worse beyond chance in {', '.join(names[:_MOST_SCENARIOS_NAMED])}{more}")
        if self.errors or self.baseline_errors:
            parts.append(f"{self.errors:,} errors against {self.baseline_errors:,}")
        if self.gaps or self.baseline_gaps:
            parts.append(f"{self.gaps:,} without a value against {self.baseline_gaps:,}")
        return "; ".join([*parts, *filter(None, [self.remark or self._outlook()])])

    def overruled(self, status: str, remark: str) -> "PairedComparison":
        found = self.found._replace(status=status, more_pairs=None)
        return self._replace(found=found, remark=remark)

    def to_dict(self) -> JSONDict:
        figures = self.found._asdict()
        del figures["more_pairs"]
        return {
            "provider": self.provider,
            "baseline": self.baseline,
            "metric": self.metric.name,
            **figures,
            "error_count": self.errors,
            "baseline_error_count": self.baseline_errors,
            "more_episodes": self.more_episodes,
        }

    def _outlook(self) -> str:
        if self.status == UNCHANGED:
            return f"within the margin of {figure(self.found.margin)}"
        if self.status != INCONCLUSIVE:
            return ""
        if self.more_episodes is None:
            return "the means are too close to say how many more episodes would decide"
        each = " of each scenario" if self.scenario_count > 1 else ""
        episodes = "episode" if self.more_episodes == 1 else "episodes"
        return f"about {self.more_episodes:,} more {episodes}{each} would decide"


def compare_providers(
    old: Rows, new: Rows, metric: MetricRecord, margin: float | None = None
) -> PairedComparison | None:
    """Judge `new` against `old`. Without a pair of episodes that has the metric, return nothing."""
    cells = paired_cells(old, new)
    if (judged := _judged(cells, error_values_in([*old, *new], metric), metric, margin)) is None:
        return None
    if all(_are_alike(*pair) for pair in cells):
        return judged.overruled(UNCHANGED, "every episode came out the same")
    flattered = {IMPROVED: judged.gaps, REGRESSED: judged.baseline_gaps, INCONCLUSIVE: 0}
    if flattered.get(judged.status, judged.gaps + judged.baseline_gaps):
        return judged.overruled(INCONCLUSIVE, "the missing values could account for it")
    if worst_bound(metric) is not None or judged.status == INCONCLUSIVE:
        return judged
    # With no bound, the value that stands in for an error may still flatter it.
    favoured = judged.baseline_errors if judged.status == REGRESSED else judged.errors
    if favoured or (judged.status == UNCHANGED and judged.baseline_errors):
        return judged.overruled(INCONCLUSIVE, f"an error could have had any {metric.name}")
    return judged


def check_candidate(
    old: Rows, new: Rows, metric: MetricRecord, margin: float | None
) -> PairedComparison | None:
    """Judge as a gate does: new errors fail it, and the baseline's errors hide nothing."""
    judged = compare_providers(old, new, metric, margin)
    if judged and judged.errors > judged.baseline_errors:
        return judged.overruled(REGRESSED, "more episodes ended in an error")
    if judged and judged.gaps > judged.baseline_gaps:
        return judged.overruled(REGRESSED, f"more episodes have no {metric.name}")
    if not judged or not judged.baseline_errors or judged.status == REGRESSED:
        return judged
    sound = [pair for pair in paired_cells(old, new) if pair[0].state != "error"]
    rest = _judged(sound, error_values_in([*old, *new], metric), metric, margin)
    if rest and rest.status == REGRESSED:
        return rest.overruled(REGRESSED, "episodes with an error in the baseline are left out")
    if judged.status == INCONCLUSIVE or (rest and rest.status == judged.status == IMPROVED):
        return judged
    return judged.overruled(INCONCLUSIVE, "the baseline's errors could account for it")


def _judged(
    cells: Sequence[tuple[EpisodeRow, EpisodeRow]],
    imputed_values: dict[str, float],
    metric: MetricRecord,
    margin: float | None,
) -> PairedComparison | None:
    pairs: dict[str, list[tuple[float, float]]] = {}
    if all(cell.value(metric) is None for pair in cells for cell in pair):
        return None
    gaps = baseline_gaps = 0
    for old, new in cells:
        before, after = (counted_value(cell, metric, imputed_values) for cell in (old, new))
        if before is not None and after is not None:
            pairs.setdefault(new.scenario, []).append((before, after))
        gaps += after is None and before is not None and old.state != "error"
        baseline_gaps += before is None and after is not None and new.state != "error"
    if not pairs:
        return None
    old_errors, new_errors = (
        sum(cell.state == "error" for cell in side) for side in zip(*cells, strict=True)
    )
    found, (old, new) = judge_difference(pairs, metric, margin), cells[0]
    counts = len(pairs), new_errors, old_errors
    return PairedComparison(
        new.provider, old.provider, metric, found, *counts, "", gaps, baseline_gaps
    )


def counted_value(
    cell: EpisodeRow, metric: MetricRecord, imputed_values: dict[str, float]
) -> float | None:
    """One of two runs may never have reported the metric, as when it never succeeded."""
    value = cell.value(metric, imputed_values.get(cell.scenario))
    return metric.if_missing if value is None else value


def paired_cells(old: Rows, new: Rows) -> list[tuple[EpisodeRow, EpisodeRow]]:
    known = {row.scenario: row.cells for row in old}
    return [
        (before, after)
        for row in new
        for before, after in _by_start(known.get(row.scenario, ()), row.cells)
        if before.result and after.result
    ]


def _by_start(
    old: Sequence[EpisodeRow], new: Sequence[EpisodeRow]
) -> Iterator[tuple[EpisodeRow, EpisodeRow]]:
    """Pair equal seeds, and the rest in their order, which is as valid but gains nothing."""
    waiting = dict(enumerate(old))
    places = {cell.seed: place for place, cell in waiting.items() if cell.seed is not None}
    unmatched = []
    for cell in new:
        if cell.seed is not None and cell.seed in places:
            yield waiting.pop(places.pop(cell.seed)), cell
        else:
            unmatched.append(cell)
    yield from zip(waiting.values(), unmatched, strict=False)


def _are_alike(old: EpisodeRow, new: EpisodeRow) -> bool:
    before, after = (
        result and (result.score, result.passed, result.metrics, result.error)
        for result in (old.result, new.result)
    )
    return before == after and new.state != "error"
