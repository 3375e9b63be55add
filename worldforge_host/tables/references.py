"""Reference scores, which put the returns of different environments on one scale."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from worldforge_host.compare.episodes import Value
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_files import prefix_errors
from worldforge_host.core.spreadsheets import number_in, read_sheet
from worldforge_host.log.origins import MetricRecord

References = Mapping[str, tuple[float, float]]

_COLUMNS = ("env", "low", "high")
ADVICE = f"Give --reference-scores FILE, a CSV file with the columns {', '.join(_COLUMNS)}"


def read_references(path: Path) -> References:
    """Return each environment's scores that stand for 0 and for 1."""
    sheet, found = read_sheet(path, _COLUMNS, max_megabytes=1), {}
    for line, cells in sheet.records:
        with prefix_errors(path), prefix_errors(f"line {line}"):
            named = sheet.named(cells, _COLUMNS[1:])
            low, high = (number_in(named.get(name, ""), name) for name in _COLUMNS[1:])
            if low == high:
                raise WorldForgeError("its low and its high are equal")
            if not named["env"]:
                raise WorldForgeError("its env is empty")
            if named["env"] in found:
                raise WorldForgeError(f"{named['env']} has a row above already")
            found[named["env"]] = low, high
    return found


def require_fit(scores: References, metric: MetricRecord) -> None:
    """Refuse scores that are of another metric, or that would turn its order around."""
    for name, (low, high) in scores.items():
        subject = f"the reference scores of {name} are {low:g} and {high:g}"
        if (metric.low is not None and min(low, high) < metric.low) or (
            metric.high is not None and max(low, high) > metric.high
        ):
            raise WorldForgeError(
                f"{subject}, which {metric.name} cannot reach. Name their metric with --metric"
            )
        if metric.higher_is_better not in (None, high > low):
            raise WorldForgeError(
                f"{subject}. Swap them: low becomes 0, so it must be the worse {metric.name}"
            )


def normalised_metric(metric: MetricRecord) -> MetricRecord:
    has_direction = metric.higher_is_better is not None
    return MetricRecord(f"normalised {metric.name}", True if has_direction else None)


def normalised(values: Sequence[Value], names: Sequence[str], scores: References) -> list[Value]:
    """Scale by the scores of each value's own scenario, or else of the first name that has any."""

    def scaled(value: Value) -> Value:
        known = [name for name in (value.row.scenario, *names) if name in scores]
        if not known:
            raise WorldForgeError(f"the reference scores have no row for {value.row.scenario!r}")
        low, high = scores[known[0]]
        return value._replace(
            number=None if value.number is None else (value.number - low) / (high - low)
        )

    return list(map(scaled, values))
