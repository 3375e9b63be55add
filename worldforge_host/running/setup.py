"""From what a user asks for, by flags or in Python, to an evaluation that is ready to run."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

import attrs

from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.perturbations import PERTURBED_BY, Perturbation
from worldforge_host.plugins.selection import Option, Selection, assign_options
from worldforge_host.providers.forge import WorldForge
from worldforge_host.providers.operations import ACT, ROLLOUT
from worldforge_host.providers.session import Session
from worldforge_host.running.runner import EpisodeExecutor, EvaluationPlan, PreparedEvaluation
from worldforge_host.running.settings import EvaluationSettings
from worldforge_host.suites.suite import load_definition

# The suite that does on recorded episodes what another does in an environment.
ON_A_DATASET = {"control": "imitation"}
_MOST_WORKERS = 1024


class SourceFlags(NamedTuple):
    """`--env` and `--dataset`, which only set a suite's options of those names."""

    env: object
    dataset: object

    def given_to(self, suite: Selection) -> Selection:
        given = {name: value for name, value in self._asdict().items() if value is not None}
        for name in given.keys() & suite.options.keys():
            what = "environment" if name == "env" else "data set"
            raise WorldForgeError(f"give the {what} once: with --{name} or as the option {name}")
        return attrs.evolve(suite, options={**suite.options, **given})

    def suite_like(self, name: str) -> str:
        """Return a standard suite's name or, with a data set, that of its offline counterpart."""
        return ON_A_DATASET.get(name, name) if self.dataset else name


class WorkerFlags(NamedTuple):
    """Where an evaluation's episodes run, as `--workers`, `--executor` and `--scheduler` say."""

    workers: int | None
    executor: str | None
    scheduler: str | None

    def pool(
        self, session: Session, chosen: Sequence[Selection]
    ) -> AbstractContextManager[EpisodeExecutor | None]:
        """Start workers for a suite and its providers. With no flag, this process does the work."""
        if not any(self):
            return nullcontext()
        checks.optional(checks.count_up_to(_MOST_WORKERS))(self.workers, "workers")
        from worldforge_host.running.pool import LOCAL, WorkerPool

        for selection in chosen:  # The command line is logged here, secrets and all.
            session.journal.redactor.learn(selection.options)
        return WorkerPool(
            session,
            chosen,
            executor=self.executor or LOCAL,
            workers=self.workers,
            scheduler=self.scheduler,
        )


@attrs.frozen(kw_only=True)
class EvaluationSetup:
    """Without a `suite`, the providers and the source imply one."""

    suite: Selection | None
    source: SourceFlags
    providers: Sequence[Selection]
    options: Sequence[Option]
    workers: WorkerFlags
    settings: EvaluationSettings
    world: JSONDict | None = None
    forge: WorldForge | None = None
    perturbation: Perturbation | None = None

    @property
    def is_portable(self) -> bool:
        """Whether it names all that it uses, and holds no live object."""
        values = {str(place): one for place, one in enumerate([*self.source, *self.options])}
        selections = [*filter(None, [self.suite]), *self.providers, Selection("", options=values)]
        is_live = (
            self.forge or self.world or callable(self.perturbation and self.perturbation.function)
        )
        return not is_live and all(one.is_portable for one in selections)

    @contextmanager
    def prepared(self, session: Session) -> Iterator[PreparedEvaluation]:
        """Build the suite and the providers. Any workers live until the block ends."""
        possible = [self.suite] if self.suite else list(map(Selection, self._implied_suites()))
        chosen = self.providers or [Selection(self._default_provider(possible[0].name))]
        chosen = assign_options([*possible, *chosen], self.options)
        suites, chosen = chosen[: len(possible)], chosen[len(possible) :]
        # Options for a suite say which is meant. Only workers may be able to build the providers.
        suites = [suite for suite in suites if suite.options] or suites
        is_open, env = suites[1:] and not any(self.workers), self.source.env
        built = (
            session.providers.select(chosen, beside=env if isinstance(env, str) else "")
            if is_open
            else None
        )
        suite = self.source.given_to(_suite_for(session, suites, built))
        if suite.name == "control" and "env" not in suite.options:
            raise WorldForgeError("a policy needs --env, such as Pendulum-v1, or else --dataset")
        if self.perturbation:
            options = {**suite.options, PERTURBED_BY: self.perturbation.as_option()}
            suite = attrs.evolve(suite, options=options)
        definition = load_definition(session.catalog, suite)
        if definition.uses_simulator:
            chosen = _with_simulator_last(chosen)
        with self.workers.pool(session, [suite, *chosen]) as pool:
            if pool:
                names = [selection.alias or selection.name for selection in chosen]
            else:
                names = built or session.providers.select(chosen)
            plan = EvaluationPlan(definition, names, self.settings, self.world, self.forge)
            yield PreparedEvaluation(session, plan, pool)

    def _implied_suites(self) -> list[str]:
        """Return one suite, or a policy's and a world model's if only the providers can tell."""
        source, given_as = self.source, {selection.given_as for selection in self.providers}
        if source.env is not None and source.dataset:
            raise WorldForgeError("give --env or --dataset, not both")
        for_policies = source.suite_like("control")
        if {ROLLOUT.name, ACT.name} <= given_as:
            return ["imagined"]
        if ROLLOUT.name in given_as or (source.dataset and not given_as):
            return ["prediction"]
        if ACT.name in given_as or (source.env is not None and not given_as):
            return [for_policies]
        return [for_policies, "prediction"] if source != (None, None) else ["physics"]

    def _default_provider(self, suite: str) -> str:
        if suite in ("prediction", "mpc"):
            return "copy"
        return "mock" if self.source.env is None else "random"


def _with_simulator_last(chosen: Sequence[Selection]) -> list[Selection]:
    models = [one for one in chosen if one.given_as == ROLLOUT.name]
    policies = [one for one in chosen if one.given_as != ROLLOUT.name]
    if len(models) != 1 or not policies:
        raise WorldForgeError(
            "an imagined run takes one --model, and a --policy or more. Make a run for each "
            "model, and give them all to `wf agreement`"
        )
    return [*policies, *models]


def _suite_for(session: Session, suites: list[Selection], built: list[str] | None) -> Selection:
    """Choose the suite for policies, unless the providers can only run the one for world models."""
    if all(suite.options for suite in suites) and suites[1:]:
        raise WorldForgeError("options are given for two suites. Choose one with --suite")
    offered = [session.providers.get(name).capabilities for name in built or ()]
    are_policies = all("policy" in capabilities for capabilities in offered)
    are_models = all("rollout" in capabilities for capabilities in offered)
    return suites[-1] if are_models and not are_policies else suites[0]
