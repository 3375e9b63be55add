"""The files that a bundle holds for its runs. All come from the log, which is already redacted."""

import base64
from collections.abc import Iterable, Iterator
from pathlib import Path

import orjson

from event_store import Blob, OmittedBlobError, StoredRun, blobs_of
from worldforge_host.core.files import digest_file, is_safe_path
from worldforge_host.core.json_files import MEGABYTE
from worldforge_host.core.json_values import JSONDict, digest_bytes, indented_json
from worldforge_host.evidence.saved_runs import Artifacts
from worldforge_host.evidence.signatures import signature_files
from worldforge_host.kinds import PLAIN_KIND, headline_in, kind_listed_as, kind_of, manifest_of
from worldforge_host.log.headers import GATES, CitedFile, EvaluationHeader, RunHeader
from worldforge_host.log.local import local_digests
from worldforge_host.log.runs import info_of
from worldforge_host.reports.kinds import RunKind
from worldforge_host.reports.manifests import WHOLE_STATUSES

LARGEST_INCLUDED = MEGABYTE
NO_FAILURE = "None: the run finished without a failure."

_MOST_FAILURES_NAMED = 10

_TOO_LARGE = f"larger than {LARGEST_INCLUDED:,} bytes"
LOCAL_REASON = "it holds paths of the machine that made the run"
_NOT_LOGGED = "the log does not hold it"
_FOLDER_OF = {
    "input_file": "inputs",
    "budget_file": "budgets",
    "dataset-manifest": "dataset-manifests",
}


def events_path(run_id: str) -> str:
    return f"events/{run_id}.jsonl"


def blobs_path(run_id: str) -> str:
    return f"events/{run_id}.blobs.jsonl"


class BundleContents:
    """Writes runs into a folder, and gathers the manifest's entries for them."""

    def __init__(self, folder: Path, *, is_full: bool) -> None:
        self._is_full = is_full
        self.runs: list[JSONDict] = []
        self.files: dict[str, JSONDict] = {}
        self.omitted_blobs: list[JSONDict] = []
        self._folder = folder
        self._cited: dict[str, str] = {}
        self._needed: set[str] = set()

    def add(self, run: StoredRun, *, is_parent: bool) -> None:
        kind = kind_of(run)
        replay, info = kind.replay_of(run) if kind.replay else None, info_of(run, kind.header)
        manifest, source = manifest_of(run), f"runs/{run.run_id}"
        texts = replay.files() if replay else {"run_manifest.json": f"{indented_json(manifest)}\n"}
        for name, text in texts.items():
            self._add_text(f"{source}/{name}", f"{source}/{name}", "run-artifact", text.encode())
        self._needed.update(replay.needed_blobs(run) if replay else ())
        self._add_cited_files(run, info.header)
        for path, content in signature_files(run):
            self._add_text(path, source, "signature", content)
        if info.imported:
            self._add_lost_artifacts(Artifacts(**info.imported.artifacts), manifest)
        # Payloads stay the text that was hashed. The chain needs every event, however many.
        rows = (row._asdict() for row in run.events())
        self._add(events_path(run.run_id), source, "events", _json_lines(rows))
        self._add(blobs_path(run.run_id), source, "events", _json_lines(self._blobs(run)))
        copied = ("run_id", "kind", "status", "command", "provider", "operation", "log_head")
        judged = info.header.parent if info.kind in GATES else None
        self.runs.append(
            {
                **{key: manifest[key] for key in (*copied, "per_call_evidence")},
                **info.lineage,
                "name": info.header.name,
                "result": _result(manifest, info.header),
                "judged_run_id": judged.run_id if judged else None,
                **_triage(
                    manifest,
                    kind_listed_as(manifest["kind"]),
                    list(replay.failures()) if replay else _refusal(manifest),
                ),
                "skip_reason": manifest["result_summary"].get("skip_reason"),
                "validation_errors": [],
                "source_path": source,
                "is_parent": is_parent,
            }
        )

    def _blobs(self, run: StoredRun) -> Iterator[JSONDict]:
        local = local_digests(run)
        for blob in blobs_of(run):
            reason = LOCAL_REASON if blob.digest in local else _why_left_out(blob)
            is_wanted = self._is_full and reason not in (LOCAL_REASON, _NOT_LOGGED)
            if reason and not is_wanted and blob.digest not in self._needed:
                size = None if blob.content is None else len(blob.content)
                entry = {"digest": blob.digest, "size_bytes": size, "reason": reason}
                self.omitted_blobs.append({"run_id": run.run_id, **entry})
            elif blob.content is not None:
                yield {"digest": blob.digest, **_encoded(blob.content)}

    def _add_cited_files(self, run: StoredRun, header: RunHeader) -> None:
        for cited in header.cited_files():
            source, path = self._place_of(cited)
            try:
                value = run.document(run.start, cited.blob)
            except OmittedBlobError:
                value = None
            if isinstance(value, dict):
                value = f"{indented_json(value)}\n".encode()
            self._add_text(path, source, cited.kind, value)

    def _place_of(self, cited: CitedFile) -> tuple[str, str]:
        """Return a cited file's source and bundle path.

        A host path or a clash gets a digest name.
        """
        digest, source = cited.sha256.removeprefix("sha256:"), cited.path or ""
        path = f"{_FOLDER_OF[cited.kind]}/{source.removesuffix('.json')}.json"
        if not is_safe_path(source):
            source = f"<host-local:{_FOLDER_OF[cited.kind]}>"
        elif is_safe_path(path) and self._cited.setdefault(path, digest) == digest:
            return source, path
        return source, f"{_FOLDER_OF[cited.kind]}/{_short(digest)}.json"

    def _add_lost_artifacts(self, listed: Artifacts, manifest: JSONDict) -> None:
        """List what an imported manifest refers to and a replay cannot rebuild."""

        folder, kind = f"runs/{manifest['run_id']}/artifacts", "artifact-reference"
        for label, entry in listed.safe.items():
            if label not in manifest["artifact_paths"]:
                self._list(f"{folder}/{label}", entry["path"], kind, _NOT_LOGGED)
        for number in range(1, listed.unsafe_count + 1):
            self._list(f"{folder}/unsafe-{number}", "<unsafe>", kind, "the reference is unsafe")

    def _add_text(self, path: str, source: str, kind: str, content: bytes | None) -> None:
        if self.files.get(path, {}).get("included"):
            return
        if content is None:
            self._list(path, source, kind, _NOT_LOGGED)
        elif len(content) > LARGEST_INCLUDED and not self._is_full:
            self._list(path, source, kind, _TOO_LARGE, digest_bytes(content), len(content))
        else:
            self._add(path, source, kind, [content])

    def _add(self, path: str, source: str, kind: str, chunks: Iterable[bytes]) -> None:
        file = self._folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("wb") as stream:
            stream.writelines(chunks)
        self._list(path, source, kind, None, digest_file(file), file.stat().st_size)

    def _list(
        self,
        path: str,
        source: str,
        kind: str,
        why_not: str | None,
        digest: str | None = None,
        size: int | None = None,
    ) -> None:
        self.files[path] = {
            "path": path,
            "source": source,
            "kind": kind,
            "included": why_not is None,
            "safe_to_attach": why_not is None,
            "local_only": why_not is not None,
            "reason": why_not,
            "sha256": digest,
            "size_bytes": size,
        }


