"""Continuing an evaluation that was cut short, as a new run that cites it."""

from pathlib import Path

from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.runs import header_of, outcomes_of
from worldforge_host.providers.recorded_setup import (
    require_same,
    require_unchanged,
    with_original_digests,
)
from worldforge_host.running.recorded_runs import RecordedSetup
from worldforge_host.running.runner import PreparedEvaluation
from worldforge_host.suites.manifests import load_dataset_manifest


def prepare_resume(setup: RecordedSetup) -> PreparedEvaluation:
    run, old = setup.run, header_of(setup.run, EvaluationHeader)
    prepared = setup.prepared(setup.plan(video=old.video))
    new = setup.session.as_stored(prepared.header)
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
