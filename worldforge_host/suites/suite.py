"""`EvaluationSuite`: defining, finding and running suites."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import attrs

import worldforge_host
from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_files import parse_json
from worldforge_host.core.json_values import type_name
from worldforge_host.log.perturbations import PERTURBED_BY, Perturbation, perturbation_in
from worldforge_host.plugins.catalog import Catalog
from worldforge_host.plugins.entries import Entry, load_reference
from worldforge_host.plugins.inputs import Inputs
from worldforge_host.plugins.selection import Selection
from worldforge_host.portable.factories import Factory, refuse_unknown_options
from worldforge_host.portable.generators import restore_rng_state, seeded_for_building
from worldforge_host.portable.option_texts import texts_of
from worldforge_host.portable.plugin_errors import PluginError
from worldforge_host.portable.process import working_directory
from worldforge_host.providers.rollouts import RolloutSpec
from worldforge_host.suites.metrics import Metric
from worldforge_host.suites.scenarios import EvaluationScenario

if TYPE_CHECKING:
    from worldforge_host.results.report import EvaluationReport

_DEFAULT_CLAIM_BOUNDARY = (
    "This suite checks providers against its own scenarios. It says nothing of physical fidelity, "
    "media quality, safety or performance on a real robot."
)
_DEFAULT_METRIC_SEMANTICS = (
    "Each scenario's evaluator gives a score from 0 to 1 and decides whether it passed. A scenario "
    "that ends in an error scores 0 and counts as failed."
)
_SEMANTICS_OF_DECLARED_METRICS = "Each scenario's evaluator measures the suite's own metrics."

STANDARD_SUITES = ("control", "prediction", "mpc", "imitation", "imagined")

_SOURCES = ("env", "dataset")
_REFERENCE = re.compile(r"[^{\[]+:[\w.]+")

FitToModels = Callable[[Mapping[str, RolloutSpec]], tuple[Mapping[str, object], int | None]]


class EvaluationSuite:
    """Named scenarios. Raise `suite_version` whenever a score would come out differently.

    `episodes` is how often each scenario runs, unless a run says otherwise. A suite that
    declares `metrics` is measured, not passed or failed. `packages` names the distributions, such
    as a simulator, whose versions a run records. `record` is what a run keeps of large arrays,
    unless it says otherwise. With `counts_seeds`, episodes get the seeds 0, 1, 2 and so on, for a
    benchmark whose starts are numbered. A run of more than `most_episodes` is refused.

    `fit_to_models` is called before a run, with each provider's context and stride by its name.
    It may refuse them. It returns the options that they imply, and the run's `most_episodes`.

    With `uses_simulator`, a run's one world model is not judged. It is `context.simulator`.
    """

    _registered: ClassVar[dict[str, Callable[[], "EvaluationSuite"]]] = {}
    # Where the suite came from, if from a plugin. Runs record it.
    _entry: Entry | None = None
    _options: Mapping[str, object] = {}
    _inputs: Inputs | None = None

    def __init__(
        self,
        name: str,
        scenarios: Sequence[EvaluationScenario],
        *,
        suite_id: str | None = None,
        suite_version: str = "custom:1",
        claim_boundary: str = _DEFAULT_CLAIM_BOUNDARY,
        metric_semantics: str = _DEFAULT_METRIC_SEMANTICS,
        episodes: int = 1,
        metrics: Sequence[Metric] = (),
        packages: Sequence[str] = (),
        record: Literal["full", "digests"] = "full",
        counts_seeds: bool = False,
        most_episodes: int | None = None,
        fit_to_models: FitToModels | None = None,
        uses_simulator: bool = False,
    ) -> None:
        self.name = checks.text(name, "name")
        default_id = self.name.lower().replace(" ", "-")
        self.suite_id = checks.text(default_id if suite_id is None else suite_id, "suite_id")
        self.suite_version = checks.text(suite_version, "suite_version")
        self.claim_boundary = checks.text(claim_boundary, "claim_boundary")
        self.metric_semantics = checks.text(metric_semantics, "metric_semantics")
        self.episodes = checks.positive_count(episodes, "episodes")
        check_scenarios = checks.list_of(checks.instance(EvaluationScenario), may_be_empty=False)
        self.scenarios = check_scenarios(scenarios, "scenarios")
        checks.unique([scenario.name for scenario in self.scenarios], "the scenario")
        self._metrics = checks.list_of(checks.instance(Metric))(metrics, "metrics")
        checks.unique([metric.name for metric in self._metrics], "the metric")
        if self._metrics and metric_semantics == _DEFAULT_METRIC_SEMANTICS:
            self.metric_semantics = _SEMANTICS_OF_DECLARED_METRICS
        self._packages = checks.list_of(checks.text)(packages, "packages")
        self._record = record
        self._counts_seeds = checks.flag(counts_seeds, "counts_seeds")
        self._most_episodes = checks.optional(checks.positive_count)(most_episodes, "most_episodes")
        self._fit_to_models = fit_to_models
        self._uses_simulator = checks.flag(uses_simulator, "uses_simulator")

    @classmethod
    def custom(
        cls, *, suite_id: str, suite_version: str, claim_boundary: str, **settings: Any
    ) -> "EvaluationSuite":
        """Build a suite that must state its id, version and claim boundary.

        `settings` are the constructor's other arguments, such as `name` and `scenarios`.
        """
        return EvaluationSuite(
            suite_id=suite_id,
            suite_version=suite_version,
            claim_boundary=claim_boundary,
            **settings,
        )

    @classmethod
    def from_builtin(cls, name: str) -> "EvaluationSuite":
        """Return one of the suites that ship with the host."""
        catalog = Catalog(third_party=False)
        if name not in catalog.names("suite"):
            raise WorldForgeError(f"unknown built-in suite {name!r}. {catalog.hint('suite')}")
        return load_suite(catalog, Selection(name))

    @classmethod
    def register(
        cls, name: str, factory: Callable[[], "EvaluationSuite"], *, replace: bool = False
    ) -> None:
        """Make a suite known to `from_registered`, for this process."""
        name = checks.text(name, "name")
        if not callable(factory):
            checks.refuse("factory", "callable", factory)
        if name in Catalog(third_party=False).names("suite"):
            raise WorldForgeError(f"{name!r} is a built-in suite, and cannot be replaced")
        if name in cls._registered and not replace:
            raise WorldForgeError(f"the suite {name!r} is already registered; pass replace=True")
        cls._registered[name] = factory

    @classmethod
    def from_registered(cls, name: str) -> "EvaluationSuite":
        """Return a suite of `register`, or else a built-in or installed one."""
        if name not in cls._registered:
            return load_suite(Catalog(), Selection(checks.text(name, "name")))
        suite = cls._registered[name]()
        return checks.instance(EvaluationSuite)(suite, f"what the factory of {name!r} returns")

    def run_report(self, providers: object, **settings: Any) -> "EvaluationReport":
        """Short for `evaluate(suite=self, provider=providers, **settings)`."""
        report: EvaluationReport = worldforge_host.evaluate(
            suite=self, provider=providers, **settings
        )
        return report

    def close(self) -> None:
        """Release a simulator or the like. The host calls it at the end of each run."""


class SuiteDefinition(NamedTuple):
    """A suite as a run uses it. A subclass of `EvaluationSuite` may give these names other uses."""

    suite_id: str
    name: str
    suite_version: str
    claim_boundary: str
    metric_semantics: str
    scenarios: Sequence[EvaluationScenario]
    episodes: int
    entry: Entry
    options: Mapping[str, object]
    metrics: Sequence[Metric]
    packages: Sequence[str]
    record: str
    counts_seeds: bool
    most_episodes: int | None
    fit_to_models: FitToModels | None
    uses_simulator: bool
    close: Callable[[], object]
    inputs: Inputs
    perturbation: Perturbation | None = None


def load_definition(catalog: Catalog, selection: Selection) -> SuiteDefinition:
    """Build a suite. The option that names a perturbation is the host's, and no suite gets it."""
    options = dict(selection.options)
    given = options.pop(PERTURBED_BY, None)
    definition = definition_of(load_suite(catalog, attrs.evolve(selection, options=options)))
    if given is None:
        return definition

    recorded = {PERTURBED_BY: parse_json(given) if isinstance(given, str) else given}
    if (perturbation := perturbation_in(recorded)) is None:
        checks.refuse(PERTURBED_BY, "what --perturb records", given)
    if isinstance(perturbation.function, str):
        wrapper = load_wrapper(perturbation.function, definition.inputs)
        perturbation = perturbation._replace(function=wrapper)
    return definition._replace(
        options={**definition.options, **recorded}, perturbation=perturbation
    )


