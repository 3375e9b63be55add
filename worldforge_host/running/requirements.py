"""Requirements such as `return >= -200`: reading them, and judging a run by them."""

import math
import operator
import re
from contextlib import suppress
from pathlib import Path

from event_store import LogReader, RunWriter
from worldforge_host.compare.episodes import metric_named
from worldforge_host.compare.statistics import mean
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
    """Judge every provider by its episodes, except those that the environment cut short."""
    if not header.requirements:
        return
    with LogReader(log_path) as log:
        run = checked_run(log, writer.run_id)
        stored = header_of(run, EvaluationHeader)  # The log may have redacted names.
        rows = [row for row in finished_rows(run, stored) if not row.is_excused]
    for requirement in stored.requirements:
        metric = metric_named(stored.suite, requirement.metric) or MetricRecord(requirement.metric)
        for provider in stored.provider_names:
            numbers = [row.reported(metric) for row in rows if row.provider == provider]
            _judge(requirement, metric, provider, numbers).append_to(writer)


def _judge(
    requirement: Requirement, metric: MetricRecord, provider: str, numbers: list[float | None]
) -> RequirementVerdict:
    """An episode with no value counts as the worst that it could have been, so it never helps."""
    values, lacking = [number for number in numbers if number is not None], numbers.count(None)
    worst = {">": metric.low, "<": metric.high}.get(requirement.operator[0])
    observed = None
    if values and (worst is not None or not lacking):
        observed = mean(values + [worst or 0.0] * lacking)
    compare = OPERATORS[requirement.operator]
    holds = observed is not None and compare(observed, requirement.threshold)
    return RequirementVerdict(
        provider=provider,
        phase="passed" if holds else "failed",
        metric=metric.name,
        operator=requirement.operator,
        threshold=requirement.threshold,
        observed=observed,
        episodes=len(numbers),
        lacking=lacking,
    )
