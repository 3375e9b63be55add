"""From found runs to a comparison or a regression verdict."""

from collections.abc import Sequence

from worldforge_host.api.replays import replay_of
from worldforge_host.evidence.sources import Source
from worldforge_host.inputs.saved_runs import Artifacts, artifact_entry
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.files import shown_path
from worldforge_host.model.json_values import digest_bytes
from worldforge_host.projections.compared import ComparedRun, check_comparable
from worldforge_host.projections.regression import Regression
from worldforge_host.projections.runs import DEMO


def regression_between(runs: Sequence[ComparedRun], tolerance: float) -> Regression:
    if len(runs) != 2:
        raise WorldForgeError(f"a regression check takes two runs, not {len(runs)}")
    check_comparable(runs)
    return Regression(runs[0], runs[1], tolerance)


def compared_run(source: Source) -> ComparedRun:
    if source.run.start.operation not in ("evaluation", "benchmark", DEMO):
        kind = source.run.start.operation
        raise WorldForgeError(f"run {source.run.run_id} cannot be compared: its kind is {kind!r}")
    replay, saved = replay_of(source.run), source.saved
    paths = replay.manifest["artifact_paths"]
    if replay.run.imported:
        artifacts = Artifacts(**replay.run.imported["artifacts"])
    else:
        contents = {label: f"{text}\n".encode() for label, text in replay.artifacts().items()}
        rebuilt = {
            label: artifact_entry(label, paths[label], len(content), digest_bytes(content))
            for label, content in contents.items()
        }
        artifacts = Artifacts(rebuilt, saved.artifacts().unsafe_count if saved else 0)
    path = f"runs/{replay.run.run_id}"
    report_path = f"{path}/{paths['json']}"
    if saved:
        path, report_path = shown_path(saved.directory or saved.file), shown_path(saved.file)
    return ComparedRun(replay.subject, replay.manifest, path, report_path, *artifacts)