def _encoded(content: bytes) -> dict[str, str]:
    try:
        return {"text": content.decode()}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(content).decode()}


def _short(digest: str) -> str:
    """Shorten a digest to a safe file name. An imported report may cite any text as a digest."""
    return "".join(filter(str.isalnum, digest))[:12]


def _why_left_out(blob: Blob) -> str | None:
    if blob.content is None:
        return _NOT_LOGGED
    if len(blob.content) > LARGEST_INCLUDED:
        return _TOO_LARGE
    try:
        return "binary" if blob.is_array or "\0" in blob.content.decode() else None
    except UnicodeDecodeError:
        return "binary"


def _json_lines(values: Iterable[object]) -> Iterator[bytes]:
    return (orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE) for value in values)


def _result(manifest: JSONDict, header: RunHeader) -> str | None:
    """Return the run's headline, with whatever limits its meaning."""
    parts: list[object] = [headline_in(manifest)]
    if isinstance(header, EvaluationHeader):
        parts += [
            header.shard and f"only shard {manifest['shard']}",
            header.merged_from and f"merged from {len(header.merged_from)} shards",
            header.imagined_by and f"imagined by {header.imagined_by}",
            header.perturbation and f"perturbed by {header.perturbation}",
        ]
    return "; ".join(str(part) for part in parts if part) or None


def _refusal(manifest: JSONDict) -> list[str]:
    detail = manifest["result_summary"].get("detail")
    return [detail] if detail and manifest["status"] == "failed" else []


def _triage(manifest: JSONDict, kind: RunKind, failures: list[str]) -> JSONDict:
    """Say what was expected, what happened, and where to look first."""
    if manifest["status"] not in WHOLE_STATUSES:
        failures.insert(0, f"the run's status is {manifest['status']}")
    elif manifest["status"] == "failed" and not failures:
        failures.append(kind.failed)
    named = "; ".join(failures[:_MOST_FAILURES_NAMED])
    if len(failures) > _MOST_FAILURES_NAMED:
        named += f"; and {len(failures) - _MOST_FAILURES_NAMED} more"
    step = (kind if failures else PLAIN_KIND).first_step
    return {
        "expected_signal": kind.expected,
        "observed_failure": named or NO_FAILURE,
        "first_triage_step": step.format(run=f"runs/{manifest['run_id']}"),
    }
