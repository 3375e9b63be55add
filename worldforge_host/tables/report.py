"""What `wf table` and a sweep end with, in any format."""

from collections.abc import Sequence

import attrs

from worldforge_host.compare.episodes import metrics_of
from worldforge_host.core.ordering import as_number
from worldforge_host.reports.file_formats import FIGURES
from worldforge_host.tables import figures, formats, paper_formats
from worldforge_host.tables.curves import panels_of
from worldforge_host.tables.entries import RunRows
from worldforge_host.tables.paper import paper_of
from worldforge_host.tables.settings import TableSettings
from worldforge_host.tables.table import MetricTable, tables_of

FORMATS = (*formats.FORMATS, *FIGURES)


class Tabulation:
    """`failures` are runs that should be in the table, and that could not be made."""

    def __init__(
        self, runs: Sequence[RunRows], settings: TableSettings, failures: Sequence[str] = ()
    ) -> None:
        self._runs = runs
        self.tables = [
            one._replace(gaps=[*failures, *one.gaps]) for one in tables_of(runs, settings)
        ]
        self._paper = paper_of(self.tables) if settings.is_for_a_paper else None
        self.notes, self.gaps = (
            (self._paper or self.tables[0]).notes,
            (self._paper or self.tables[0]).gaps,
        )

    @property
    def answer(self) -> str:
        return (
            paper_formats.caption(self._paper)
            if self._paper
            else formats.verdict_of(self.tables[0]).detail
        )

    def written(self, file_format: str) -> str | bytes:
        if file_format in FIGURES:
            remark = f"The evidence has {len(self.gaps)} gaps: see the table." if self.gaps else ""
            return figures.draw(panels_of(self._over_horizon() or self.tables), file_format, remark)
        if self._paper:
            return paper_formats.FORMATS[file_format](self._paper)
        return formats.FORMATS[file_format](self.tables[0])

    def _over_horizon(self) -> list[MetricTable]:
        """With no numbers to plot along, draw each error `NAME@H` over its horizons."""
        table = self.tables[0]
        keys = (row.keys[key] for key in table.columns for row in table.rows[:1])
        if (
            table.settings.metrics
            or table.factors
            or any(as_number(text) is not None for text in keys)
        ):
            return []
        rows = [row for _, own in self._runs for row in own]
        stated = [
            m.name
            for m in metrics_of(self._runs[-1][0].header.suite)
            if any(row.states(m) for row in rows)
        ]
        families = ("mse", "copy_mse", "latent_mse", "latent_copy_mse", "crps", "action_match")
        names = [
            name for family in families for name in stated if name.rpartition("@")[0] == family
        ]
        return (
            tables_of(self._runs, attrs.evolve(table.settings, metrics=names)) if names[1:] else []
        )
