"""The plain layout of a table, with a line for each figure, and the answer that it gives."""

from collections.abc import Iterator, Mapping, Sequence

from worldforge_host.compare import wording
from worldforge_host.compare.verdicts import Judgement
from worldforge_host.core.json_values import JSONDict
from worldforge_host.reports.commands import rerun_command
from worldforge_host.reports.outcome import NOT_COMPARABLE
from worldforge_host.reports.phrases import declared, figure, pairs, span
from worldforge_host.tables import robustness
from worldforge_host.tables.document import Document, TableAnswer
from worldforge_host.tables.entries import TASK_KEYS, rows_in
from worldforge_host.tables.table import GroupRow, MetricTable

_DROP_KEYS = ("drop", "drop_low", "drop_high", "status")


def document_of(table: MetricTable) -> Document:
    curves = robustness.curves_of(table)
    drops = {id(drop.row): drop for curve in curves for drop in curve.drops}
    has_missing_values = any(row.lacking for row in table.rows)
    header = [*table.columns, f"{table.statistic_name} {table.label}", "95 % interval", "n"]
    header += ["drop", "its 95 % interval"] if drops else []
    header += ["episodes without a value"] if has_missing_values else []

    lines, records = [], []
    for row in table.rows:
        shown = wording.shown(row.mean) if row.mean.value is None else figure(row.mean.value)
        line = [*row.keys.values(), shown, span(row.mean.interval), str(row.mean.episodes)]
        record = {table.settings.statistic: row.mean.value, **details_of(table, row)}
        if drop := drops.get(id(row)):
            line += [figure(drop.amount), span(drop.interval)]
            exact = (drop.amount, *(drop.interval or (None, None)), drop.judged.status)
            record |= zip(_DROP_KEYS, exact, strict=True)
        elif drops:
            line += ["n/a" if row.factor else "clean", ""]
            record |= dict.fromkeys(_DROP_KEYS)
        lines.append([*line, str(row.lacking)] if has_missing_values else line)
        records.append((row, record))
    words = caption(table, curves), answer_of(table, curves), table.notes, table.gaps
    return Document(table, table.title, table.columns, header, lines, records, *words)


def details_of(table: MetricTable, row: GroupRow) -> JSONDict:
    """Return what JSON and CSV give beside a row's figure, in either layout."""
    low, high = row.mean.interval or (None, None)
    model, best = row.entries[-1].header.imagined_by, table.settings.best
    chosen = dict.fromkeys(entry.keys[best] for entry in row.entries) if best else ()
    return {
        "interval_low": low,
        "interval_high": high,
        "count": row.mean.episodes,
        "episodes": row.episodes,
        "episodes_without_value": row.lacking,
        "interval_method": row.mean.method,
        "mean_of_the_rest": row.mean.of_the_rest,
        **({"chosen": ", ".join(chosen)} if best else {}),
        **({"imagined_by": model} if model else {}),
    }


def caption(table: MetricTable, curves: Sequence[robustness.Curve]) -> str:
    over = table.settings.over
    counted = f"runs, one for each {' and '.join(over)}" if over else "episodes"
    sentences = [
        f"{table.metric.name}: {declared(table.metric)}. n counts {counted}.",
        wording.methods([row.mean for row in table.rows]),
    ]
    drops = (drop for curve in curves for drop in curve.drops)
    if judged := [drop.judged for drop in drops if drop.amount is not None]:
        ways = {"on the same starts" if one.pairs else "between two samples" for one in judged}
        sentences.append(
            f"A drop is from the clean run, {' or '.join(sorted(ways))}. "
            "Verdicts have Holm's correction for each curve's levels."
        )
    return " ".join(filter(None, [*sentences, *provisos(table)]))


def provisos(table: MetricTable) -> Iterator[str]:
    """Yield the sentences that end the caption of either layout."""
    if key := table.settings.best:
        how = "on one half of the episodes and scored on the other, both ways"
        yield f"The best {key} is chosen {how}."
    episodes = [episode for row in table.rows for episode in rows_in(row.entries)]
    yield wording.imagined_notice(episodes)
    if diverged := sum(episode.has_diverged for episode in episodes):
        yield f"It diverged in {diverged:,} episodes, which count as failures."


def answer_of(table: MetricTable, curves: Sequence[robustness.Curve]) -> TableAnswer:
    if len(table.split(table.factors)) > 1:  # A milder level is no better method.
        needed = "a clean run, and means of a metric with a direction"
        found = list(robustness.sentences(table, curves))
        return TableAnswer(table.title, found or [f"No drop is judged: that takes {needed}."])

    tasks = table.split(TASK_KEYS)
    leads = [lead for task in tasks if (lead := task.leader()) and lead[1]]
    if not leads:
        needed = "two means of a metric with a direction" + ", on one task" * (len(tasks) > 1)
        return TableAnswer(table.title, [f"No row is called best: that takes {needed}."])
    if len(tasks) > 1:
        return TableAnswer(table.title, [_lead_on_a_task(*lead) for lead in leads])
    return _only_lead(table, *leads[0])


def _lead_on_a_task(leader: GroupRow, against: Mapping[int, Judgement]) -> str:
    method = {key: text for key, text in leader.keys.items() if key not in TASK_KEYS}
    return f"{', '.join(leader.task)}: {wording.lead(f'The row {pairs(method)}', against)[1]}"


def _only_lead(
    table: MetricTable, leader: GroupRow, against: Mapping[int, Judgement]
) -> TableAnswer:
    """Say how sure the lead is. If it is not sure, give the command that would test it."""
    is_best, answer = wording.lead(f"The row {pairs(leader.keys)}", against)
    if is_best:
        closest = min(against, key=lambda place: against[place].gain)
        evidence = f"Against {pairs(table.rows[closest].keys)}: {wording.reason(against[closest])}."
        return TableAnswer(f"Best at {pairs(leader.keys)}", [f"{answer} {evidence}"])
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
        return TableAnswer(table.title, [answer])
    answer += " Its lead is partly luck, so measure it again on fresh seeds:"
    command = rerun_command(entry.run, [entry.provider], "--fresh-seeds")
    return TableAnswer(table.title, [answer], command)
