"""Continuing an evaluation that was cut short, as a new run that cites it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from event_store import StoredRun
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.runs import header_of, outcomes_of
from worldforge_host.plugins.selection import Selection
from worldforge_host.providers.recorded_setup import (
    require_same,
    require_unchanged,
    with_original_digests,
)
from worldforge_host.providers.session import Session
from worldforge_host.running.runner import EpisodeExecutor, EvaluationPlan, PreparedEvaluation
from worldforge_host.running.settings import EvaluationSettings
from worldforge_host.suites.manifests import load_dataset_manifest
from worldforge_host.suites.suite import load_definition


def plan_from_run(
    run: StoredRun, session: Session, suite: Selection, providers: list[str], **changes: Any
) -> EvaluationPlan:
    """Return a plan with the seeds, episodes and starting world of an earlier run."""
    header = header_of(run, EvaluationHeader)
    if run.start.is_redacted("world"):
        raise WorldForgeError(f"the starting world of run {run.run_id} was redacted")
    settings = EvaluationSettings(
        seed=header.seed,
        episodes=header.episodes,
        seeds=header.seeds,
        require=header.requirements,
        baseline=header.baseline,
        metric=header.compared_metric,
        until_decided=header.until_decided,
        unpaired=header.unpaired,
        record=header.record,
        num_envs=header.num_envs,
        shard=header.shard,
    )
    definition = load_definition(session.catalog, suite)
    world = run.document(run.start, "world")
    return EvaluationPlan(
        definition,
        providers,
        attrs.evolve(settings, **changes),
        world,
        first_episode=header.first_episode,
        only_scenario=header.only_scenario,
    )


def rest_of_evaluation(
    run: StoredRun,
    session: Session,
    selections: Sequence[Selection],
    workers: EpisodeExecutor | None,
) -> PreparedEvaluation:
    old, (suite, *providers) = header_of(run, EvaluationHeader), selections
    # The suite comes first, as in the first attempt and on workers. They may share a file.
    plan = plan_from_run(run, session, suite, old.built_names, video=old.video)
    if not workers:
        session.providers.select(providers)
    prepared = PreparedEvaluation(session, plan, workers)
    new = session.as_stored(prepared.header)
    require_same("the suite", *({"digest of paths": one.hidden_paths} for one in (old, new)))
    for cited in old.cited_files():
        if cited.path and Path(cited.path).is_file():
            now = load_dataset_manifest(cited.path).to_reference()
            require_same(cited.path, {"digest": cited.sha256}, {"digest": now["sha256"]})
    unconfirmed = require_unchanged(run, new, prepared.executor.check_behaviour)
    model = prepared.header.simulator
    prepared.build_on(
        run,
        resumes=True,
        rerun_of=old.rerun_of,
        unconfirmed=unconfirmed,
        name=old.name,
        tags=old.tags,
        suite=with_original_digests(old.suite, prepared.header.suite),
        providers=list(map(with_original_digests, old.providers, prepared.header.providers)),
        simulator=old.simulator and model and with_original_digests(old.simulator, model),
    )
    prepared.finished = {(done.provider, done.index, done.episode) for done, _ in outcomes_of(run)}
    return prepared
