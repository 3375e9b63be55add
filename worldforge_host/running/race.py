"""Two providers on shared starts, until one is surely better.

A bettor who stakes a share of their wealth on a provider that is no better cannot expect to gain.
So the chance that their wealth ever reaches 40 times its start is 2.5 % at most, whenever and
however often one looks (Ville's inequality). There is such a bettor on each of the two providers.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from event_store import LogReader
from worldforge_host.compare.episodes import (
    SCORE,
    EpisodeRow,
    headline_of,
    metric_named,
    values_of,
)
from worldforge_host.compare.pairing import obstacle_to_comparing
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.log.events import RaceVerdict, ScenarioOutcome
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.origins import MetricRecord
from worldforge_host.log.runs import attempts_of
from worldforge_host.results.episodes import row_of

# The best stake depends on the size of the lead, so wealth is spread over these.
_STAKES = [(2 * step + 1) / 20 for step in range(10)]
_WINNING_WEALTH = 40
# Wealth past this has long won. It must only stay finite through a round of many scenarios.
_MOST_WEALTH = 1e300

# A provider's place among the two, a scenario's position, and an episode's number.
Turn = tuple[int, int, int]


class BettingTest:
    """Decides between two providers, and stays valid at any stopping time."""

    def __init__(self) -> None:
        self._wealth = {side: [1.0] * len(_STAKES) for side in (-1, 1)}

    def add(self, lead: float, *, can_win: bool = True) -> None:
        """Take one pair: the second provider's value minus the first's, as a share of the range.

        Without `can_win`, it counts against the provider that is behind, but not for the other.
        """
        for side, wealth in self._wealth.items():
            gain = side * lead if can_win else min(side * lead, 0)
            wealth[:] = (
                min(part * (1 + stake * gain), _MOST_WEALTH)
                for part, stake in zip(wealth, _STAKES, strict=True)
            )

    @property
    def leader(self) -> int | None:
        """The place, 0 or 1, of the provider that is surely higher."""
        for place, wealth in enumerate(self._wealth.values()):
            if math.fsum(wealth) >= _WINNING_WEALTH * len(_STAKES):
                return place
        return None


def check_comparison(header: EvaluationHeader) -> None:
    """Refuse, before anything runs, a baseline, metric or race that cannot be."""
    names, suite = header.provider_names, header.suite
    if header.baseline is not None and header.baseline not in names:
        raise WorldForgeError(
            f"the baseline {header.baseline!r} is not one of the providers: {', '.join(names)}"
        )
    possible = suite.metrics or [SCORE]
    if header.compared_metric is not None:
        if (metric := metric_named(suite, header.compared_metric)) is None:
            raise WorldForgeError(
                f"the suite {suite.id!r} declares no metric {header.compared_metric!r}. "
                f"Choose from: {', '.join(metric.name for metric in possible)}"
            )
        if metric.higher_is_better is None:
            raise WorldForgeError(
                f"the metric {metric.name!r} has no better direction to compare by"
            )
        possible = [metric]
    if header.until_decided and len(names) != 2:
        raise WorldForgeError(f"--until-decided takes two providers, not {len(names)}")
    if header.until_decided and not any(map(_is_bounded, possible)):
        raise _unbounded(possible[0])


class Race:
    """Plays one wave of each scenario with both providers, and then looks at the log.

    Nothing runs ahead of that look, so workers and a resume stop where an unbroken run does.
    """

    def __init__(self, header: EvaluationHeader, log: Path, run_id: str) -> None:
        self._header, self._log, self._run_id = header, log, run_id
        self._metric: MetricRecord | None = None
        self._rows: dict[Turn, EpisodeRow] = {}
        self._units: set[tuple[str, str]] = set()
        self._last_seq = 0

    def run(
        self, play: Callable[[Iterable[Turn]], None], stored_names: Sequence[str]
    ) -> RaceVerdict:
        """`play` logs the turns that are not finished yet. The log may have redacted the names."""
        test, positions = BettingTest(), range(len(self._header.suite.scenarios))
        for first in range(0, self._header.episodes, self._header.num_envs):
            wave = self._header.wave_of(first)
            turns = [(place, at, number) for at in positions for place in (0, 1) for number in wave]
            # The very first goes alone, so that a suite with no metric to race on is told at once.
            for batch in (turns[: len(wave)], turns[len(wave) :]) if first == 0 else (turns,):
                play(batch)
                for outcome in self._new_outcomes():
                    turn = stored_names.index(outcome.provider), outcome.index, outcome.episode
                    self._rows[turn] = row_of(self._header, outcome)
                self._choose_metric(self._rows[turn] for turn in batch)
            for number, position in itertools.product(wave, positions):
                pair = [self._rows.pop((place, position, number)) for place in (0, 1)]
                test.add(self._lead(*pair), can_win=not any(row.has_diverged for row in pair))
            if test.leader is not None:
                break
        return RaceVerdict(
            provider=None if test.leader is None else self._header.provider_names[test.leader],
            phase="undecided" if test.leader is None else "decided",
            metric=self._metric.name if self._metric else None,
            episodes=wave.stop,
        )

    def _new_outcomes(self) -> Iterator[ScenarioOutcome]:
        with LogReader(self._log) as log:
            if not self._last_seq:
                for earlier in attempts_of(log.run(self._run_id))[:-1]:
                    yield from ScenarioOutcome.all_in(earlier)
            # This process has just written them, and checking the chain each time would be slow.
            run = log.unchecked_run(self._run_id)
            rows = run.events("seq > ? AND +kind = ?", self._last_seq, ScenarioOutcome.kind)
            yield from map(ScenarioOutcome.from_row, rows)
            self._last_seq = run.head.seq

    def _choose_metric(self, rows: Iterable[EpisodeRow]) -> None:
        """Take the one that was asked for, or else the headline of the first sound episode."""
        sound = next((row for row in rows if row.error is None and not row.has_diverged), None)
        if self._metric or sound is None:
            return
        suite, wanted = self._header.suite, self._header.compared_metric
        metric = metric_named(suite, wanted) if wanted else headline_of(suite, [sound])
        assert metric is not None
        if not _has_value(sound, metric):
            raise WorldForgeError(f"the first episode reports no {metric.name!r} to race on")
        if not _is_bounded(metric):
            raise _unbounded(metric, [one for one in suite.metrics if _has_value(sound, one)])
        self._metric = metric

    def _lead(self, *rows: EpisodeRow) -> float:
        """Return the second provider's scaled lead, or 0 for an unfair pair or a repeated unit."""
        unit = rows[0].scenario, rows[0].unit or rows[1].unit or f"#{rows[0].number}"
        is_repeated = unit in self._units
        self._units.add(unit)
        if (metric := self._metric) is None or is_repeated:
            return 0.0

        old, new = values_of(rows, metric)
        if obstacle_to_comparing([old], [new], [] if self._header.unpaired else [(old, new)]):
            return 0.0
        first, second = old.number, new.number
        if first is None or second is None or metric.low is None or metric.high is None:
            return 0.0
        lead = (second - first) / (metric.high - metric.low)
        return lead if metric.higher_is_better else -lead


def _has_value(row: EpisodeRow, metric: MetricRecord) -> bool:
    return row.reported(metric) is not None or metric.if_missing is not None


def _is_bounded(metric: MetricRecord) -> bool:
    return None not in (metric.low, metric.high, metric.higher_is_better)


def _unbounded(metric: MetricRecord, others: Sequence[MetricRecord] = ()) -> WorldForgeError:
    names = " or ".join(one.name for one in others if _is_bounded(one))
    other = f"give --metric {names} if episodes can report it, or " if names else ""
    return WorldForgeError(
        f"--until-decided needs a metric with a lower and an upper bound, such as success, and "
        f"{metric.name!r} is not one: {other}compare over a fixed number of --episodes"
    )
