"""A scenario, and the context that its evaluator works in."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import attrs

from worldforge_host.core import checks
from worldforge_host.core.checks import checked, instance, optional
from worldforge_host.core.descriptions import described
from worldforge_host.core.errors import InvalidOutcomeError, WorldForgeError
from worldforge_host.core.geometry import Position
from worldforge_host.core.json_values import JSONDict, digest_json, plain, plain_object, type_name
from worldforge_host.providers.forge import WorldForge
from worldforge_host.providers.profiles import capability_name
from worldforge_host.suites.figures import MOST_FIGURES, image_figure, plot_figure
from worldforge_host.suites.metrics import Metric, checked_metrics
from worldforge_host.suites.outcomes import EvaluationResult, EvaluationScenarioOutcome
from worldforge_host.suites.videos import Camera

if TYPE_CHECKING:
    from worldforge_host.boxes.world import World

Evaluator = Callable[
    ["EvaluationContext"], EvaluationScenarioOutcome | EvaluationResult | Mapping[str, Any]
]


def _capabilities(value: Any, name: str) -> tuple[str, ...]:
    return tuple(checks.list_of(capability_name)(value, name))


def _function(value: Any, name: str) -> Any:
    return value if callable(value) else checks.refuse(name, "callable", value)


@attrs.frozen(field_transformer=checked)
class EvaluationScenario:
    """`description` says what must hold. The failure gallery shows it as the expected contract."""

    name: Annotated[str, checks.text]
    description: Annotated[str, checks.any_text]
    required_capabilities: Annotated[Sequence[str], _capabilities] = ()
    # Required. It has a default only because `required_capabilities` comes first and has one.
    evaluator: Annotated[Evaluator, _function] = attrs.field(default=None)

    @classmethod
    def from_callable(
        cls,
        *,
        name: str,
        description: str,
        evaluator: Evaluator,
        required_capabilities: Sequence[str] = (),
    ) -> Self:
        """Build a scenario from a function of an `EvaluationContext`."""
        return cls(name, description, required_capabilities, evaluator)


@attrs.define
class Attachments:
    """What an evaluator logs beside its outcome. It is kept even if the episode then fails."""

    start: JSONDict = attrs.Factory(dict)
    positions: list[JSONDict] = attrs.Factory(list)
    figures: list[JSONDict] = attrs.Factory(list)
    data: JSONDict = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class EvaluationContext:
    """What a scenario's function gets for one episode. `seed` is the same for every provider."""

    suite_id: str
    suite: str
    scenario: EvaluationScenario
    provider: str
    _make_world: Callable[[], "World"] = attrs.field(repr=False)
    forge: WorldForge
    index: int
    seed: int = 0
    episode: int = 0
    # The names of all the run's providers.
    providers: Sequence[str] = ()
    # The name of the world model that stands in for the environment, if the suite uses one.
    simulator: str | None = None
    # Set if a video of the episode is wanted. `run_episode` films with it.
    camera: Camera | None = None
    _attached: Attachments = attrs.field(factory=Attachments, repr=False)

    @cached_property
    def world(self) -> "World":
        """The episode's own world of boxes. It is empty, unless the run was given one."""
        return self._make_world()

    def outcome(
        self,
        *,
        score: float | None = None,
        passed: bool | None = None,
        metrics: JSONDict | None = None,
    ) -> EvaluationScenarioOutcome:
        """Build what an evaluator returns: a score from 0 to 1, a verdict, and JSON metrics.

        A suite that declares its metrics may leave out `score` and `passed`.
        """
        return EvaluationScenarioOutcome(score, passed, {} if metrics is None else metrics)

    def mark_start(
        self, start: object, *, unit: str | int | None = None, conditions: JSONDict | None = None
    ) -> None:
        """Log a digest of what the episode begins from, such as its first observation.

        Two providers are compared in pairs only if their starts and `conditions` are equal.
        Episodes with one `unit`, such as windows of one recording, count as one sample. An
        episode keeps its first `start`, and `run_episode` marks the first observation.
        """
        marked = self._attached.start
        if not marked:
            marked["start"] = digest_json(described(start)).removeprefix("sha256:")[:16]
        if unit is not None:
            marked["unit"] = str(unit)
        if conditions:
            marked.setdefault("conditions", {}).update(plain_object(conditions, "conditions"))

    def mark_positions(
        self,
        label: str,
        *,
        start: Position | None = None,
        goal: Position | None = None,
        predicted: Position | None = None,
    ) -> None:
        """Log where an object began, should be and ended. HTML reports plot it for a failure."""
        marks: JSONDict = {"label": checks.text(label, "label")}
        for name, given in (("start", start), ("goal", goal), ("predicted", predicted)):
            position = optional(instance(Position))(given, name)
            marks[name] = position and [position.x, position.y, position.z]
        self._attached.positions.append(marks)

    def attach_plot(
        self,
        title: str,
        series: Mapping[str, object],
        *,
        x: str = "",
        y: str = "",
        style: Literal["lines", "points", "map"] = "lines",
    ) -> None:
        """Log lists of (x, y) by label, for the HTML report. A map has one scale for both axes."""
        self._attach(plot_figure(title, series, x, y, style))

    def attach_images(self, title: str, frames: Mapping[str, object]) -> None:
        """Log images by label, each uint8 (height, width, 3), for the HTML report."""
        self._attach(image_figure(title, frames))

    def attach_data(self, name: str, value: object) -> None:
        """Log a JSON value with the episode's outcome, for auditors. No report shows it."""
        self._attached.data[checks.text(name, "name")] = plain(value, name)

    def _attach(self, figure: JSONDict) -> None:
        if len(self._attached.figures) >= MOST_FIGURES:
            raise WorldForgeError(f"an episode can have {MOST_FIGURES} figures at most")
        self._attached.figures.append(figure)


def as_outcome(
    returned: object, context: EvaluationContext, declared: Sequence[Metric]
) -> EvaluationScenarioOutcome:
    """Check what an evaluator returned against what its suite declares."""
    outcome = _in_one_form(returned, context)
    if declared:
        return attrs.evolve(outcome, metrics=checked_metrics(outcome.metrics, declared))
    if outcome.score is None or outcome.passed is None:
        raise InvalidOutcomeError(f"{'score' if outcome.score is None else 'passed'} is missing")
    return outcome


def _in_one_form(returned: object, context: EvaluationContext) -> EvaluationScenarioOutcome:
    if isinstance(returned, EvaluationResult):
        expected = {
            "suite_id": context.suite_id,
            "suite": context.suite,
            "scenario": context.scenario.name,
            "provider": context.provider,
        }
        for name, value in expected.items():
            if (found := getattr(returned, name)) != value:
                raise InvalidOutcomeError(f"{name} must be {value!r}, not {found!r}")
    if isinstance(returned, EvaluationResult | EvaluationScenarioOutcome):
        return EvaluationScenarioOutcome(returned.score, returned.passed, returned.metrics)
    if not isinstance(returned, Mapping):
        raise InvalidOutcomeError(
            "the evaluator must return context.outcome(...), a dict with score and passed, "
            f"or an EvaluationResult, not {type_name(returned)}"
        )

    if unknown := [name for name in returned if name not in ("score", "passed", "metrics")]:
        raise InvalidOutcomeError(f"{unknown[0]!r} is not one of score, passed and metrics")
    return context.outcome(**returned)
