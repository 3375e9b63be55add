"""The evaluation runner: each provider through each scenario, every step appended to the log."""

import logging
import time
from collections.abc import Iterator
from hashlib import sha256

from event_store import BlobRef, RunWriter
from worldforge_host.evaluation.plan import EvaluationPlan
from worldforge_host.evaluation.scenarios import EvaluationContext, EvaluationScenario, as_outcome
from worldforge_host.model import checks, kinds
from worldforge_host.model.errors import InvalidOutcomeError, WorldForgeError
from worldforge_host.model.ids import ids_derived_from
from worldforge_host.model.json_values import JSONDict
from worldforge_host.model.state import world_state
from worldforge_host.providers.instances import Provider
from worldforge_host.recording.failures import log_failure
from worldforge_host.recording.journal import Journal, Scope
from worldforge_host.recording.sources import describe_source, options_as_json
from worldforge_host.worlds.forge import WorldForge, machinery_of
from worldforge_host.worlds.world import World

_EPISODE = 0

_log = logging.getLogger("worldforge")


def run_evaluation(forge: WorldForge, plan: EvaluationPlan) -> str:
    """Check the plan, run it, and return the run's id. A scenario's error costs only itself."""
    roster, recorder = machinery_of(forge)
    providers = [roster.get(name) for name in plan.providers]
    journal = recorder.journal
    source = describe_source(plan.suite.entry, plan.suite.options, journal.redactor)
    start = world_state(plan.world.to_dict(), "world") if plan.world else None
    header = {
        "suite": {
            "id": plan.suite.suite_id,
            "name": plan.suite.name,
            "suite_version": plan.suite.suite_version,
            "claim_boundary": plan.suite.claim_boundary,
            "metric_semantics": plan.suite.metric_semantics,
            **source,
            "scenarios": [_describe(scenario) for scenario in plan.suite.scenarios],
        },
        "providers": [roster.describe(provider) for provider in providers],
        "seed": plan.seed,
        "episodes": 1,
        "timeout_seconds": recorder.timeout,
        "dataset_manifests": [manifest.to_reference() for manifest in plan.datasets],
    }
    inputs = {f"dataset_manifest_{n}": each.to_dict() for n, each in enumerate(plan.datasets)}
    if start is not None:
        inputs["world"] = start
    given = [options_as_json(plan.suite.options), start]
    if hidden_paths := journal.redactor.hidden_paths_digest(given):
        header["hidden_paths"] = hidden_paths
    _check(plan, providers, journal)
    with journal.run("evaluation", plan.invocation, header, inputs) as writer:
        run = _Run(forge, plan, writer, start)
        for provider in providers:
            for index, scenario in enumerate(plan.suite.scenarios):
                run.evaluate(provider.name, index, scenario)
    return writer.run_id


def _check(plan: EvaluationPlan, providers: list[Provider], journal: Journal) -> None:
    journal.check_names([provider.name for provider in providers], "the provider")
    journal.check_names([scenario.name for scenario in plan.suite.scenarios], "the scenario")
    checks.unique([manifest.id for manifest in plan.datasets], "the dataset")
    needed = {name for each in plan.suite.scenarios for name in each.required_capabilities}
    for provider in providers:
        if missing := sorted(needed - set(provider.operations)):
            raise WorldForgeError(
                f"provider {provider.name!r} cannot run the suite {plan.suite.suite_id!r}: "
                f"it lacks the capability {', '.join(missing)}"
            )


def _describe(scenario: EvaluationScenario) -> JSONDict:
    return {
        "name": scenario.name,
        "description": scenario.description,
        "required_capabilities": list(scenario.required_capabilities),
    }


class _Run:
    def __init__(
        self, forge: WorldForge, plan: EvaluationPlan, writer: RunWriter, start: JSONDict | None
    ) -> None:
        self._forge = forge
        self._journal = machinery_of(forge).recorder.journal
        self._plan = plan
        self._writer = writer
        self._start = start

    def evaluate(self, provider: str, index: int, scenario: EvaluationScenario) -> None:
        scope = Scope(self._writer, scenario.name, _EPISODE)
        self._commit(kinds.SCENARIO_STARTED, provider, scope, {"index": index})
        positions: list[JSONDict] = []
        blobs: dict[str, BlobRef] = {}
        started = time.perf_counter()
        try:
            payload = self._measure(provider, index, scenario, scope, positions)
            phase = "passed" if payload["passed"] else "failed"
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                raise
            self._writer.flush()  # If it was the log that failed, this ends the run.
            _log.debug("scenario %r of provider %r failed", scenario.name, provider, exc_info=True)
            failure, blobs = log_failure(self._writer, error)
            payload = {"score": 0.0, "passed": False, "metrics": {}, **failure}
            payload["error_source"], phase = _source_of(error, scope), "error"
        duration_ms = (time.perf_counter() - started) * 1000
        payload = {"index": index, **payload, **({"positions": positions} if positions else {})}
        self._commit(kinds.SCENARIO_OUTCOME, provider, scope, payload, phase, duration_ms, blobs)

    def _measure(
        self,
        provider: str,
        index: int,
        scenario: EvaluationScenario,
        scope: Scope,
        positions: list[JSONDict],
    ) -> JSONDict:
        assert scenario.evaluator is not None
        seed = _episode_seed(self._plan.seed, scenario.name, _EPISODE)
        with self._journal.entered(scope), ids_derived_from(seed):
            context = EvaluationContext(
                suite_id=self._plan.suite.suite_id,
                suite=self._plan.suite.name,
                scenario=scenario,
                provider=provider,
                world=self._world_for(provider),
                forge=self._forge,
                index=index,
                seed=seed,
                positions=positions,
            )
            outcome = as_outcome(scenario.evaluator(context), context)
        return {"score": outcome.score, "passed": outcome.passed, "metrics": outcome.metrics}

    def _world_for(self, provider: str) -> World:
        if self._start is None:
            return self._forge.create_world(f"{self._plan.suite.suite_id}-evaluation", provider)
        return World.from_state(self._forge, {**self._start, "provider": provider})

    def _commit(
        self,
        kind: str,
        provider: str,
        scope: Scope,
        payload: JSONDict,
        phase: str | None = None,
        duration_ms: float | None = None,
        blobs: dict[str, BlobRef] | None = None,
    ) -> None:
        """Append and flush, so that a kill loses no outcome and a hang shows where it was."""
        self._writer.append(
            kind,
            payload,
            provider=provider,
            scenario=scope.scenario,
            episode=scope.episode,
            phase=phase,
            duration_ms=duration_ms,
            blobs=blobs,
        )
        self._writer.flush()


def _episode_seed(run_seed: int, scenario: str, episode: int) -> int:
    key = f"{run_seed}:{episode}:{scenario}".encode(errors="backslashreplace")
    return int.from_bytes(sha256(key).digest()[:4])


def _source_of(error: BaseException, scope: Scope) -> str:
    """Say whose fault an error was: the provider's, the suite's code's, or its outcome's."""
    if isinstance(error, InvalidOutcomeError) and error is not scope.last_provider_error:
        return "outcome"
    from_provider = any(cause is scope.last_provider_error for cause in _causes(error))
    return "provider" if from_provider else "suite"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(20):  # Causes can form a cycle.
        if error is None:
            return
        yield error
        error = error.__cause__
