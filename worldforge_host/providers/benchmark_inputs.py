"""The inputs that a benchmark sends to providers."""

import copy
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import attrs

from worldforge_host.core import checks
from worldforge_host.core.actions import Action, action_copy
from worldforge_host.core.checks import checked
from worldforge_host.core.descriptions import described
from worldforge_host.core.json_values import JSONDict, plain
from worldforge_host.log.origins import SuiteRecord
from worldforge_host.providers.operations import checked_steps

_DEFAULTS: JSONDict = {
    "prediction_action": Action.move_to(0.25, 0.5, 0.0).to_dict(),
    "prediction_steps": 2,
    "embedding_text": "benchmark cube state",
    "score_info": {
        "pixels": [[[[0.0], [0.1]], [[0.2], [0.3]]]],
        "goal": [[[0.3, 0.5, 0.0]]],
        "action": [[[0.0, 0.5, 0.0]]],
        "metadata": {"mode": "benchmark-score"},
    },
    "score_action_candidates": [
        [[[0.0, 0.5, 0.0], [0.1, 0.5, 0.0]], [[0.0, 0.5, 0.0], [0.3, 0.5, 0.0]]]
    ],
    "policy_info": {
        "observation": {
            "state": {"cube": [0.0, 0.5, 0.0], "mug": [0.25, 0.8, 0.0]},
            "language": "move the cube toward the target",
        },
        "options": {"temperature": 0.0},
        "mode": "select_action",
        "action_horizon": 2,
        "embodiment_tag": "benchmark",
    },
}


def _default(name: str) -> Any:
    def make(inputs: "BenchmarkInputs") -> Any:
        inputs._defaulted.add(name)
        value = plain(_DEFAULTS[name], name)
        return Action.from_dict(value) if name == "prediction_action" else value

    return attrs.Factory(make, takes_self=True)


def _text(value: Any, name: str) -> Any:
    checks.text(value, name)
    return value


def _info(value: Any, name: str) -> JSONDict:
    return dict(checks.mapping(value, name)) or checks.refuse(name, "a dict with some key", value)


def _anything(value: Any, name: str) -> Any:
    return checks.refuse(name, "given", value) if value is None else value


@attrs.define(kw_only=True, field_transformer=checked)
class BenchmarkInputs:
    """A benchmark's inputs. An omitted field gets the provider's default, or else the host's.

    The `*_info` fields and the candidates may hold arrays. `rollout_info` holds the arguments of
    `rollout`, for which the host has no default.
    """

    # An argument only so that `attrs.evolve` carries it over.
    _defaulted: set[str] = attrs.field(
        factory=set, converter=copy.copy, alias="_defaulted", repr=False, eq=False
    )
    prediction_action: Annotated[Action, action_copy] = _default("prediction_action")
    prediction_steps: Annotated[int, checked_steps] = _default("prediction_steps")
    embedding_text: Annotated[str, _text] = _default("embedding_text")
    score_info: Annotated[JSONDict, _info] = _default("score_info")
    score_action_candidates: Annotated[Any, _anything] = _default("score_action_candidates")
    policy_info: Annotated[JSONDict, _info] = _default("policy_info")
    rollout_info: Annotated[JSONDict | None, checks.optional(_info)] = None

    def to_dict(self) -> JSONDict:
        """Return the fields as JSON. An array is replaced by its type, shape and digest."""
        values = {name: getattr(self, name) for name in INPUT_FIELDS}
        return {name: described(value) for name, value in values.items() if value is not None}


INPUT_FIELDS = tuple(name for name in attrs.fields_dict(BenchmarkInputs) if name != "_defaulted")


def is_given(inputs: BenchmarkInputs, name: str) -> bool:
    """Tell whether the user chose a field's value, when building the inputs or afterwards."""
    if name not in _DEFAULTS:
        return getattr(inputs, name) is not None
    return name not in inputs._defaulted or described(getattr(inputs, name)) != _DEFAULTS[name]


class Samples(NamedTuple):
    """Inputs that a suite drew from its environment."""

    suite: SuiteRecord
    requests: list[JSONDict]


# Returns the samples of the named suite.
SampleSource = Callable[[str], Samples]
