"""A metric over many evaluations, as `wf table` gives it."""

from collections.abc import Mapping, Sequence

import attrs

from worldforge_host.compare import wording
from worldforge_host.reading.comparisons import Finding, with_pairs
from worldforge_host.reports.outcome import Verdict, verdict_of_change
from worldforge_host.tables import robustness, table as tables
from worldforge_host.tables.entries import TASK_KEYS
from worldforge_host.tables.formats import answer_of, caption


@attrs.frozen(kw_only=True)
class TableRow:
    """The mean of `count` values, with its 95 % interval. `lacking` episodes have no value.

    A perturbed row names its `factor`, and its `drop` judges it against the clean row. The row
    that `is_leading` has the best mean on its task. The verdict says whether that lead is sure.
    """

    keys: Mapping[str, str]
    mean: float | None
    interval: Sequence[float] | None
    count: int
    lacking: int
    run_ids: Sequence[str]
    factor: str | None = None
    drop: Finding | None = None
    is_leading: bool = False


@attrs.frozen(kw_only=True)
class Table:
    """`gaps` are the ways in which the evidence is not whole, and `notes` what was left out.

    `factors` are those of the `columns` that are perturbations.
    """

    verdict: Verdict
    metric: str
    caption: str
    columns: Sequence[str]
    factors: Sequence[str]
    rows: Sequence[TableRow]
    gaps: Sequence[str]
    notes: Sequence[str]


def public_table(table: tables.MetricTable) -> Table:
    curves = robustness.curves_of(table)
    drops = {
        id(drop.row): _finding(table, curve.clean, drop) for curve in curves for drop in curve.drops
    }
    # A milder level of a perturbation is no better method.
    leads = (task.leader() for task in (() if table.factors else table.split(TASK_KEYS)))
    leaders = {id(leader) for leader, against in filter(None, leads) if against}
    rows = [
        TableRow(
            keys=row.keys,
            mean=row.mean.value,
            interval=row.mean.interval,
            count=row.mean.episodes,
            lacking=row.lacking,
            run_ids=row.run_ids,
            factor=row.factor,
            drop=drops.get(id(row)),
            is_leading=id(row) in leaders,
        )
        for row in table.rows
    ]
    return Table(
        verdict=answer_of(table, curves).verdict(table.gaps),
        metric=table.label,
        caption=caption(table, curves),
        columns=table.columns,
        factors=table.factors,
        rows=rows,
        gaps=table.gaps,
        notes=table.notes,
    )


def _finding(table: tables.MetricTable, clean: tables.GroupRow, drop: robustness.Drop) -> Finding:
    verdict = verdict_of_change(drop.judged.status, f"{wording.reason(drop.judged)}.")
    old, new = (row.entries[0].run for row in (clean, drop.row))
    is_pooled = table.settings.over or clean.run_ids[1:] or drop.row.run_ids[1:]
    return Finding(verdict) if is_pooled else with_pairs(verdict, drop.judged, old, new)
