"""All that the host knows about the logs and reports of earlier releases.

The tables of a log are brought up to date by `event_store.migrations`. Events are never rewritten.
"""

import re
from bisect import bisect_right
from collections.abc import Mapping
from typing import Any

import attrs

from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import EpisodeSteps, ScenarioOutcome
from worldforge_host.log.headers import EvaluationHeader, RunHeader

# What each earlier format's views were, by `event_store.schema.definition_digest`.
RELEASED_VIEWS = {
    1: {
        "runs": "14657e8f5ec5bb90cc5ba1dcb0215ccd32d478150e8122c23741e9b2d412b7ce",
        "provider_calls": "3080ec37eb199a72ff0f202d51d788d533dec4d90d69ef33ce0a763528a92267",
        "scenario_outcomes": "f24ffcae4cf36d5b57c43e0d13d7155e3c5ced40caabcb3250cec6155d59884a",
        "budget_verdicts": "cedbce765486138f8241afaa852380f3a51993621a6a228a1ee5306052bddd4a",
    },
    2: {
        "runs": "f3ea38bd1f37e1c6c53d3ff68b4206874c03f05f627a06412ebb157dee36b25e",
        "provider_calls": "3080ec37eb199a72ff0f202d51d788d533dec4d90d69ef33ce0a763528a92267",
        "scenario_outcomes": "c6db8b74626b2928123645a6c5db3b23bf2edf960e3ed6571e600eda889581d7",
        "episode_metrics": "74d1f5e82b5709da690a684c71f568de1a9aab7f3785b84f3e1cbef12fd6e142",
        "requirement_verdicts": "b5aa0390f9cdec298586e1909129d31d45be971deb8bf8e95d012657709aeca1",
        "budget_verdicts": "cedbce765486138f8241afaa852380f3a51993621a6a228a1ee5306052bddd4a",
    },
}
# The places of a report or manifest that were dropped since, or that are computed by rules which
# have been corrected since. Recorded values are never among them.
_SUPERSEDED = re.compile(
    r"\.(workflow_trace|failure_gallery|cases|comparisons|paired_comparisons)\b"
    r"|\.headline\.|\.missing$|[._]interval(\[\d\])?$|^\$(\.runs\[\d+\])?\.(status|operation)$"
)


def is_superseded(place: str) -> bool:
    """Tell whether a file of an earlier release may differ from a replay at this JSON path."""
    return bool(_SUPERSEDED.search(place))


def with_start(outcome: ScenarioOutcome, header: EvaluationHeader) -> ScenarioOutcome:
    """Give an outcome of `prediction:1` the unit and conditions that its run implies."""
    if header.suite.suite_version != "prediction:1" or outcome.start or header.imported:
        return outcome
    provider = next(one for one in header.providers if one.name == outcome.provider)
    recorded = outcome.metrics.get("start", {}).get("dataset_episode")
    unit = None if recorded is None else str(recorded)
    return attrs.evolve(outcome, unit=unit, conditions=provider.settings.get("rollout", {}))


def steps_in_format_2(data: JSONDict) -> tuple[EpisodeSteps, list[int]] | None:
    """Read the rewards that an outcome's `data` held. For each, also return its call's number."""
    if not (rewards := (trace := data.get("episode_loop", {})).get("rewards")):
        return None
    asked_at = trace.get("asked_at", range(len(rewards)))
    block = EpisodeSteps(
        provider="",
        scenario=None,
        episode=None,
        first_step=0,
        rewards=rewards,
        call_offsets=[],
        action_space=trace["action_space"],
    )
    return block, [bisect_right(asked_at, step) for step in range(len(rewards))]


def has_lossy_requests(header: RunHeader) -> bool:
    """Tell whether a run is of format 1, whose requests must be matched by `as_lossy_request`."""
    return header.worldforge_version == "0.6.0"


def as_lossy_request(value: Any) -> Any:
    """Return a value that has the digest which `value` had in format 1, if that held its content.

    Format 1 wrote a tuple as a list, a NumPy scalar as a number and a tensor as an array.
    """
    for base, plain in ((bool, bool), (str, str.__str__), (int, int), (float, float)):
        if isinstance(value, base):
            return plain(value)
    if isinstance(value, list | tuple):
        return [as_lossy_request(item) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {str.__str__(key): as_lossy_request(item) for key, item in value.items()}
    if not hasattr(value, "__array__"):
        return value
    import numpy as np

    try:
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except (TypeError, ValueError, RuntimeError):
        return value
    if array.dtype.kind not in "biufc" or (array.ndim == 0 and array.dtype.char not in "gGFD"):
        return as_lossy_request(array.tolist())
    return array
