"""The evaluation runner: each provider through each scenario, every step appended to the log."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple, Protocol

from event_store import RunWriter
from worldforge_host.evaluation.episodes import Episode, EpisodeRunner, Setting
from worldforge_host.evaluation.plan import EvaluationPlan, SuiteDefinition
from worldforge_host.model import checks
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.json_values import JSONDict
from worldforge_host.model.state import world_state
from worldforge_host.recording.journal import Invocation, Journal
from worldforge_host.recording.sources import describe_source, options_as_json
from worldforge_host.worlds.forge import WorldForge, machinery_of


class Crew(Protocol):
    """Whoever has the providers: this process, or workers."""

    def describe(self) -> list[JSONDict]: ...

    def run(
        self, writer: RunWriter, header: JSONDict, setting: Setting, episodes: Iterable[Episode]
    ) -> Iterator[Episode]:
        """Log each episode, and yield it once it is committed."""


class ThisProcess(NamedTuple):
    forge: WorldForge
    plan: EvaluationPlan

    def describe(self) -> list[JSONDict]:
        roster = machinery_of(self.forge).roster
        return list(map(roster.describe, [roster.get(name) for name in self.plan.providers]))

    def run(
        self, writer: RunWriter, header: JSONDict, setting: Setting, episodes: Iterable[Episode]
    ) -> Iterator[Episode]:
        runner = EpisodeRunner(self.forge, self.plan.suite, setting)
        for episode in episodes:
            runner.run(writer, episode)
            yield episode


class PreparedEvaluation:
    """A checked plan, and what its run will record. A sequel to a run changes those records."""

    def __init__(self, forge: WorldForge, plan: EvaluationPlan, crew: Crew | None = None) -> None:
        self._plan, self._crew = plan, crew or ThisProcess(forge, plan)
        recorder = machinery_of(forge).recorder
        self._journal = journal = recorder.journal
        start = world_state(plan.world.to_dict(), "world") if plan.world else None
        self.header: JSONDict = {
            "suite": describe_suite(plan.suite, journal),
            "providers": self._crew.describe(),
            "seed": plan.seed,
            "episodes": plan.episodes or plan.suite.episodes,
            "record": plan.record,
            "world_name": f"{plan.suite.suite_id}-evaluation",
            "timeout_seconds": recorder.timeout,
            "dataset_manifests": [manifest.to_reference() for manifest in plan.datasets],
        }
        self.blobs = {
            f"dataset_manifest_{n}": each.to_dict() for n, each in enumerate(plan.datasets)
        }
        if start is not None:
            self.blobs["world"] = start
        given = [options_as_json(plan.suite.options), start]
        if hidden_paths := journal.redactor.hidden_paths_digest(given):
            self.header["hidden_paths"] = hidden_paths
        # Each as its provider, its scenario's position and its number.
        self.finished: Collection[tuple[str, int, int]] = ()
        self._check()

    def run(self, invocation: Invocation) -> str:
        """Run all episodes but the finished ones, and return the run's id."""
        header, finished = self.header, self.finished
        setting = Setting(header["seed"], self.blobs.get("world"), header["world_name"])
        planned = len(header["providers"]) * len(self._plan.suite.scenarios) * header["episodes"]
        stored_name = self._journal.redactor.text
        episodes = (
            Episode(provider["name"], position, scenario.name, number)
            for provider in header["providers"]
            for position, scenario in enumerate(self._plan.suite.scenarios)
            for number in range(header["episodes"])
            if (stored_name(provider["name"]), position, number) not in finished
        )
        with self._journal.run("evaluation", invocation, header, self.blobs) as writer:
            done = self._crew.run(writer, header, setting, episodes)
            for count, episode in enumerate(done, len(finished) + 1):
                if invocation.on_progress:
                    invocation.on_progress(f"{episode.provider} {episode.scenario}", count, planned)
        return writer.run_id

    def _check(self) -> None:
        suite, providers = self._plan.suite, self.header["providers"]
        self._journal.check_names([provider["name"] for provider in providers], "the provider")
        self._journal.check_names([scenario.name for scenario in suite.scenarios], "the scenario")
        checks.unique([manifest.id for manifest in self._plan.datasets], "the dataset")
        needed = {name for each in suite.scenarios for name in each.required_capabilities}
        for provider in providers:
            if missing := sorted(needed - set(provider["capabilities"])):
                raise WorldForgeError(
                    f"provider {provider['name']!r} cannot run the suite {suite.suite_id!r}: "
                    f"it lacks the capability {', '.join(missing)}"
                )


def describe_suite(suite: SuiteDefinition, journal: Journal) -> JSONDict:
    return {
        "id": suite.suite_id,
        "name": suite.name,
        "suite_version": suite.suite_version,
        "claim_boundary": suite.claim_boundary,
        "metric_semantics": suite.metric_semantics,
        **describe_source(suite.entry, suite.options, journal.redactor),
        "scenarios": [
            {
                "name": each.name,
                "description": each.description,
                "required_capabilities": list(each.required_capabilities),
            }
            for each in suite.scenarios
        ],
    }
