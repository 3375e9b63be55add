"""A table of one metric, with a row for each figure, in each format."""

from collections.abc import Mapping, Sequence

from worldforge_host.compare import wording
from worldforge_host.compare.episodes import grouped
from worldforge_host.compare.verdicts import Judgement
from worldforge_host.core.json_values import JSONDict, indented_json
from worldforge_host.core.ordering import as_number
from worldforge_host.log.converter import to_stored
from worldforge_host.reports.commands import rerun_command
from worldforge_host.reports.outcome import NOT_COMPARABLE, Verdict
from worldforge_host.reports.phrases import declared, figure, pairs, span
from worldforge_host.reports.templating import render
from worldforge_host.reports.text import csv_text, markdown_code, markdown_table, markdown_text
from worldforge_host.tables import latex, robustness
from worldforge_host.tables.curves import panels_of
from worldforge_host.tables.entries import TASK_KEYS, factor_of
from worldforge_host.tables.page_plots import curve_plot
from worldforge_host.tables.table import GroupRow, MetricTable

_NO_DROP = dict.fromkeys(("drop", "drop_low", "drop_high", "status"))


def as_json(table: MetricTable) -> str:
    curves = [
        {
            "keys": one.keys,
            "factor": one.factor,
            "surely_worse_at": [drop.level for drop in one.worse],
        }
        for one in robustness.curves_of(table)
    ]
    return indented_json(
        {
            "schema_version": 1,
            "metric": to_stored(table.metric),
            "statistic": table.settings.statistic,
            "by": table.columns,
            "over": list(table.settings.over),
            "rows": [
                {"keys": row.keys, **own, "run_ids": row.run_ids}
                for row, own in zip(table.rows, _all_figures(table), strict=True)
            ],
            **({"robustness": curves} if curves else {}),
            "answer": verdict_of(table).detail,
            "notes": table.notes,
            "gaps": table.gaps,
        }
    )


def as_csv(table: MetricTable) -> str:
    found = _all_figures(table)
    rows = (
        [*map(csv_key, row.keys.values()), *own.values()]
        for row, own in zip(table.rows, found, strict=True)
    )
    return csv_text([*table.columns, *found[0]], rows)


def as_markdown(table: MetricTable) -> str:
    _, answer, command = _answer(table)
    lines = [markdown_text(line) for line in (caption(table), *table.gaps, *table.notes)]
    bullet = "- " if answer[1:] else ""
    ending = "\n".join(bullet + markdown_text(sentence) for sentence in answer)
    lines.append(ending + (f" {markdown_code(command)}" if command else ""))
    return "\n\n".join([markdown_table(*_shown(table)), *lines])


def as_latex(table: MetricTable) -> str:
    header, rows = _shown(table)
    first, *others = ([latex.escaped(cell) for cell in row] for row in (header, *rows))
    comments = map(latex.comment, (caption(table), *table.gaps))
    return "\n".join([*comments, *latex.tabular(first, others, len(table.columns))])


def as_html(table: MetricTable) -> str:
    (header, rows), verdict, answers = _shown(table), verdict_of(table), _answer(table)[1]
    return render(
        "table.html",
        verdict=verdict._replace(detail="") if answers[1:] else verdict,
        answers=answers if answers[1:] else [],
        title=f"{table.metric.name} by {', '.join(table.columns)}",
        plots=list(map(curve_plot, panels_of([table]))),
        header=header,
        rows=[[(text, False) for text in row] for row in rows],
        caption=caption(table),
        sources=table.rows,
        gaps=table.gaps,
        notes=table.notes,
    )


FORMATS = {
    "markdown": as_markdown,
    "json": as_json,
    "csv": as_csv,
    "latex": as_latex,
    "html": as_html,
}


def caption(table: MetricTable) -> str:
    over = table.settings.over
    counted = f"runs, one for each {' and '.join(over)}" if over else "episodes"
    sentences = [f"{table.metric.name}: {declared(table.metric)}. n counts {counted}."]
    sentences += [wording.methods([row.mean for row in table.rows]), best_caption(table)]
    if drops := [drop for drop in _drops(table).values() if drop.amount is not None]:
        ways = (
            "on the same starts" if one.judged.pairs else "between two samples" for one in drops
        )
        how = " or ".join(dict.fromkeys(ways))
        sentences.append(
            f"A drop is from the clean run, {how}. "
            "Verdicts have Holm's correction for each curve's levels."
        )
    return " ".join(filter(None, [*sentences, imagined_caption(table)]))


def best_caption(table: MetricTable) -> str:
    if not (key := table.settings.best):
        return ""
    return (
        f"The best {key} is chosen on one half of the episodes and scored on the other, both ways."
    )


def imagined_caption(table: MetricTable) -> str:
    rows = [value.row for row in table.rows for entry in row.entries for value in entry.values]
    imagined = wording.imagined_notice(rows)
    if diverged := sum(row.has_diverged for row in rows):
        imagined += f" It diverged in {diverged:,} episodes, which count as failures."
    return imagined


