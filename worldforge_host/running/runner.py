"""The evaluation runner: a plan is checked and described, and then its episodes are run."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import attrs

from event_store import RunWriter, StoredRun
from worldforge_host.core import checks
from worldforge_host.core.errors import CannotBatchError, WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import ScenarioOutcome
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.journal import Invocation, Journal
from worldforge_host.log.local import LOCAL
from worldforge_host.log.origins import MetricRecord, ProviderRecord, ScenarioRecord, SuiteRecord
from worldforge_host.log.perturbations import Perturbation
from worldforge_host.log.runs import citing, header_of
from worldforge_host.plugins.catalog import package_versions
from worldforge_host.plugins.identity import describe_origin, options_as_json
from worldforge_host.portable.generators import preserving_rng_state
from worldforge_host.providers.forge import WorldForge
from worldforge_host.providers.operations import ACT_BATCH, ROLLOUT
from worldforge_host.providers.rollouts import RolloutSpec
from worldforge_host.providers.session import Session
from worldforge_host.running.episodes import EpisodeRunner, EpisodeStart, PlannedEpisode, Wave
from worldforge_host.running.progress import Progress
from worldforge_host.running.race import Race, Turn, check_comparison
from worldforge_host.running.requirements import check_requirements, log_requirements
from worldforge_host.running.settings import EvaluationSettings, checked_episodes, checked_record
from worldforge_host.suites.suite import SuiteDefinition

if TYPE_CHECKING:
    from worldforge_host.providers.behaviour import Behaviour, Sample

_NEEDS_ACT_BATCH = """provider {!r} has no act_batch of its own. A simple one is

    def act_batch(observations):  # Stacked on a first axis, with a row for each environment.
        return np.stack([act(observation) for observation in observations])"""


class EvaluationPlan(NamedTuple):
    """`world` is the state that episodes start from, and `forge` the one that evaluators get.

    If the suite uses a simulator, that is the last of the `providers`.
    The last three fields are for a rerun of a part, and stand for the rest of the whole run.
    """

    suite: SuiteDefinition
    providers: Sequence[str]
    settings: EvaluationSettings
    world: JSONDict | None = None
    forge: WorldForge | None = None
    first_episode: int = 0
    only_scenario: int | None = None
    absent_models: Mapping[str, RolloutSpec] = {}

    def narrowed(self) -> "EvaluationPlan":
        """Return the plan with only the scenarios that are to run."""
        if (place := self.only_scenario) is None:
            return self
        if not (scenarios := self.suite.scenarios[place : place + 1]):
            raise WorldForgeError("the suite no longer has the scenario that is to run")
        return self._replace(suite=self.suite._replace(scenarios=scenarios))


class EpisodeExecutor(Protocol):
    """Runs episodes, in this process or on workers."""

    def describe_providers(self) -> list[ProviderRecord]: ...

    def check_behaviour(self, sample: "Sample") -> "Behaviour": ...

    def rehearse(self, start: EpisodeStart, perturbations: Sequence[Perturbation]) -> None: ...

    def run(
        self, writer: RunWriter, start: EpisodeStart, waves: Iterable[Wave]
    ) -> Iterator[ScenarioOutcome]:
        """Log each wave, and yield its outcomes once they are committed."""


class InProcess(NamedTuple):
    session: Session
    plan: EvaluationPlan

    def describe_providers(self) -> list[ProviderRecord]:
        return self.session.providers.ready_for_episodes(self.plan.providers)

    def check_behaviour(self, sample: "Sample") -> "Behaviour":
        from worldforge_host.providers.behaviour import check_behaviour

        return check_behaviour(self.session, sample)

    def rehearse(self, start: EpisodeStart, perturbations: Sequence[Perturbation]) -> None:
        suite = self.plan.suite
        with preserving_rng_state(), self.session.recorder.evaluating(Invocation()), closing(suite):
            EpisodeRunner(self.session, suite, start, self.plan.forge).rehearse(perturbations)

    def run(
        self, writer: RunWriter, start: EpisodeStart, waves: Iterable[Wave]
    ) -> Iterator[ScenarioOutcome]:
        runner = EpisodeRunner(self.session, self.plan.suite, start, self.plan.forge)
        for wave in waves:
            yield from runner.run(writer, wave)


class PreparedEvaluation:
    """A checked plan, and what its run will record. Resume and rescore change those records."""

    def __init__(
        self, session: Session, plan: EvaluationPlan, workers: EpisodeExecutor | None = None
    ) -> None:
        plan = plan.narrowed()
        self._plan, self.executor = plan, workers or InProcess(session, plan)
        self._journal = journal = session.journal
        self._recorder = session.recorder
        settings = plan.settings
        suite, providers = describe_suite(plan.suite, journal), self.executor.describe_providers()
        most, simulator = plan.suite.most_episodes, None
        if plan.suite.uses_simulator:
            *providers, simulator = providers
            if not providers or ROLLOUT.capability not in simulator.capabilities:
                raise WorldForgeError(f"the suite {suite.id!r} needs a policy and a world model")
            # Every format shows the suite's name.
            suite = attrs.evolve(suite, name=f"{suite.name} by {simulator.name}")
        if fit := plan.suite.fit_to_models:
            models = {
                one.name: RolloutSpec(**one.settings.get(ROLLOUT.name, {})) for one in providers
            }
            options, most = fit({**plan.absent_models, **models})
            if suite.plugin == suite.id:  # A function that wraps the suite has other options.
                suite = attrs.evolve(suite, options={**suite.options, **options})
        default = min(plan.suite.episodes, most or plan.suite.episodes)
        episodes = len(settings.seeds or ()) or settings.episodes or default
        checked_episodes(episodes)
        if most and episodes > most:
            raise WorldForgeError(
                f"the suite {plan.suite.suite_id!r} has only {most} to run, each once, so it "
                f"cannot run {episodes} episodes"
            )
        seed, seeds = settings.seed, settings.seeds
        if plan.suite.counts_seeds and not seeds:
            first = seed * plan.suite.episodes
            seed, seeds = 0, list(range(first, first + episodes))
        # Seeds that number a fixed set of cases count round it.
        self.case_count = most if plan.suite.counts_seeds else None
        if self.case_count:
            cases = [str(given % self.case_count) for given in seeds or ()]
            checks.unique(cases, f"seeds count round {most} cases, so the case")
        self.header = EvaluationHeader(
            suite=suite,
            providers=providers,
            simulator=simulator,
            seed=seed,
            episodes=episodes,
            seeds=seeds,
            video=settings.video,
            requirements=settings.require,
            baseline=settings.baseline,
            compared_metric=settings.metric,
            until_decided=settings.until_decided,
            unpaired=settings.unpaired,
            num_envs=settings.num_envs,
            shard=settings.shard,
            first_episode=plan.first_episode,
            only_scenario=plan.only_scenario,
            record=settings.record or checked_record(plan.suite.record),
            world_name=f"{plan.suite.suite_id}-evaluation",
            timeout_seconds=session.recorder.timeout,
            dataset_manifests=[manifest.to_reference() for manifest in settings.dataset_manifests],
            hidden_paths=journal.redactor.hidden_paths_digest(options_as_json(plan.suite.options)),
        )
        self.blobs = {
            f"dataset_manifest_{n}": manifest.to_dict()
            for n, manifest in enumerate(settings.dataset_manifests)
        }
        if plan.world is not None:
            self.blobs["world"] = plan.world
        # Each as its provider, its scenario's position and its number.
        self.finished: Collection[tuple[str, int, int]] = ()
        self._check()

    def build_on(self, run: StoredRun, **changes: Any) -> None:
        """Cite an earlier run, take over its datasets, and name worlds as it did."""
        earlier = header_of(run, EvaluationHeader)
        self.header = attrs.evolve(
            self.header,
            dataset_manifests=earlier.dataset_manifests,
            world_name=earlier.world_name,
            **{"parent": citing(run), **changes},
        )
        self.blobs |= {
            name: run.document(run.start, name) for name in run.start.blobs() if name != LOCAL
        }

    @property
    def start(self) -> EpisodeStart:
        return EpisodeStart(self.header, self.blobs.get("world"))

    def run(self, invocation: Invocation) -> str:
        """Run all episodes but the finished ones, and return the run's id."""
        header = self.header
        with (
            preserving_rng_state(),
            self._recorder.evaluating(invocation),
            closing(self._plan.suite),
            self._journal.run(header, invocation, self.blobs) as writer,
        ):
            play = partial(self._play, writer, Progress(header, invocation, len(self.finished)))
            if header.until_decided:
                race = Race(header, self._journal.workspace.log, writer.run_id)
                ending = race.run(play, self._stored_names)
                ending.append_to(writer)
            else:
                places, trials = range(len(header.providers)), header.trials()
                play((place, *trial) for place in places for trial in trials)
            if not header.shard:  # The merged run is judged.
                log_requirements(header, writer, self._journal.workspace.log)
        return writer.run_id

    @property
    def _stored_names(self) -> list[str]:
        return list(map(self._journal.redactor.text, self.header.provider_names))

    def _play(self, writer: RunWriter, progress: Progress, turns: Iterable[Turn]) -> None:
        header, scenarios = self.header, self._plan.suite.scenarios
        names, stored = header.provider_names, self._stored_names
        episodes = (
            PlannedEpisode(names[place], position, scenarios[position].name, number)
            for place, position, number in turns
            if (stored[place], position, number) not in self.finished
        )
        waves = itertools.groupby(episodes, lambda one: (*one[:2], one.number // header.num_envs))
        for outcome in self.executor.run(writer, self.start, (tuple(wave) for _, wave in waves)):
            progress.add(outcome)

    def _check(self) -> None:
        suite = self.header.suite
        check_requirements(self.header)
        check_comparison(self.header)
        waves = self.header.waves_in_a_scenario * len(suite.scenarios)
        if self.header.shard and self.header.shard[1] > waves:
            what = "episodes" if self.header.num_envs == 1 else "waves of episodes"
            raise WorldForgeError(
                f"there are only {waves} {what} for {self.header.shard[1]} shards"
            )
        self._journal.check_names(self.header.built_names, "the provider")
        self._journal.check_names([scenario.name for scenario in suite.scenarios], "the scenario")
        checks.unique(
            [manifest.id for manifest in self._plan.settings.dataset_manifests], "the dataset"
        )
        for provider in self.header.providers:
            if missing := sorted(set(suite.required_capabilities) - set(provider.capabilities)):
                raise WorldForgeError(
                    f"provider {provider.name!r} cannot run the suite {suite.id!r}: "
                    f"it lacks the capability {', '.join(missing)}"
                )
            if self.header.num_envs > 1 and ACT_BATCH.name not in (provider.operations or ()):
                raise CannotBatchError(_NEEDS_ACT_BATCH.format(provider.name))


def describe_suite(suite: SuiteDefinition, journal: Journal) -> SuiteRecord:
    origin = describe_origin(suite.entry, suite.options, suite.inputs, journal.redactor)
    return SuiteRecord(
        **attrs.asdict(origin, recurse=False),
        id=suite.suite_id,
        name=suite.name,
        suite_version=suite.suite_version,
        claim_boundary=suite.claim_boundary,
        metric_semantics=suite.metric_semantics,
        metrics=[MetricRecord(**attrs.asdict(metric)) for metric in suite.metrics],
        packages=package_versions(suite.packages),
        scenarios=[
            ScenarioRecord(scenario.name, scenario.description, [*scenario.required_capabilities])
            for scenario in suite.scenarios
        ],
    )
