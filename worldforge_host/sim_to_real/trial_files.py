"""A CSV file of trials, as a spreadsheet saves it: a row for each policy and start."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

from worldforge_host.compare.episodes import EpisodeRow
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_files import prefix_errors, read_text_file
from worldforge_host.core.ordering import as_number
from worldforge_host.log.origins import MetricRecord

SUFFIXES = (".csv", ".tsv")
_POLICY, _START, DIVERGED = "policy", "start", "diverged"
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


class TrialFile(NamedTuple):
    """`records` are the rows below the header, each with its line. The header is in lower case."""

    path: Path
    header: list[str]
    records: list[tuple[int, list[str]]]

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
        column, surplus = metric.name.casefold(), cells[len(self.header) :]
        named = dict(zip(self.header, cells, strict=False))
        unnamed = [cell for name, cell in zip(self.header, cells, strict=False) if not name]
        if any([*surplus, *unnamed]) or (surplus and self.header[-1] != column):
            raise WorldForgeError(
                "it has more cells than the header has names. Name every column, and write "
                "decimals with a point"
            )
        has_diverged = bool(named.get(DIVERGED) and _number(named[DIVERGED], DIVERGED))
        for name in (_POLICY, _START) if has_diverged else (_POLICY, _START, column):
            if not named.get(name):
                raise WorldForgeError(f"its {name} is blank. Fill it in, or delete the row")

        # A spreadsheet may write the start 7 as 007 or 7.0.
        start = re.sub(r"^0*([0-9]+)(\.0+)?$", r"\1", named[_START])
        if has_diverged:
            return named[_POLICY], start, None
        value = _number(named[column], column)
        is_under = metric.low is not None and value < metric.low
        if is_under or (metric.high is not None and value > metric.high):
            raise WorldForgeError(f"its {column} {named[column]!r} is outside the metric's range")
        return named[_POLICY], start, value


def read_trial_file(path: Path) -> TrialFile:
    """The header is the first row that names `policy` and `start`, and it sets the delimiter."""
    text = read_text_file(path, max_megabytes=200)
    problem = f"no row names the columns {_POLICY} and {_START}"
    with prefix_errors(path):
        for delimiter in ",;\t":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = ([cell.strip() for cell in row] for row in reader)
            headers = ([cell.casefold() for cell in row] for row in rows)
            try:
                header = next((row for row in headers if {_POLICY, _START} <= {*row}), None)
                records = [(reader.line_num, row) for row in rows if any(row)]
            except csv.Error as error:
                problem = f"line {reader.line_num}: {error}"
                continue
            if header is None:
                continue
            if repeated := [name for name in header if name and header.count(name) > 1]:
                raise WorldForgeError(f"two columns are named {repeated[0]!r}")
            if not records:
                raise WorldForgeError("there are no trials below the header")
            return TrialFile(path, header, records)
        raise WorldForgeError(problem)


def _number(cell: str, column: str) -> float:
    number = _WORDS.get(cell.casefold(), as_number(cell.replace("\N{MINUS SIGN}", "-")))
    if number is None:
        raise WorldForgeError(
            f"its {column} is {cell!r}. Write yes, no, true, false or a plain number with a "
            "decimal point, such as -1234.5"
        )
    return number
