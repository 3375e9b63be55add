"""Writing an evidence bundle: its runs' files, a manifest of them, and pages for people."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from event_store import Redactor, StoredRun
from worldforge_host.benchmark.preset_loading import budget_file_of, build_preset, inputs_file_of
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.files import is_safe_path, shareable_path, write_atomically
from worldforge_host.core.json_values import JSONDict, digest_bytes, indented_json
from worldforge_host.core.outputs import output_folder
from worldforge_host.core.version import __version__
from worldforge_host.core.workspace import BUNDLE_MANIFEST, Workspace
from worldforge_host.evidence.absent_runs import absent_runs
from worldforge_host.evidence.bundle_contents import LOCAL_REASON, NO_FAILURE, BundleContents
from worldforge_host.evidence.saved_runs import read_object
from worldforge_host.evidence.scanning import Scan
from worldforge_host.evidence.sources import FoundRun
from worldforge_host.plugins.catalog import Catalog
from worldforge_host.reports.outcome import Verdict
from worldforge_host.reports.templating import render

# The texts of a run that the pages quote.
QUOTED = ("command", "provider", "operation", "name", "result", "observed_failure", "skip_reason")

_CLAIM_BOUNDARY = (
    "This bundle shows what these runs recorded. It says nothing of physical fidelity, media "
    "quality, safety or performance on a real robot."
)
_SCOPE = (
    "The text in every file was scanned for secrets, signed URLs and host paths. Requests and "
    "responses are included, so check that you may share those, and any images."
)


def write_bundle(
    sources: Sequence[FoundRun],
    workspace: Workspace,
    directory: Path,
    *,
    overwrite: bool = False,
    as_issue: bool = False,
    is_full: bool = False,
    fixtures: Iterable[JSONDict] = (),
) -> JSONDict:
    """Bundle runs with the runs that they cite and their signatures, and return the manifest."""
    if not sources:
        raise WorldForgeError(f"the workspace {workspace.root} holds no runs")
    runs = bundled_runs(sources)
    protected = [workspace.root / "runs", workspace.root / "reports"]
    protected += [source.saved.file for source in sources if source.saved]
    if directory.resolve() == workspace.root.resolve():
        protected.insert(0, workspace.root)
    earlier = _files_of_bundle(directory, as_issue) if overwrite else []
    with output_folder(
        directory, overwrite=overwrite, earlier=earlier, protected=protected
    ) as folder:
        manifest = {
            "schema_version": 1,
            "generated_at": datetime.now(UTC).isoformat(timespec="seconds"),
            "worldforge_version": __version__,
            "source_workspace": shareable_path(workspace.root),
            "fixture_digests": list(fixtures),
            "full": is_full,
            "absent_runs": absent_runs(sources, [run for run, _ in runs]),
            **write_runs(folder, runs, is_full=is_full),
        }
        manifest = _scanned(manifest, folder)
        if as_issue:
            step = manifest["runs"][0]["first_triage_step"]
            manifest |= {"bundle_kind": "issue-run", "issue_template": "issue.md"}
            manifest["first_triage_step"] = step
        write_pages(folder, manifest)
        write_atomically(folder / BUNDLE_MANIFEST, f"{indented_json(manifest)}\n")
    return manifest


def bundled_runs(sources: Sequence[FoundRun]) -> list[tuple[StoredRun, bool]]:
    """Return each run of a bundle, and whether it only comes with another."""
    runs = {source.run.run_id: (source.run, False) for source in sources}
    for other in (run for source in sources for run in (*source.ancestors(), *source.judgements())):
        runs.setdefault(other.run_id, (other, True))
    for signature in (run for source in sources for run in source.signatures()):
        runs.setdefault(signature.run_id, (signature, False))
    return list(runs.values())


def write_runs(folder: Path, runs: Iterable[tuple[StoredRun, bool]], *, is_full: bool) -> JSONDict:
    """Write the runs' files and return their manifest entries. Each item is (run, is_parent)."""
    contents = BundleContents(folder, is_full=is_full)
    for run, is_parent in runs:
        contents.add(run, is_parent=is_parent)
    files = [contents.files[path] for path in sorted(contents.files)]
    listed = {"runs": contents.runs, "files": files, "omitted_blobs": contents.omitted_blobs}
    return listed | totals(listed)


def totals(manifest: JSONDict) -> JSONDict:
    included = sum(file["included"] for file in manifest["files"])
    return {
        "run_count": len(manifest["runs"]),
        "included_count": included,
        "excluded_count": len(manifest["files"]) - included,
        "safe_to_attach": included == len(manifest["files"]) and not manifest.get("findings"),
    }


