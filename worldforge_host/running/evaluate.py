"""`evaluate`: in one call from Python, what `wf eval` does."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, Literal, cast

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
from worldforge_host.running.settings import EvaluationSettings
from worldforge_host.running.setup import EvaluationSetup, SourceFlags, WorkerFlags
from worldforge_host.suites.suite import EvaluationSuite

if TYPE_CHECKING:
    from worldforge_host.boxes.world import World


def evaluate(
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
    name: str | None = None,
    tags: Mapping[str, object] | None = None,
    num_envs: int = 1,
    workers: int | None = None,
    executor: str | None = None,
    scheduler: str | None = None,
    python: Mapping[str, Location] | None = None,
    timeout: float | None = None,
    load_timeout: float | None = None,
    workspace: Location | None = None,
    forge: WorldForge | None = None,
    world: "World | None" = None,
) -> EvaluationReport:
    """Evaluate policies or world models, log every call, and return the report.

    The arguments are the flags of `wf eval`. `policy`, `model` and `provider` each take a function,
    a class, an object, a reference or a model's file; a list of them; or a dict of them by name.
    `env` is a Gymnasium id, an environment, or a function that makes one. `options` are by
    `NAME.KEY`, and `python` has an interpreter for each `NAME`.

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
    session = (
        forge.session if forge else Session(workspace, timeout=timeout, load_timeout=load_timeout)
    )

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
            record=record,
            video=video,
            dataset_manifests=dataset_manifests,
        ),
        world=start,
        forge=forge,
    )
    invocation = Invocation(labels=Labels.checked(name, tags))
    imports = remember_imports()
    try:
        with preserving_rng_state(), setup.prepared(session) as prepared:
            run_id = prepared.run(invocation)
    finally:
        unload_since(imports)
        if not forge:
            session.providers.close()
    return report_of(run_id, session.workspace.root)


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
