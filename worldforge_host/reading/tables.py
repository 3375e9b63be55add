"""A metric over many evaluations, as `wf table` gives it."""

from collections.abc import Mapping, Sequence

import attrs

from worldforge_host.reports.outcome import Verdict
from worldforge_host.tables import table as tables
from worldforge_host.tables.formats import caption, verdict_of


@attrs.frozen(kw_only=True)
class TableRow:
    """The mean of `count` values, with its 95 % interval. `lacking` episodes have no value."""

    keys: Mapping[str, str]
    mean: float | None
    interval: Sequence[float] | None
    count: int
    lacking: int
    run_ids: Sequence[str]


@attrs.frozen(kw_only=True)
class Table:
    """`gaps` are the ways in which the evidence is not whole, and `notes` what was left out."""

    verdict: Verdict
    metric: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[TableRow]
    gaps: Sequence[str]
    notes: Sequence[str]


def public_table(table: tables.MetricTable) -> Table:
    rows = [
        TableRow(
            keys=row.keys,
            mean=row.mean.value,
            interval=row.mean.interval,
            count=row.mean.episodes,
            lacking=row.lacking,
            run_ids=row.run_ids,
        )
        for row in table.rows
    ]
    return Table(
        verdict=verdict_of(table),
        metric=table.metric.name,
        caption=caption(table),
        columns=table.columns,
        rows=rows,
        gaps=table.gaps,
        notes=table.notes,
    )
