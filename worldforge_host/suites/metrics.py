"""The metrics that a suite declares, and the checking of what its episodes report for them."""

from collections.abc import Sequence
from typing import Annotated

import attrs

from worldforge_host.core import checks
from worldforge_host.core.checks import checked, optional
from worldforge_host.core.errors import InvalidOutcomeError, WorldForgeError
from worldforge_host.core.json_values import JSONDict, type_name


@attrs.frozen(field_transformer=checked)
class Metric:
    """A number that a suite reports for each episode, with its direction, unit and range.

    The first of a suite's metrics that its episodes report is the headline. Give `low` and `high`
    where the metric has bounds: intervals stay inside them, and a value outside is an error.
    Once any episode reports it, `if_missing` stands in for those that do not, errors aside.
    `higher_is_better` is None for a metric that has no better direction.
    """

    name: Annotated[str, checks.text]
    higher_is_better: Annotated[bool | None, optional(checks.flag)] = True
    unit: Annotated[str, checks.any_text] = ""
    low: Annotated[float | None, optional(checks.number)] = None
    high: Annotated[float | None, optional(checks.number)] = None
    if_missing: Annotated[float | None, optional(checks.number)] = None

    def __attrs_post_init__(self) -> None:
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise WorldForgeError(f"the metric {self.name!r} must have its low below its high")


def checked_metrics(reported: JSONDict, declared: Sequence[Metric]) -> JSONDict:
    """Return an episode's metrics, with true and false as numbers where a metric is declared.

    None says that the provider failed to give a value. A metric that is left out does not apply.
    """
    values = dict(reported)
    for metric in declared:
        if (value := values.get(metric.name)) is None:
            continue
        if not isinstance(value, int | float):
            raise InvalidOutcomeError(
                f"the metric {metric.name!r} must be a number, not {type_name(value)}"
            )
        if metric.low is not None and value < metric.low:
            raise InvalidOutcomeError(
                f"the metric {metric.name!r} must be {metric.low:g} at least, not {value}"
            )
        if metric.high is not None and value > metric.high:
            raise InvalidOutcomeError(
                f"the metric {metric.name!r} must be {metric.high:g} at most, not {value}"
            )
        values[metric.name] = float(value) if isinstance(value, bool) else value
    if not any(metric.name in values for metric in declared):
        names = ", ".join(metric.name for metric in declared)
        raise InvalidOutcomeError(
            f"metrics must hold one at least of those that the suite declares: {names}"
        )
    return values
