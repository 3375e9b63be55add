"""`EvaluationSuite`: defining, finding and running suites."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal

import attrs

from worldforge_host.api.evaluation_report import EvaluationReplay, EvaluationReport
from worldforge_host.api.stored_runs import opened_run
from worldforge_host.discovery.catalog import Catalog
from worldforge_host.discovery.entries import Entry, PluginError
from worldforge_host.discovery.factories import Factory, refuse_unknown_options
from worldforge_host.discovery.selection import Selection
from worldforge_host.evaluation.plan import EvaluationPlan, SuiteDefinition
from worldforge_host.evaluation.runner import PreparedEvaluation
from worldforge_host.evaluation.scenarios import EvaluationContext, EvaluationScenario
from worldforge_host.inputs.datasets import (
    DatasetManifest,
    load_dataset_manifest,
    parse_dataset_manifest,
)
from worldforge_host.model import checks
from worldforge_host.model.errors import InvalidOutcomeError, WorldForgeError
from worldforge_host.model.json_values import type_name
from worldforge_host.model.outcomes import EvaluationResult
from worldforge_host.recording.journal import Invocation
from worldforge_host.worlds.forge import WorldForge, forge_of
from worldforge_host.worlds.world import World

_DEFAULT_CLAIM_BOUNDARY = (
    "This suite checks providers against its own scenarios. It says nothing of physical fidelity, "
    "media quality, safety or performance on a real robot."
)
_DEFAULT_METRIC_SEMANTICS = (
    "Each scenario's evaluator gives a score from 0 to 1 and decides whether it passed. A scenario "
    "that ends in an error scores 0 and counts as failed."
)

DatasetSource = DatasetManifest | Mapping[str, Any] | str | os.PathLike[str]


class EvaluationSuite:
    """Named scenarios. Raise `suite_version` whenever a score would come out differently.

    `episodes` is how often each scenario runs, unless a run says otherwise.
    """

    _registered: ClassVar[dict[str, Callable[[], "EvaluationSuite"]]] = {}
    # Where the suite came from, if from a plugin. Runs record it.
    _entry: Entry | None = None
    _options: Mapping[str, object] | None = None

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
    ) -> None:
        self.name = checks.text(name, "name")
        default_id = self.name.lower().replace(" ", "-")
        self.suite_id = checks.text(default_id if suite_id is None else suite_id, "suite_id")
        self.suite_version = checks.text(suite_version, "suite_version")
        self.claim_boundary = checks.text(claim_boundary, "claim_boundary")
        self.metric_semantics = checks.text(metric_semantics, "metric_semantics")
        self.episodes = checks.positive_count(episodes, "episodes")
        each_scenario = checks.list_of(checks.instance(EvaluationScenario), may_be_empty=False)
        self.scenarios = each_scenario(scenarios, "scenarios")
        checks.unique([scenario.name for scenario in self.scenarios], "the scenario")

    @classmethod
    def custom(
        cls,
        *,
        suite_id: str,
        name: str,
        scenarios: Sequence[EvaluationScenario],
        suite_version: str,
        claim_boundary: str,
        metric_semantics: str = _DEFAULT_METRIC_SEMANTICS,
        episodes: int = 1,
    ) -> "EvaluationSuite":
        return EvaluationSuite(
            name,
            scenarios,
            suite_id=suite_id,
            suite_version=suite_version,
            claim_boundary=claim_boundary,
            metric_semantics=metric_semantics,
            episodes=episodes,
        )

    @classmethod
    def builtin_names(cls) -> list[str]:
        return Catalog(third_party=False).names("suite")

    @classmethod
    def from_builtin(cls, name: str) -> "EvaluationSuite":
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
        if name in cls.builtin_names():
            raise WorldForgeError(f"{name!r} is a built-in suite, and cannot be replaced")
        if name in cls._registered and not replace:
            raise WorldForgeError(f"the suite {name!r} is already registered; pass replace=True")
        cls._registered[name] = factory

    @classmethod
    def unregister(cls, name: str) -> None:
        cls._registered.pop(name, None)

    @classmethod
    def registered_names(cls) -> list[str]:
        return sorted(cls._registered)

    @classmethod
    def from_registered(cls, name: str) -> "EvaluationSuite":
        """Return a suite of `register`, or else a built-in or installed one."""
        if name not in cls._registered:
            return load_suite(Catalog(), Selection(checks.text(name, "name")))
        suite = cls._registered[name]()
        return checks.instance(EvaluationSuite)(suite, f"what the factory of {name!r} returns")

    def run(self, provider: str, *, forge: WorldForge | None = None) -> list[EvaluationResult]:
        return self.run_report(provider, forge=forge).results

    def run_report(
        self,
        providers: str | Sequence[str],
        *,
        world: World | None = None,
        forge: WorldForge | None = None,
        dataset_manifests: Sequence[DatasetSource] | None = None,
        seed: int = 0,
        episodes: int | None = None,
        record: Literal["full", "digests"] = "full",
    ) -> EvaluationReport:
        """Run every scenario for every provider, each on its own copy of `world`.

        An exception in a scenario becomes a failed result. An evaluator that returns something
        invalid raises `WorldForgeError`, but only once the whole run is in the log.
        """
        plan = EvaluationPlan(
            suite=definition_of(self),
            providers=checks.names(providers, "providers"),
            world=world,
            seed=seed,
            episodes=episodes,
            record=record,
            datasets=checks.list_of(_dataset)(dataset_manifests or [], "dataset_manifests"),
        )
        forge = forge or (forge_of(world) if world else WorldForge())
        with opened_run(
            PreparedEvaluation(forge, plan).run(Invocation()), forge.workspace
        ) as stored:
            replayed = EvaluationReplay(stored)
        for cell in replayed.subject.in_state("error"):
            if cell.error_source == "outcome" and cell.result and cell.result.error:
                raise InvalidOutcomeError(
                    f"scenario {cell.scenario!r}: {cell.result.error.partition(': ')[2]} "
                    f"(provider {cell.provider!r}; all results are in run {replayed.run.run_id})"
                )
        return replayed.report

    def evaluate_scenario(
        self,
        scenario: EvaluationScenario,
        provider: str,
        *,
        world: World,
        forge: WorldForge,
        index: int,
    ) -> EvaluationResult:
        """Override this in a subclass to evaluate the scenarios that have no evaluator."""
        raise InvalidOutcomeError("evaluator is missing")


def definition_of(suite: EvaluationSuite) -> SuiteDefinition:
    def by_method(context: EvaluationContext) -> EvaluationResult:
        return suite.evaluate_scenario(
            context.scenario,
            context.provider,
            world=context.world,
            forge=context.forge,
            index=context.index,
        )

    return SuiteDefinition(
        suite_id=suite.suite_id,
        name=suite.name,
        suite_version=suite.suite_version,
        claim_boundary=suite.claim_boundary,
        metric_semantics=suite.metric_semantics,
        scenarios=[
            scenario if scenario.evaluator else attrs.evolve(scenario, evaluator=by_method)
            for scenario in suite.scenarios
        ],
        entry=suite._entry or Entry(suite.suite_id, "defined in Python"),
        options=suite._options or {},
        episodes=suite.episodes,
    )


def build_suite(entry: Entry, options: Mapping[str, str]) -> EvaluationSuite:
    """Import and build a plugin's suite. Raise `PluginError` if that fails."""
    suite = entry.load()
    converted: Mapping[str, object] = {}
    if callable(suite):
        factory = Factory(entry.name, suite, options)
        suite, converted = factory(), factory.options
    else:
        refuse_unknown_options(entry.name, options, [])
    if not isinstance(suite, EvaluationSuite):
        raise PluginError(f"it gives {type_name(suite)}, not an EvaluationSuite")
    suite._entry, suite._options = entry, converted
    return suite


def load_suite(catalog: Catalog, selection: Selection) -> EvaluationSuite:
    entry = catalog.find("suite", selection.name)
    if entry is None:
        raise WorldForgeError(f"unknown suite {selection.name!r}. {catalog.hint('suite')}")
    try:
        return build_suite(entry, selection.options)
    except PluginError as error:
        raise WorldForgeError(error.naming("suite", selection.name, entry.distribution)) from error


def _dataset(source: Any, name: str) -> DatasetManifest:
    if isinstance(source, Mapping):
        return parse_dataset_manifest(source, source=name)
    if isinstance(source, str | os.PathLike):
        return load_dataset_manifest(source)
    return checks.instance(DatasetManifest)(source, name)