def _scanned(manifest: JSONDict, folder: Path) -> JSONDict:
    """Mark the files that hold something private, and take that out of what the pages show."""
    redactor = Redactor.for_this_host()
    redactor.learn_environment()
    scan = Scan(folder, [file["path"] for file in manifest["files"] if file["included"]], redactor)
    flagged = {finding.path for finding in scan.findings}
    marks = {"safe_to_attach": False, "local_only": True}
    manifest = manifest | {
        "findings": [finding._asdict() for finding in scan.findings],
        "files": [file | marks if file["path"] in flagged else file for file in manifest["files"]],
    }
    for key, fields in (("runs", QUOTED), ("absent_runs", ("why", "state"))):
        for entry in manifest[key] if flagged or key == "absent_runs" else ():
            entry |= {field: scan.public(entry[field]) for field in fields if entry[field]}
    return manifest | totals(manifest)


def packaged_fixtures() -> list[JSONDict]:
    """Describe the data files of the built-in presets."""
    presets = map(build_preset, Catalog(third_party=False).entries("preset"))
    files = (read(preset) for preset in presets for read in (inputs_file_of, budget_file_of))
    contents = {file.path: file.content for file in files if file}
    return [
        {"path": path, "sha256": digest_bytes(content), "size_bytes": len(content)}
        for path, content in sorted(contents.items())
    ]


def _files_of_bundle(directory: Path, as_issue: bool) -> list[str]:
    if not (directory / BUNDLE_MANIFEST).is_file():
        return []
    manifest = read_object(directory / BUNDLE_MANIFEST)
    if ("issue_template" in manifest) != as_issue:
        raise WorldForgeError(f"{directory} holds another command's bundle, so it is not replaced")
    try:
        paths = [file["path"] for file in manifest["files"] if file["included"]]
    except (KeyError, TypeError):
        raise WorldForgeError(f"{directory / BUNDLE_MANIFEST} lists no files") from None
    pages = ["summary.md", "summary.html"]
    pages += ["issue.md", "issue.html"] if as_issue else []
    return [BUNDLE_MANIFEST, *pages, *filter(is_safe_path, paths)]


def write_pages(folder: Path, manifest: JSONDict) -> list[str]:
    """Write the pages for readers, and return their names."""
    pages = pages_of(manifest)
    for name, text in pages.items():
        write_atomically(folder / name, f"{text}\n")
    return list(pages)


def pages_of(manifest: JSONDict) -> dict[str, str]:
    kinds = ("summary", "issue") if "issue_template" in manifest else ("summary",)
    manifest = {"absent_runs": [], "findings": []} | manifest  # An earlier version wrote neither.
    values = {
        "bundle": manifest,
        "runs": _with_failed_gates(manifest["runs"]),
        "omitted_count": sum(one["reason"] != LOCAL_REASON for one in manifest["omitted_blobs"]),
        "verdict": _verdict_of(manifest),
        "claim": _CLAIM_BOUNDARY,
        "scope": _SCOPE,
    }
    return {
        f"{kind}.{suffix}": render(f"bundle.{suffix}", is_issue=kind == "issue", **values)
        for kind in kinds
        for suffix in ("md", "html")
    }


def _with_failed_gates(runs: list[JSONDict]) -> list[JSONDict]:
    """A run that ended well has still failed, for its reader, if a gate refused it later."""
    unknown = dict.fromkeys(("name", "result", "judged_run_id"))  # To an earlier version.
    shown = {run["run_id"]: unknown | run for run in runs}
    for gate in shown.values():
        if gate["status"] == "failed" and (judged := shown.get(gate["judged_run_id"])):
            refusal = f"The gate {gate['run_id']} did not pass: {gate['observed_failure']}"
            own = judged["observed_failure"]
            judged["observed_failure"] = refusal if own == NO_FAILURE else f"{own}; {refusal}"
            if judged["status"] in ("completed", "passed"):
                judged["status"] = "refused by a gate"
    return list(shown.values())


def _verdict_of(manifest: JSONDict) -> Verdict:
    count = manifest["run_count"]
    detail = f"{count} {'run' if count == 1 else 'runs'} in {manifest['included_count']} files."
    if manifest["safe_to_attach"]:
        return Verdict("neutral", "Safe to attach", detail)
    if excluded := manifest["excluded_count"]:
        detail += f" {excluded} more were left out, so the evidence is not whole."
    if manifest["findings"]:
        detail += " A scan found what may be private, in the places listed here."
    return Verdict("unfinished", "Review before attaching", detail)
