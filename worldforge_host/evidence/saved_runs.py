"""Reports and run directories on disk, as WorldForge 0.5 or this host wrote them."""

from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import attrs

from worldforge_host.core.converter import structure
from worldforge_host.core.errors import MismatchError, WorldForgeError
from worldforge_host.core.files import digest_file, file_inside
from worldforge_host.core.json_files import prefix_errors, read_json_file
from worldforge_host.core.json_values import JSONDict, digest_json
from worldforge_host.log.headers import DemoHeader

# A benchmark's report repeats its inputs.
MAX_REPORT_MEGABYTES = 500
MANIFEST = "run_manifest.json"
REPORT = "reports/report.json"
SUMMARY = "results/summary.json"

_SAFE_SUFFIXES = ("csv", "html", "json", "jsonl", "md", "txt")


class Artifacts(NamedTuple):
    safe: dict[str, JSONDict]
    unsafe_count: int


@attrs.frozen
class SavedRun:
    """A report on disk. `document` is the JSON in `file`, or `None` if that file is missing."""

    file: Path
    document: JSONDict | None
    directory: Path | None = None
    manifest: JSONDict = attrs.Factory(dict)

    @property
    def report(self) -> JSONDict:
        """The report, unwrapped from any `{benchmark, gate}`. If it is missing, the manifest."""
        if self.document is None:
            return self.manifest
        with prefix_errors(self.file):
            return structure(self.document.get("benchmark", self.document), JSONDict)

    @property
    def files(self) -> list[Path]:
        return [self.file, self.directory / MANIFEST] if self.directory else [self.file]

    @property
    def logged_as(self) -> str | None:
        """The id of the logged run that produced this report. Reports of 0.5 have none."""
        if "log_head" in self.manifest:
            return str(self.manifest.get("run_id"))
        provenance = self.report.get("provenance") if self.document else None
        has_head = isinstance(provenance, dict) and "log_head" in provenance
        return str(provenance.get("run_id")) if has_head and provenance else None

    def check_result_digest(self) -> None:
        provenance = self.report.get("provenance")
        stated = provenance.get("result_digest") if isinstance(provenance, dict) else None
        if stated is not None and stated != (found := digest_json(self.report.get("results"))):
            raise MismatchError(
                f"{self.file}: the results were changed after the report was written: their digest "
                f"is {found}, and the result digest that it states is {stated}"
            )

    def artifacts(self) -> Artifacts:
        """Describe the files that the manifest lists. Unsafe references are only counted."""
        if self.directory is None:
            return Artifacts({"json": _described("json", self.file.name, self.file)}, 0)
        listed, safe = self.manifest.get("artifact_paths", {}), {}
        for label, reference in listed.items():
            file = file_inside(self.directory, reference)
            if file and file_inside(self.directory, label) and file.suffix[1:] in _SAFE_SUFFIXES:
                safe[label] = _described(label, reference, file)
        return Artifacts(safe, len(listed) - len(safe))


def read_saved_run(path: Path) -> SavedRun:
    """Read a run directory, given as itself, its manifest or its report; or a report alone."""
    directory = None
    if path.is_dir():
        directory = path
    elif path.name == MANIFEST:
        directory = path.parent
    elif (around := path.absolute().parents[:2][-1]) / REPORT == path.absolute():
        directory = around if (around / MANIFEST).exists() else None
    if directory is None:
        return SavedRun(path, read_object(path))
    manifest = read_object(directory / MANIFEST)
    with prefix_errors(directory / MANIFEST):
        structure(manifest.get("artifact_paths", {}), JSONDict, "$.artifact_paths")
    file = directory / (SUMMARY if manifest.get("kind") == DemoHeader.kind else REPORT)
    return SavedRun(file, read_object(file) if file.exists() else None, directory, manifest)


def read_object(path: Path) -> JSONDict:
    value: Any = read_json_file(path, max_megabytes=MAX_REPORT_MEGABYTES).value
    if not isinstance(value, dict):
        raise WorldForgeError(f"{path}: $: expected an object, found a {type(value).__name__}")
    return value


def artifact_entry(label: str, path: str, size: int | None, digest: str | None) -> JSONDict:
    return {
        "label": label,
        "path": path,
        "suffix": PurePosixPath(path).suffix[1:],
        "exists": digest is not None,
        "size_bytes": size,
        "sha256": digest and digest.removeprefix("sha256:"),
    }


def _described(label: str, path: str, file: Path) -> JSONDict:
    if not file.is_file():
        return artifact_entry(label, path, None, None)
    return artifact_entry(label, path, file.stat().st_size, digest_file(file))