def verdict_of(table: MetricTable) -> Verdict:
    title, answer, command = _answer(table)
    detail = " ".join([*answer, command or ""]).strip()
    if table.gaps:
        return Verdict("unfinished", f"{title}, with gaps", detail)
    return Verdict("neutral", title, detail)


def figures(table: MetricTable, row: GroupRow) -> JSONDict:
    low, high = row.mean.interval or (None, None)
    model, best = row.entries[-1].header.imagined_by, table.settings.best
    chosen = dict.fromkeys(entry.keys[best] for entry in row.entries) if best else ()
    return {
        **({"imagined_by": model} if model else {}),
        table.settings.statistic: row.mean.value,
        "interval_low": low,
        "interval_high": high,
        "count": row.mean.episodes,
        "episodes": row.episodes,
        "episodes_without_value": row.lacking,
        "interval_method": row.mean.method,
        "mean_of_the_rest": row.mean.of_the_rest,
        **({"chosen": ", ".join(chosen)} if best else {}),
    }


def csv_key(text: str) -> object:
    """As text, a negative number would be guarded like a formula."""
    number = as_number(text)
    return number if number is not None and number < 0 else text


def _answer(table: MetricTable) -> tuple[str, Sequence[str], str | None]:
    """Return a title, who leads and how surely, and a command that tests that on fresh seeds."""
    title = f"{table.metric.name} by {', '.join(table.columns)}"
    levels = {tuple(row.keys[factor] for factor in table.factors) for row in table.rows}
    if len(levels) > 1:  # A milder level is no better method.
        found = list(robustness.sentences(table, robustness.curves_of(table)))
        return (
            title,
            found
            or [
                "No drop is judged: that takes a clean run, and means of a metric with a direction."
            ],
            None,
        )

    tasks = grouped(table.rows, lambda row: row.task)
    leaders = {task: table._replace(rows=rows).leader() for task, rows in tasks.items()}
    leads = {task: found for task, found in leaders.items() if found and found[1]}
    if not leads:
        needed = "two means of a metric with a direction" + ", on one task" * (len(tasks) > 1)
        return title, [f"No row is called best: that takes {needed}."], None
    if len(tasks) > 1:
        return title, [_lead_on(task, *found) for task, found in leads.items()], None

    ((leader, against),) = leads.values()
    is_best, answer = wording.lead(f"The row {pairs(leader.keys)}", against)
    if is_best:
        closest = min(against, key=lambda place: against[place].gain)
        evidence = f"Against {pairs(table.rows[closest].keys)}: {wording.reason(against[closest])}."
        return f"Best at {pairs(leader.keys)}", [f"{answer} {evidence}"], None
    family, _, horizon = table.metric.name.partition("@")
    if family == "action_match" and any(one.gain == 0 for one in against.values()):
        answer += f" Their errors may differ: see --metric mse@{horizon}."

    entry, is_pooled = leader.entries[-1], table.settings.over or table.settings.best
    if (
        is_pooled
        or entry.run.imported
        or any(value.row.unit for value in entry.values)  # Other seeds have the same recordings.
        or any(one.status == NOT_COMPARABLE for one in against.values())
    ):
        return title, [answer], None
    command = rerun_command(entry.run, [entry.provider], "--fresh-seeds")
    return (
        title,
        [f"{answer} Its lead is partly luck, so measure it again on fresh seeds:"],
        command,
    )


def _lead_on(task: Sequence[str], leader: GroupRow, against: Mapping[int, Judgement]) -> str:
    method = {key: text for key, text in leader.keys.items() if key not in TASK_KEYS}
    return f"{', '.join(task)}: {wording.lead(f'The row {pairs(method)}', against)[1]}"


def _drops(table: MetricTable) -> dict[int, robustness.Drop]:
    return {id(drop.row): drop for curve in robustness.curves_of(table) for drop in curve.drops}


def _all_figures(table: MetricTable) -> list[JSONDict]:
    drops = {place: drop.to_dict() for place, drop in _drops(table).items()}
    return [
        figures(table, row) | drops.get(id(row), _NO_DROP if drops else {}) for row in table.rows
    ]


def _shown(table: MetricTable) -> tuple[list[str], list[list[str]]]:
    name = "IQM" if table.settings.statistic == "iqm" else "mean"
    header = [*table.columns, f"{name} {table.label}", "95 % interval", "n"]
    rows = [
        [
            *row.keys.values(),
            figure(row.mean.value) if row.mean.value is not None else wording.shown(row.mean),
            span(row.mean.interval),
            str(row.mean.episodes),
        ]
        for row in table.rows
    ]
    if drops := _drops(table):
        header += ["drop", "its 95 % interval"]
        for row, cells in zip(table.rows, rows, strict=True):
            drop, blank = drops.get(id(row)), ["n/a" if factor_of(row.entries[0]) else "clean", ""]
            cells += [figure(drop.amount), span(drop.interval)] if drop else blank
    if any(row.lacking for row in table.rows):
        header.append("episodes without a value")
        for row, cells in zip(table.rows, rows, strict=True):
            cells.append(str(row.lacking))
    return header, rows
