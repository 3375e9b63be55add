"""`evaluate`: in one call from Python, what `wf eval` does."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, cast

from worldforge_host.core import checks
from worldforge_host.log.journal import Invocation
from worldforge_host.log.labels import Labels
from worldforge_host.log.runs import Location
from worldforge_host.plugins.selection import Selection
from worldforge_host.providers.generators import generators_borrowed
from worldforge_host.providers.operations import ACT, ROLLOUT
from worldforge_host.providers.session import Session
from worldforge_host.results.report import EvaluationReport, report_of
from worldforge_host.running.requirements import parse_requirement
from worldforge_host.running.setup import EvaluationSetup, SourceFlags, WorkerFlags, parse_seeds
from worldforge_host.suites.suite import EvaluationSuite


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
    record: Literal["full", "digests"] | None = None,
    name: str | None = None,
    tags: Mapping[str, object] | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    workspace: Location | None = None,
) -> EvaluationReport:
    """Evaluate policies or world models, log every call, and return the report.

    The arguments are the flags of `wf eval`. `policy`, `model` and `provider` each take a function,
    a class, an object or a reference; a list of them; or a dict of them by name. `env` is a
    Gymnasium id, an environment, or a function that makes one. `options` are by `NAME.KEY`.

    The caller's random number generators are left as they were. An episode that fails and a
    requirement that is not met are in the report, and raise nothing.
    """
    labels, session = Labels.checked(name, tags), Session(workspace, timeout=timeout)
    by_operation = {None: provider, ACT.name: policy, ROLLOUT.name: model}
    setup = EvaluationSetup(
        suite=None if suite is None else _selection(suite, None, None),
        source=SourceFlags(env, None if dataset is None else os.fspath(dataset)),
        providers=[
            one for given_as, given in by_operation.items() for one in _selections(given, given_as)
        ],
        options=list(checks.mapping(options or {}, "options").items()),
        workers=WorkerFlags(checks.optional(checks.positive_count)(workers, "workers"), None, None),
        plan={
            "episodes": episodes,
            "seed": seed,
            "seeds": parse_seeds(seeds)
            if isinstance(seeds, str)
            else None
            if seeds is None
            else list(seeds),
            "requirements": list(map(parse_requirement, checks.names(require, "require"))),
            "record": record,
            "baseline": baseline,
            "metric": metric,
            "until_decided": until_decided,
        },
    )
    with generators_borrowed(), setup.prepared(session) as prepared:
        run_id = prepared.run(Invocation(labels=labels))
    return report_of(run_id, session.workspace.root)


def _selections(given: object, given_as: str | None) -> list[Selection]:
    if isinstance(given, dict):
        return [
            _selection(one, checks.text(alias, "a name"), given_as) for alias, one in given.items()
        ]
    several = given if type(given) in (list, tuple) else [] if given is None else [given]
    return [_selection(one, None, given_as) for one in cast("Sequence[object]", several)]


def _selection(given: object, alias: str | None, given_as: str | None) -> Selection:
    if isinstance(given, str):
        return Selection(given, alias, given_as=given_as)
    name = getattr(given, "__name__", type(given).__name__).strip("<>")
    return Selection(name, alias, given_as=given_as, target=given)
