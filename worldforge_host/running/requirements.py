"""Requirements such as `return >= -200`: reading them, and judging a run by them."""

import math
import operator
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from event_store import LogReader, RunWriter, StoredRun
from worldforge_host.compare.episodes import (
    grouped,
    metric_named,
)
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.log.events import RequirementVerdict
from worldforge_host.log.headers import EvaluationHeader, Requirement
from worldforge_host.log.origins import MetricRecord
from worldforge_host.log.runs import checked_run, header_of
from worldforge_host.results.episodes import finished_rows

OPERATORS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
# As a paper or a word processor writes them.
_TYPESET = str.maketrans({"\u2265": ">=", "\u2264": "<=", "\u2212": "-"})


def parse_requirement(text: str) -> Requirement:
    found = re.fullmatch(rf"([^<>=]+)({'|'.join(OPERATORS)})(.+)", text.translate(_TYPESET))
    with suppress(ValueError):
        if found and found[1].strip() and math.isfinite(threshold := float(found[3])):
            return Requirement(found[1].strip(), found[2], threshold)
    raise WorldForgeError(
        f'the requirement {text!r} must be METRIC OP NUMBER, in quotes, such as "return >= -200". '
        f"OP is one of {' '.join(OPERATORS)}"
    )


def check_requirements(header: EvaluationHeader) -> None:
    """Refuse, before anything runs, a metric that the suite has said it does not have."""
    declared = [metric.name for metric in header.suite.metrics]
    for requirement in header.requirements if declared else ():
        if metric_named(header.suite, requirement.metric) is None:
            raise WorldForgeError(
                f"the suite {header.suite.id!r} has no metric {requirement.metric!r}. "
                f"Its metrics are: {', '.join(declared)}"
            )


def log_requirements(header: EvaluationHeader, writer: RunWriter, log_path: Path) -> None:
    if header.requirements:
        with LogReader(log_path) as log:
            verdicts = list(judge_requirements(checked_run(log, writer.run_id)))
        for verdict in verdicts:
            verdict.append_to(writer)


def judge_requirements(run: StoredRun) -> Iterator[RequirementVerdict]:
    """Judge every provider by its episodes, except those that the environment cut short."""
    header = header_of(run, EvaluationHeader)
    rows = grouped(finished_rows(run, header), lambda row: row.provider)
    for requirement in header.requirements:
        metric = metric_named(header.suite, requirement.metric) or MetricRecord(requirement.metric)
        for provider in header.provider_names:
            numbers = [row.reported(metric) for row in rows[provider] if not row.is_excused]
            values = [number for number in numbers if number is not None]
            yield _judge(requirement, metric, provider, values, len(numbers))


def _judge(
    requirement: Requirement,
    metric: MetricRecord,
    provider: str,
    values: list[float],
    episodes: int,
) -> RequirementVerdict:
    """An episode with no value counts as the worst that it could have been, so it never helps."""
    lacking = episodes - len(values)
    worst = {">": metric.low, "<": metric.high}.get(requirement.operator[0])
    observed = None
    if values and (worst is not None or not lacking):
        observed = math.fsum([*values, lacking * (worst or 0)]) / episodes
    holds = observed is not None and OPERATORS[requirement.operator](
        observed, requirement.threshold
    )
    return RequirementVerdict(
        provider=provider,
        phase="passed" if holds else "failed",
        metric=metric.name,
        operator=requirement.operator,
        threshold=requirement.threshold,
        observed=observed,
        episodes=episodes,
        lacking=lacking,
    )