def load_wrapper(reference: str, inputs: Inputs) -> object:
    inputs.reads.recall(f"{working_directory()} {reference}")
    with inputs.reads.building():
        wrapper = load_reference(reference)
    return wrapper if callable(wrapper) else checks.refuse(reference, "a function", wrapper)


def definition_of(suite: EvaluationSuite) -> SuiteDefinition:
    inputs = suite._inputs = suite._inputs or Inputs()
    inputs.counts_code_as_files = True
    return SuiteDefinition(
        suite_id=suite.suite_id,
        name=suite.name,
        suite_version=suite.suite_version,
        claim_boundary=suite.claim_boundary,
        metric_semantics=suite.metric_semantics,
        scenarios=suite.scenarios,
        episodes=suite.episodes,
        entry=suite._entry or Entry(suite.suite_id, "defined in Python"),
        options=suite._options,
        metrics=suite._metrics,
        packages=suite._packages,
        record=suite._record,
        counts_seeds=suite._counts_seeds,
        most_episodes=suite._most_episodes,
        fit_to_models=suite._fit_to_models,
        uses_simulator=suite._uses_simulator,
        close=suite.close,
        inputs=inputs,
    )


def build_suite(entry: Entry, options: Mapping[str, str]) -> EvaluationSuite:
    """Import and build a plugin's suite. Raise `PluginError` if that fails."""
    plugin = f"{working_directory()} {entry.reference}"
    inputs = Inputs(plugin)
    inputs.own_package = entry.editable_package
    with inputs.reads.building():
        suite, module = entry.load_with_module()
        if entry.typed_source:
            restore_rng_state(module)
        inputs.update()
        inputs.counts_code_as_files = True
        # The runs of a sweep import an environment once, and all of them rest on its modules.
        code = [
            text
            for option, text in texts_of(options)
            if option in _SOURCES or _REFERENCE.fullmatch(text)
        ]
        inputs.reads.recall(f"{plugin} {code}")
        converted: Mapping[str, object] = {}
        if callable(suite):
            factory = Factory(entry.name, suite, options)
            suite, converted = factory(), factory.options
            inputs.add_named(factory.texts)
        else:
            refuse_unknown_options(entry.name, options, [])
    if not isinstance(suite, EvaluationSuite):
        raise PluginError(f"it gives {type_name(suite)}, not an EvaluationSuite")
    inputs.update()
    suite._entry, suite._options, suite._inputs = entry, converted, inputs
    return suite


def load_suite(catalog: Catalog, selection: Selection) -> EvaluationSuite:
    if isinstance(selection.target, EvaluationSuite):  # It keeps the origin that it was built with.
        refuse_unknown_options(selection.name, selection.options, [])
        return selection.target

    entry = selection.entry(catalog, "suite")
    if entry is None and selection.name in STANDARD_SUITES:
        raise WorldForgeError(
            f"the suite {selection.name!r} comes with worldforge-suite-standard. Install it from a "
            "clone of the host, with `pip install ./plugins/suite-standard`"
        )
    if entry is None:
        hint = catalog.hint("suite", selection.name)
        raise WorldForgeError(f"unknown suite {selection.name!r}. {hint}")
    try:
        # Its file, or its environment's, may also be the one that draws a provider's weights.
        with seeded_for_building():
            return build_suite(entry, selection.options)
    except PluginError as error:
        raise WorldForgeError(error.naming("suite", selection.name, entry.distribution)) from error
