"""What an evaluator returns, and the result that a report lists for each episode."""

from typing import Annotated, Any

import attrs

from worldforge_host.core import checks
from worldforge_host.core.checks import Check, checked, optional
from worldforge_host.core.errors import InvalidOutcomeError, WorldForgeError
from worldforge_host.core.json_values import JSONDict, plain_object


def _of_outcome(check: Check[Any]) -> Check[Any]:
    """Mark a failed check as the evaluator's mistake, which a run treats apart from a crash."""

    def check_outcome(value: Any, name: str) -> Any:
        try:
            return check(value, name.rpartition(".")[2])
        except WorldForgeError as error:
            raise InvalidOutcomeError(str(error)) from None

    return check_outcome


_score = _of_outcome(optional(checks.fraction))
_passed = _of_outcome(optional(checks.flag))
_metrics = _of_outcome(plain_object)
_label = _of_outcome(checks.text)


@attrs.frozen(field_transformer=checked)
class EvaluationScenarioOutcome:
    """What an evaluator found in one episode. `EvaluationContext.outcome` builds one."""

    score: Annotated[float | None, _score]
    passed: Annotated[bool | None, _passed]
    metrics: Annotated[JSONDict, _metrics] = attrs.Factory(dict)


@attrs.frozen(field_transformer=checked)
class EvaluationResult:
    """`error` is set when the scenario ended in an exception. It then counts as failed, with 0.

    `episode` counts from 0, and is `None` in a run with only one. In a suite that declares
    metrics, `seed` is the episode's, and `score` and `passed` are `None` unless it gives them.
    """

    suite_id: Annotated[str, _label]
    suite: Annotated[str, _label]
    scenario: Annotated[str, _label]
    provider: Annotated[str, _label]
    score: Annotated[float | None, _score]
    passed: Annotated[bool | None, _passed]
    metrics: Annotated[JSONDict, _metrics] = attrs.Factory(dict)
    error: str | None = attrs.field(default=None, kw_only=True)
    episode: int | None = attrs.field(default=None, kw_only=True)
    seed: int | None = attrs.field(default=None, kw_only=True)

    def to_dict(self) -> JSONDict:
        """Return the result as the JSON report lists it, and as `result_digest` covers it."""
        values = attrs.asdict(self, recurse=False)
        values["metrics"] = plain_object(self.metrics, "metrics")
        unset = {name for name in ("error", "episode", "seed") if values[name] is None}
        return {name: value for name, value in values.items() if name not in unset}
