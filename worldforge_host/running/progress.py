"""Tells the progress bar how many episodes have ended, and their mean so far."""

from collections import defaultdict

from worldforge_host.compare.episodes import SCORE
from worldforge_host.log.events import ScenarioOutcome
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.journal import Invocation
from worldforge_host.reports.phrases import figure


class Progress:
    """The mean is of the episodes that this attempt has measured, by provider and scenario."""

    def __init__(self, header: EvaluationHeader, invocation: Invocation, done: int) -> None:
        self._header, self._report, self._done = header, invocation.on_progress, done
        self._sums = defaultdict[tuple[str, str], tuple[float, int]](lambda: (0.0, 0))

    def add(self, outcome: ScenarioOutcome) -> None:
        if self._report is None:
            return
        self._done += 1
        label, values = f"{outcome.provider} {outcome.scenario}", outcome.metrics
        names = [metric.name for metric in self._header.suite.metrics]
        if not names:
            names, values = [SCORE.name], {SCORE.name: outcome.score}
        if name := next((name for name in names if values.get(name) is not None), None):
            total, count = self._sums[label, name]
            total, count = self._sums[label, name] = total + values[name], count + 1
            label += f", mean {name} {figure(total / count)}"
        self._report(label, self._done, self._header.planned_episodes)
