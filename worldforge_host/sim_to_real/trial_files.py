"""A CSV file of trials, as a spreadsheet saves it: a row for each policy and start."""

import re
from pathlib import Path

from worldforge_host.compare.episodes import EpisodeRow
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_files import prefix_errors
from worldforge_host.core.spreadsheets import Sheet, number_in, plain_digits, read_sheet
from worldforge_host.log.origins import MetricRecord

SUFFIXES = (".csv", ".tsv")
_POLICY, _START, DIVERGED = "policy", "start", "diverged"
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


class TrialFile(Sheet):
    @property
    def metric_columns(self) -> list[str]:
        return [name for name in self.header if name not in ("", _POLICY, _START, DIVERGED)]

    def rows(self, metric: MetricRecord) -> dict[tuple[str, str], EpisodeRow]:
        """Return each trial by its policy and start. A row's `number` is its line."""
        rows: dict[tuple[str, str], EpisodeRow] = {}
        spellings: dict[str, str] = {}
        with prefix_errors(self.path):
            if metric.name.casefold() not in self.header:
                raise WorldForgeError(
                    f"there is no column {metric.name!r}, only: {', '.join(self.header)}"
                )
            for line, cells in self.records:
                with prefix_errors(f"line {line}"):
                    policy, start, value = self._trial(cells, metric)
                    if (other := spellings.setdefault(policy.casefold(), policy)) != policy:
                        raise WorldForgeError(f"the policy {policy!r} is spelt {other!r} above")
                    if earlier := rows.get((policy, start)):
                        raise WorldForgeError(
                            f"line {earlier.number} has the policy {policy!r} and the start "
                            f"{start!r} too. Give one row for each policy and start"
                        )
                metrics = {metric.name: value, DIVERGED: value is None}
                rows[policy, start] = EpisodeRow(
                    policy, "", line, None, "measured", metrics=metrics
                )
        return rows

    def _trial(self, cells: list[str], metric: MetricRecord) -> tuple[str, str, float | None]:
        column = metric.name.casefold()
        named = self.named(cells, [column])
        has_diverged = bool(named.get(DIVERGED) and _number(named[DIVERGED], DIVERGED))
        for name in (_POLICY, _START) if has_diverged else (_POLICY, _START, column):
            if not named.get(name):
                raise WorldForgeError(f"its {name} is blank. Fill it in, or delete the row")

        # A spreadsheet may write the start 7 as 007 or 7.0.
        start = re.sub(r"^0*([0-9]+)(\.0+)?$", r"\1", plain_digits(named[_START]))
        if has_diverged:
            return named[_POLICY], start, None
        value = _number(named[column], column)
        is_under = metric.low is not None and value < metric.low
        if is_under or (metric.high is not None and value > metric.high):
            raise WorldForgeError(f"its {column} {named[column]!r} is outside the metric's range")
        return named[_POLICY], start, value


def read_trial_file(path: Path) -> TrialFile:
    return TrialFile(*read_sheet(path, (_POLICY, _START), max_megabytes=200))


def _number(cell: str, column: str) -> float:
    if cell.casefold() in _WORDS:
        return _WORDS[cell.casefold()]
    return number_in(cell, column, "yes, no, true, false or ")
