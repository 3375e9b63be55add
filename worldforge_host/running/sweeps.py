"""A sweep: a run for each checkpoint, option and perturbation, unless it is finished already."""

import gc
import math
import re
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from event_store import LogReader
from worldforge_host.core import checks
from worldforge_host.core.errors import SETUP_ERRORS, CannotPerturbError, WorldForgeError
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.labels import Labels
from worldforge_host.log.perturbations import Perturbation
from worldforge_host.log.runs import attempts_of, checked_run, header_of, opened_run
from worldforge_host.plugins.catalog import SB3_ADVICE
from worldforge_host.plugins.inputs import Inputs
from worldforge_host.plugins.selection import Selection
from worldforge_host.providers.changes import behaviours
from worldforge_host.providers.operations import ACT, ACT_BATCH, POLICY, ROLLOUT
from worldforge_host.providers.session import Session
from worldforge_host.reports.outcome import Outcome
from worldforge_host.results.summary import rows_of_runs, summarise_evaluation
from worldforge_host.running.checkpoint_patterns import find_checkpoints
from worldforge_host.running.factors import INSTRUCTION
from worldforge_host.running.finished_runs import FinishedRuns, matches_plan
from worldforge_host.running.perturbing import control_rate
from worldforge_host.running.runner import PreparedEvaluation
from worldforge_host.running.setup import EvaluationSetup
from worldforge_host.running.variants import Variant, variants_of
from worldforge_host.suites.suite import load_wrapper
from worldforge_host.tables.report import Tabulation
from worldforge_host.tables.settings import TableSettings


class SweptRuns(NamedTuple):
    """`outcomes` has each run by its id, and `failures` says which could not be made."""

    outcomes: dict[str, Outcome]
    failures: list[str]
    table: Tabulation


