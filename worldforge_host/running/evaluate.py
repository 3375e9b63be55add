"""`evaluate`: in one call from Python, what `wf eval` does."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import closing, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, cast, overload

from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.log.journal import Invocation
from worldforge_host.log.labels import Labels
from worldforge_host.log.runs import Location
from worldforge_host.plugins.selection import Selection, with_claims, with_pythons
from worldforge_host.portable.generators import preserving_rng_state
from worldforge_host.portable.loading import remember_imports, unload_since
from worldforge_host.providers.forge import WorldForge, starting_state
from worldforge_host.providers.operations import ACT, ROLLOUT
from worldforge_host.providers.session import Session
from worldforge_host.results.report import EvaluationReport, report_of
from worldforge_host.running.runner import PreparedEvaluation
from worldforge_host.running.settings import EvaluationSettings
from worldforge_host.running.setup import EvaluationSetup, SourceFlags, WorkerFlags
from worldforge_host.suites.suite import EvaluationSuite

if TYPE_CHECKING:
    from worldforge_host.boxes.world import World
    from worldforge_host.running.sweep_report import SweepReport


@overload
def evaluate(*, checkpoints: Location, **settings: Any) -> "SweepReport": ...
@overload
def evaluate(*, sweep: Mapping[str, Any], **settings: Any) -> "SweepReport": ...
@overload
def evaluate(*, perturb: Mapping[Any, Any], **settings: Any) -> "SweepReport": ...
@overload
def evaluate(**settings: Any) -> EvaluationReport: ...
def evaluate(  # type: ignore[misc]
    *,
    env: object = None,
    dataset: Location | None = None,
    policy: object = None,
    model: object = None,
    provider: object = None,
    suite: str | EvaluationSuite | None = None,
    options: Mapping[str, object] | None = None,
    episodes: int | None = None,
    seed: int = 0,
    seeds: Iterable[int] | str | None = None,
    require: str | Sequence[str] = (),
    baseline: str | None = None,
    metric: str | None = None,
    until_decided: bool = False,
    unpaired: bool = False,
    record: Literal["full", "digests"] | None = None,
    video: Literal["failures", "all"] | None = None,
    dataset_manifests: Sequence[Any] | None = None,
    checkpoints: Location | None = None,
    sweep: Mapping[str, Any] | None = None,
    perturb: Mapping[Any, Any] | None = None,
    force: bool = False,
    name: str | None = None,
    tags: Mapping[str, object] | None = None,
    num_envs: int = 1,
    shard: str | tuple[int, int] | None = None,
    workers: int | None = None,
    executor: str | None = None,
    scheduler: str | None = None,
    python: Mapping[str, Location] | None = None,
    timeout: float | None = None,
    load_timeout: float | None = None,
    workspace: Location | None = None,
    forge: WorldForge | None = None,
    world: "World | None" = None,
) -> "EvaluationReport | SweepReport":
    """Evaluate policies or world models, log every call, and return the report.

    The arguments are the flags of `wf eval`. `policy`, `model` and `provider` each take a function,
    a class, an object, a reference or a model's file; a list of them; or a dict of them by name.
    `env` is a Gymnasium id, an environment, or a function that makes one. `options` are by
    `NAME.KEY`, and `python` has an interpreter for each `NAME`.

    With `checkpoints`, `sweep` or `perturb`, it makes many runs and returns a `SweepReport`. The
    last two have a list for each option or factor, as in `perturb={"delay": [1, 2]}`.

    A `forge` supplies the workspace, the timeouts and its registered providers. Each episode
    starts from its own copy of `world`, if one is given.

    The caller's random number generators, `sys.path` and own modules are left as they were. An
    episode that fails and a requirement that is not met are in the report, and raise nothing. An
    evaluator that returns something invalid raises `WorldForgeError`, once the run is in the log.
    """
    start = None if world is None else starting_state(world)
    forge = forge or (None if world is None else cast("WorldForge", world.forge))
    if forge and (workspace or timeout or load_timeout):
        raise WorldForgeError("with a forge, give workspace and timeouts to WorldForge()")
    new_session = partial(Session, workspace, timeout=timeout, load_timeout=load_timeout)
    session = forge.session if forge else new_session()

    by_operation = {None: provider, ACT.name: policy, ROLLOUT.name: model}
    chosen = [one for flag, given in by_operation.items() for one in _selections(given, flag)]
    pythons = [f"{key}={path}" for key, path in checks.mapping(python or {}, "python").items()]
    setup = EvaluationSetup(
        suite=None if suite is None else _selection(suite, None, None),
        source=SourceFlags(env, None if dataset is None else os.fspath(dataset)),
        providers=with_pythons(with_claims(chosen, session.catalog), pythons),
        options=list(checks.mapping(options or {}, "options").items()),
        workers=WorkerFlags(
            checks.optional(checks.positive_count)(workers, "workers"), executor, scheduler
        ),
        settings=EvaluationSettings(
            seed=seed,
            episodes=episodes,
            seeds=seeds,
            require=require,
            baseline=baseline,
            metric=metric,
            until_decided=until_decided,
            unpaired=unpaired,
            num_envs=num_envs,
            shard=shard,
            record=record,
            video=video,
            dataset_manifests=dataset_manifests,
        ),
        world=start,
        forge=forge,
    )
    labels, imports = Labels.checked(name, tags), remember_imports()
    try:
        with preserving_rng_state():
            if checkpoints is None and sweep is None and perturb is None:
                with setup.prepared(session) as prepared:
                    run_id = _launch(prepared, labels)
                return report_of(run_id, session.workspace.root)

            from worldforge_host.running.sweep_report import SweepReport
            from worldforge_host.running.sweeps import Sweep

            done = Sweep(
                setup=setup,
                labels=labels,
                checkpoints=None if checkpoints is None else os.fspath(checkpoints),
                swept=checks.mapping(sweep or {}, "sweep"),
                perturbed=checks.instance(Mapping)(perturb or {}, "perturb"),  # type: ignore[type-abstract]
                force=force,
                new_session=lambda: nullcontext(session) if forge else closing(new_session()),
                launch=_launch,
                say=logging.getLogger("worldforge").info,
            ).run()
    finally:
        unload_since(imports)
        if not forge:
            session.close()
    return SweepReport([*done.outcomes], done.table, session.workspace.root)


def _launch(prepared: PreparedEvaluation, labels: Labels) -> str:
    return prepared.run(Invocation(labels=labels))


def _selections(given: object, given_as: str | None) -> list[Selection]:
    if given is None:
        return []
    named: list[tuple[str | None, object]]
    if isinstance(given, dict):
        named = [(checks.text(alias, "a name"), one) for alias, one in given.items()]
    elif isinstance(given, list | tuple | Set | Iterator):
        named = [(None, one) for one in given]
    else:
        named = [(None, given)]
    if not named:
        raise WorldForgeError("a list of providers must not be empty")
    return [_selection(one, alias, given_as) for alias, one in named]


def _selection(given: object, alias: str | None, given_as: str | None) -> Selection:
    if isinstance(given, str | os.PathLike):
        return Selection(os.fspath(given), alias, given_as=given_as)
    name = getattr(given, "__name__", type(given).__name__).strip("<>")
    return Selection(name, alias, given_as=given_as, target=given)
