"""What `wf table` and a sweep end with, in any format."""

from collections.abc import Sequence

import attrs

from worldforge_host.reports.file_formats import FIGURES
from worldforge_host.tables import figures, formats, paper_formats
from worldforge_host.tables.curves import metrics_over_horizon, panels_of
from worldforge_host.tables.document import WRITERS
from worldforge_host.tables.entries import RunRows
from worldforge_host.tables.settings import TableSettings
from worldforge_host.tables.table import tables_of

FORMATS = (*WRITERS, *FIGURES)


class Tabulation:
    """`failures` are runs that should be in the table, and that could not be made."""

    def __init__(
        self, runs: Sequence[RunRows], settings: TableSettings, failures: Sequence[str] = ()
    ) -> None:
        self._runs, self._settings, self._tables = runs, settings, tables_of(runs, settings)
        if settings.is_for_a_paper:
            document = paper_formats.document_of(self._tables)
        else:
            document = formats.document_of(self._tables[0])
        self.document = document._replace(gaps=[*failures, *document.gaps])

    def written(self, file_format: str) -> str | bytes:
        if file_format not in FIGURES:
            return WRITERS[file_format](self.document)
        tables, gaps = self._tables, self.document.gaps
        if names := metrics_over_horizon(tables[0]):
            tables = tables_of(self._runs, attrs.evolve(self._settings, metrics=names))
        remark = f"The evidence has {len(gaps)} gaps: see the table." if gaps else ""
        return figures.draw(list(panels_of(tables)), file_format, remark)
