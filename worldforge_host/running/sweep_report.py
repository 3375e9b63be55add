"""`SweepReport`: what `evaluate` returns for checkpoints, swept options or perturbations."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from worldforge_host.core.files import write_atomically
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.runs import Location
from worldforge_host.reports.file_formats import format_of
from worldforge_host.reports.notebook import NotebookReport, data_frame
from worldforge_host.results.report import EvaluationReport, report_of
from worldforge_host.tables.report import FORMATS, Tabulation


@attrs.frozen(repr=False)
class SweepReport(NotebookReport):
    """The table of a sweep."""

    run_ids: Sequence[str]
    _table: Tabulation
    _workspace: Path

    def __repr__(self) -> str:
        return f"<SweepReport of {len(self.run_ids)} runs: {self.answer}>"

    @property
    def answer(self) -> str:
        """Which row leads or, for perturbations, where each provider gets surely worse."""
        return str(self._table.document.answer)

    @property
    def reports(self) -> list[EvaluationReport]:
        """The report of each run, also of those that were skipped as finished."""
        return [report_of(run_id, self._workspace) for run_id in self.run_ids]

    def to_dict(self) -> JSONDict:
        """Return the table as JSON values, as `wf table --format json` prints it."""
        return dict(json.loads(self.to_json()))

    def to_json(self) -> str:
        """Return the table as JSON."""
        return str(self._table.written("json"))

    def to_markdown(self) -> str:
        """Return the table and its answer, for a terminal or a pull request."""
        return str(self._table.written("markdown"))

    def to_html(self) -> str:
        """Return the table and its curves as one page that needs no network."""
        return str(self._table.written("html"))

    def to_dataframe(self) -> Any:
        """Return a pandas table with a row for each provider of each run."""
        return data_frame([row.pop("keys") | row for row in self.to_dict()["rows"]])

    def save(self, path: Location) -> None:
        """Write the table or its figure. The suffix chooses the format, as for `--output`."""
        content = self._table.written(format_of(Path(path), None, FORMATS))
        write_atomically(Path(path), content if isinstance(content, bytes) else f"{content}\n")
