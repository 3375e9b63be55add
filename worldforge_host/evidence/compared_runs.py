"""Prepares a run from a log, a file or a bundle for comparison."""

from worldforge_host.compare.compared import AnyComparedRun
from worldforge_host.core.files import shareable_path
from worldforge_host.core.json_values import digest_bytes
from worldforge_host.evidence.saved_runs import Artifacts, artifact_entry
from worldforge_host.evidence.sources import FoundRun
from worldforge_host.kinds import kind_of


def compared_run(source: FoundRun) -> AnyComparedRun:
    kind, saved = kind_of(source.run), source.saved
    compared_class, replay = kind.comparison_class(source.run), kind.replay_of(source.run)
    paths = replay.manifest["artifact_paths"]
    if replay.run.imported:
        artifacts = Artifacts(**replay.run.imported.artifacts)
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
        path, report_path = (
            shareable_path(saved.directory or saved.file),
            shareable_path(saved.file),
        )
    file = saved.file if saved and saved.document else None
    return compared_class(replay, path, report_path, *artifacts, file)