@attrs.frozen(kw_only=True)
class Sweep:
    """Each run gets a session of its own, so that its model is gone before the next.

    `launch` makes a prepared run and returns its id, and `say` tells the user how far the sweep is.
    """

    setup: EvaluationSetup
    labels: Labels
    checkpoints: str | None
    swept: Mapping[str, Any]
    perturbed: Mapping[Any, Any]
    force: bool
    new_session: Callable[[], AbstractContextManager[Session]]
    launch: Callable[[PreparedEvaluation, Labels], str]
    say: Callable[[str], object]

    def run(self) -> SweptRuns:
        """Make the runs. If one could not be made, raise once the others are in the log."""
        done = self.attempt()
        if done.failures:
            others = "The sweep's other runs are in the log."
            raise WorldForgeError("\n".join([*done.failures, others]))
        return done

    def attempt(self) -> SweptRuns:
        """Make the runs that can be made, and raise only if there is none."""
        checkpoints = {} if self.checkpoints is None else find_checkpoints(self.checkpoints)
        first = next(iter(checkpoints), None)
        setup = self._with_one_provider(Path(first)) if first else self.setup
        variants = variants_of(checkpoints, self.swept, self.perturbed)
        return attrs.evolve(self, setup=setup)._attempt(variants)

    def _attempt(self, variants: Sequence[Variant]) -> SweptRuns:
        checks.unique([*self.labels.tags, *variants[0].tags], "the tag")
        name = self.labels.name or self._default_name()
        labels = [Labels.checked(name, {**self.labels.tags, **one.tags}) for one in variants]
        if self.perturbed:
            self._rehearse([one for one in variants if one.checkpoint == variants[0].checkpoint])

        with self.new_session() as session:
            workspace = session.workspace
        finished = None if self.force else FinishedRuns(workspace.log, name)
        run_ids, failures, errors, clean = [], [], [], None
        for number, (variant, own) in enumerate(zip(variants, labels, strict=True), 1):
            self.say(f"{name}, {number} of {len(variants)}: {variant}")
            clean = clean if variant.perturbation else None
            try:
                run_ids.append(
                    self._evaluate(_measured(variant, clean, workspace.root), own, finished)
                )
                clean = clean if variant.perturbation else run_ids[-1]
            except SETUP_ERRORS as error:
                errors.append(type(error)(*error.args))  # Its stack trace would keep the model.
                failures.append(f"{variant} could not be evaluated: {error}")
                self.say(f"error: {error}")
        if not run_ids:
            raise errors[0]

        with LogReader(workspace.log) as log:
            runs = [checked_run(log, run_id) for run_id in run_ids]
            outcomes = {run.run_id: summarise_evaluation(run).outcome for run in runs}
            settings = TableSettings(metrics=[*filter(None, [self.setup.settings.metric])])
            return SweptRuns(outcomes, failures, Tabulation(rows_of_runs(runs), settings, failures))

    def _with_one_provider(self, checkpoint: Path) -> EvaluationSetup:
        """Put the provider that gets the checkpoints first. It may be one that claims them."""
        given = self.setup.providers
        # Beside a policy, a world model stays the same for all checkpoints.
        models = [one for one in given if one.given_as == ROLLOUT.name] if given[1:] else []
        own = [one for one in given if one not in models]
        if not given:
            with self.new_session() as session:
                claim = session.catalog.claim(checkpoint)
            own = [Selection(claim[0])] if claim else []
        if len(own) != 1:
            advice = f". {SB3_ADVICE}" if checkpoint.suffix == ".zip" and not given else ""
            raise WorldForgeError(
                f"--checkpoints goes with one --policy, --model or --provider{advice}"
            )
        return attrs.evolve(self.setup, providers=[*own, *models])

    def _default_name(self) -> str:
        given = self.setup.providers
        is_one = self.checkpoints is not None or len(given) == 1
        name = _address(given[0]).rpartition("/")[2] if is_one else "sweep"
        return name if re.fullmatch(r"(?!latest$|\d{8})\w[^\\]{0,99}", name) else "sweep"

    def _rehearse(self, variants: Sequence[Variant]) -> None:
        """Refuse what cannot apply. Any other fault is reported for the run that has it."""
        levels = {str(one.perturbation): one.perturbation for one in variants if one.perturbation}
        perturbations = list(levels.values())
        env = self.setup.source.env
        for one in perturbations:
            if one.function and hasattr(env, "step") and not isinstance(env, type):
                raise CannotPerturbError(
                    f"{one} could change your environment for all later runs. "
                    "Give a function that makes a new one"
                )
            if isinstance(one.function, str):
                load_wrapper(one.function, Inputs())
            elif not one.function and control_rate(one.level) and self.setup.settings.num_envs > 1:
                raise CannotPerturbError(f"{one}: a batch's latency is not one robot's")
        for clean in (one for one in variants if not one.perturbation):
            try:
                self._begin_episode(clean, perturbations)
            except SETUP_ERRORS as error:
                if isinstance(error, CannotPerturbError):
                    raise

    def _begin_episode(self, clean: Variant, perturbations: Sequence[Perturbation]) -> None:
        with self._prepared(clean) as (_, prepared):
            own = [one.name for one in prepared.header.providers if one.options.get(INSTRUCTION)]
            if own and Perturbation("blank", INSTRUCTION) in perturbations:
                raise CannotPerturbError(
                    f"{own[0]} would keep its own option instruction. Give it to the suite"
                )
            prepared.executor.rehearse(prepared.start, perturbations)

    def _evaluate(self, variant: Variant, labels: Labels, finished: FinishedRuns | None) -> str:
        # Nothing identifies a live object, which may have been trained in between.
        finished = finished if self._setup_of(variant).is_portable else None
        with self._prepared(variant) as (session, prepared):
            planned = session.as_stored(prepared.header)
            earlier = finished and finished.candidate(planned, labels.tags)
            if not earlier:
                return self.launch(prepared, labels)
            with LogReader(session.workspace.log) as log:
                run, check = log.run(earlier), prepared.executor.check_behaviour
                found = behaviours(run, planned, check) if matches_plan(run, planned) else None
            if found is None:
                return self.launch(prepared, labels)
        if any(behaviour.change for behaviour in found.values()):
            del session, prepared, check  # The check has used its model, so the run gets a new one.
            return self._evaluate(variant, labels, None)

        for name, behaviour in found.items():
            if behaviour.doubt:
                self.say(behaviour.caveat(name))
        self.say(f"skipped: run {earlier} did the same")
        return earlier

    @contextmanager
    def _prepared(self, variant: Variant) -> Iterator[tuple[Session, PreparedEvaluation]]:
        gc.collect()
        with self.new_session() as session, self._setup_of(variant).prepared(session) as prepared:
            yield session, prepared

    def _setup_of(self, variant: Variant) -> EvaluationSetup:
        options = [*self.setup.options, *variant.options]
        if variant.checkpoint:
            options.append(f"{_address(self.setup.providers[0])}.checkpoint={variant.checkpoint}")
        return attrs.evolve(self.setup, options=options, perturbation=variant.perturbation)


def _address(provider: Selection) -> str:
    return provider.alias or provider.addresses[0]


def _measured(variant: Variant, clean: str | None, workspace: Path) -> Variant:
    """Turn `measured@HZ` into the whole control steps that pass in each policy's median call."""
    delay = variant.perturbation
    if (
        delay is None
        or delay.function
        or delay.factor != "delay"
        or not (rate := control_rate(delay.level))
    ):
        return variant
    if clean is None:
        raise WorldForgeError("there is no clean run to measure the latency in")
    asking = (
        "kind = 'provider.call' AND phase = 'success' AND operation IN (?, ?, ?) AND provider = ?"
    )
    steps, operations = {}, (ACT.name, ACT_BATCH.name, POLICY.name)
    with opened_run(clean, workspace) as run:
        for name in header_of(run, EvaluationHeader).provider_names:
            rows = (
                row
                for one in attempts_of(run)
                for row in one.select("duration_ms", asking, *operations, name)
            )
            if not (durations := [duration for (duration,) in rows]):
                raise WorldForgeError(
                    f"the clean run has no call of {name} as a policy, to be timed"
                )
            steps[name] = math.floor(statistics.median(durations) * rate / 1000)
    return variant._replace(perturbation=delay._replace(steps=steps))
