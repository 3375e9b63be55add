"""Values formatted for people. Each public function here is also a filter of the templates."""

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from worldforge_host.log.events import BudgetVerdict, RequirementVerdict
from worldforge_host.log.headers import Requirement
from worldforge_host.log.origins import MetricRecord
from worldforge_host.reports.outcome import STATE_OF_CHANGE

_MOST_FILES_SHOWN = 6


def value(item: object) -> str:
    """Format a metric or an option: short numbers, bare text, JSON for the rest."""
    if isinstance(item, float):
        return f"{item:.4g}" if not 1e4 <= abs(item) < 1e15 else f"{item:.0f}"
    return item if isinstance(item, str) else json.dumps(item, ensure_ascii=False, sort_keys=True)


def figure(number: float | None) -> str:
    """Format a measurement with two decimals, or more if it takes more to show three digits."""
    if number is None:
        return "n/a"
    if isinstance(number, int):
        return str(number)
    if number and not 1e-9 <= abs(number) < 1e15:
        return f"{number:.1e}".replace("e+", "e")
    decimals = 2 - math.floor(math.log10(abs(number))) if number else 2
    return f"{number:.{min(max(2, decimals), 9)}f}"


def shown(item: object) -> str:
    """Format whatever a table's column holds."""
    if isinstance(item, bool):
        return "yes" if item else "no"
    return figure(item) if isinstance(item, int | float | None) else str(item)


def interval(low: float | None, high: float | None) -> str:
    return "n/a" if low is None else f"{figure(low)} to {figure(high)}"


def span(ends: Sequence[float] | None) -> str:
    return interval(*ends) if ends else "n/a"


def ratio(number: float | None) -> str:
    return "n/a" if number is None else f"{number:.3f}"


def limit(check: BudgetVerdict) -> str:
    """Format a check's condition. The stored text has four decimals, and a limit may have more."""
    is_exact = round(check.threshold, 4) == check.threshold
    return check.condition if is_exact else f"{check.condition.split()[0]} {check.threshold!r}"


def violation(check: BudgetVerdict) -> str:
    observed = "missing" if check.observed is None else f"{check.observed:.6g}"
    subject = f"{check.provider} {check.operation}: {check.metric}"
    return f"{subject} is {observed}, and must be {limit(check)}"


def explained(verdict: RequirementVerdict) -> str:
    """Say what was required, and what was found."""
    required = Requirement(verdict.metric, verdict.operator, verdict.threshold)
    lacking = f"{verdict.lacking} of {verdict.episodes} episodes have no {verdict.metric}"
    if verdict.observed is None:
        return f"{required} cannot be shown, as {lacking}"
    found = f"{required}, and the mean is {verdict.observed:.6g}"
    return f"{found} ({lacking}, and count as the worst value)" if verdict.lacking else found


def declared(metric: MetricRecord) -> str:
    """Say how a metric is to be read: its direction, unit and range."""
    low, high = (None if end is None else f"{end:g}" for end in (metric.low, metric.high))
    bounds = f"{low} to {high}" if low and high else low and f"{low} or more"
    parts = (
        {True: "higher is better", False: "lower is better", None: ""}[metric.higher_is_better],
        metric.unit and f"in {metric.unit}",
        bounds or (high and f"{high} at most"),
    )
    return ", ".join(filter(None, parts))


def seed_list(seeds: Sequence[int], most: int | None = 10) -> str:
    """Format seeds as `--seeds` takes them, with ranges. Past `most` parts, count the rest."""
    runs = [
        [seed for _, seed in run]
        for _, run in itertools.groupby(enumerate(seeds), lambda pair: pair[1] - pair[0])
    ]
    shown = ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs[:most])
    rest = len(seeds) - sum(map(len, runs[:most]))
    return f"{shown}, and {rest:,} more in the other formats" if rest else shown


def pairs(items: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value(item)}" for name, item in items.items())


def setting(item: object) -> str:
    """Format a setting exactly, as two may differ in their last digit."""
    if item is None:
        return "not set"
    return repr(item) if isinstance(item, float) else value(item)


def origin(plugin: Mapping[str, Any]) -> str:
    """Say where a provider or suite came from, and how it was set up."""
    installed = plugin["distribution"] and f"{plugin['distribution']} {plugin['version']}"
    model = plugin["model"] and f"model {plugin['model']}"
    files = [*plugin.get("files", ()), *plugin.get("modules", ())]
    shown = [f"{file['path']} {file['digest'][:19]}" for file in files[:_MOST_FILES_SHOWN]]
    parts = (
        installed or plugin["target"],
        model,
        pairs(plugin["options"]),
        pairs(plugin.get("packages", {})),
        *shown,
        f"{len(files) - len(shown)} more files" if len(files) > len(shown) else None,
    )
    return recorded(", ".join(filter(None, parts)))


def terms(dataset: Mapping[str, Any]) -> str:
    """Say what a data set is, and what its manifest declares about sharing it."""
    parts = filter(None, map(dataset.get, ("name", "path", "license", "privacy", "safety")))
    return ", ".join(pairs(part) if isinstance(part, dict) else value(part) for part in parts)


def purpose(preset: Mapping[str, Any]) -> str:
    """Say what a preset is for."""
    sentences = (preset.get(key) for key in ("title", "summary", "notes"))
    return " ".join(f"{value(one).removesuffix('.')}." for one in sentences if one)


def remarks(cited: Mapping[str, Any]) -> str:
    """Give a cited file's `metadata`, as the end of a phrase."""
    return f" ({pairs(cited['metadata'])})" if cited.get("metadata") else ""


def lineage(run: Mapping[str, Any]) -> str:
    """Say which run this one was resumed or rescored from, as the end of a phrase."""
    return "".join(
        f", {how} from {run[f'{how}_from']}"
        for how in ("resumed", "rescored")
        if run[f"{how}_from"]
    )


def recorded(text: str | None) -> str:
    return text or "not recorded"


def machine(host: Mapping[str, object] | None) -> str:
    if host is None:
        return "an unrecorded machine"
    return f"{host['python']}, {host['platform']}, {host['processor']}, {host['cores']} cores"


def state(status: str) -> str:
    """Return the class that the style sheet has for a verdict."""
    return STATE_OF_CHANGE.get(status, "neutral")
