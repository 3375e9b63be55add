"""The audits of `wf verify` for a bundle on its own, and for a report against the log."""

import glob
import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from jinja2 import UndefinedError

from event_store import HOST_PATH, REDACTED, StoredRun, UnreadableLogError
from event_store.strict import public_text
from worldforge_host.core.errors import MismatchError, WorldForgeError
from worldforge_host.core.files import digest_file
from worldforge_host.core.json_values import JSONDict, digest_json
from worldforge_host.core.ordering import natural_key
from worldforge_host.core.version import __version__
from worldforge_host.core.workspace import BUNDLE_MANIFEST
from worldforge_host.evidence.absent_runs import REMOVED, cited_and_absent
from worldforge_host.evidence.audit import AuditLine, marked_id
from worldforge_host.evidence.bundle_reading import load_bundle
from worldforge_host.evidence.bundles import QUOTED, totals, write_pages, write_runs
from worldforge_host.evidence.importing import REPORT_DIGEST
from worldforge_host.evidence.report_checks import check_against_log, differences
from worldforge_host.evidence.saved_runs import SavedRun, read_object, read_saved_run
from worldforge_host.evidence.scanning import Scan
from worldforge_host.evidence.sources import RunSources
from worldforge_host.log.headers import RunHeader
from worldforge_host.log.runs import checked_run, header_of


def audit_bundle(folder: Path, sources: RunSources) -> Iterator[AuditLine]:
    """Check digests and chains, then build the bundle again from its events and compare."""
    manifest, index, log = load_bundle(folder, sources)
    runs, again = [log.run(run.run_id) for run in index.runs], sources.scratch().root
    is_older = _is_of_an_earlier_version(folder, index.worldforge_version, runs)
    entries = [(log.run(run.run_id), run.is_parent) for run in index.runs]
    rebuilt = write_runs(again, entries, is_full=manifest.get("full") is True)

    unchecked = _check_manifest(folder, manifest, rebuilt, is_older)
    included = _included_files(folder, manifest["files"], [] if is_older else rebuilt["files"])
    files = [*included, *_rebuild_pages(folder, manifest, again)]
    unchecked += [part for name in files for part in _check_file(name, folder, again, is_older)]
    _check_nothing_added(folder, files)
    if manifest["safe_to_attach"] and (found := Scan(folder, included, None).findings):
        if not is_older:
            raise MismatchError(
                f"it is called safe to attach, but {found[0].path} holds {found[0].kind}"
            )
        unchecked.append(f"{BUNDLE_MANIFEST} at $.safe_to_attach")

    for run in runs:
        yield AuditLine("ok", f"{run.run_id}: rebuilt from its events, head {run.head.hash}", run)
    yield from _absent_lines(runs, manifest.get("absent_runs", []), is_older)
    rebuild = f"wf runs import {shlex.quote(str(folder))} --workspace audit && "
    yield from _unchecked_lines(
        unchecked, f"{rebuild}wf evidence --workspace audit --output rebuilt"
    )


def _unchecked_lines(parts: list[str], rebuild: str) -> Iterator[AuditLine]:
    for part in sorted(set(parts)):
        yield AuditLine("UNCHECKED", f"{part} is of another version")
    if parts:
        yield AuditLine("UNCHECKED", f"to rebuild these from the verified events: {rebuild}")


def _absent_lines(
    runs: list[StoredRun], stated: list[JSONDict], is_older: bool
) -> Iterator[AuditLine]:
    """Keep what the events prove apart from what the sender says, which no chain protects."""
    proven, claims = cited_and_absent(runs), {one["run_id"]: one for one in stated}
    for run_id in sorted(proven | claims):
        if claim := claims.get(run_id):
            why = proven.get(run_id, f"the sender says that {claim['why']}")
            state = f"{run_id}: {why} (by the sender's log: {claim['state']})"
            yield AuditLine("BROKEN" if claim["state"] == REMOVED else "absent", state)
        elif is_older:
            yield AuditLine("absent", f"{run_id}: {proven[run_id]}")
        else:
            yield AuditLine("BROKEN", f"{run_id}: {proven[run_id]}, and the manifest hides that")


def _check_manifest(
    folder: Path, manifest: JSONDict, rebuilt: JSONDict, is_older: bool
) -> list[str]:
    """Compare the runs and totals, and return the places that cannot be checked."""
    if manifest.get("findings"):
        _take_redactions(manifest["runs"], rebuilt["runs"])
    expected = {"runs": rebuilt["runs"], **totals(manifest)}
    if "first_triage_step" in manifest and not is_older:
        expected["first_triage_step"] = rebuilt["runs"][0]["first_triage_step"]
    stated = {key: manifest.get(key) for key in expected}
    wrong, superseded = differences(stated, expected, is_older=is_older)
    if wrong:
        raise MismatchError(f"{folder / BUNDLE_MANIFEST} differs from the events at {wrong[0]}")
    return [f"{BUNDLE_MANIFEST} at {place}" for place in superseded]


def _check_nothing_added(folder: Path, files: list[str]) -> None:
    entries = (file for file in folder.rglob("*") if file.is_symlink() or not file.is_dir())
    present = {file.relative_to(folder).as_posix() for file in entries}
    if added := sorted(present - {*files, BUNDLE_MANIFEST}):
        raise MismatchError(
            f"the bundle {folder} holds files that are not its own: {', '.join(added[:10])}"
        )


def _included_files(folder: Path, stated: list[JSONDict], rebuilt: list[JSONDict]) -> list[str]:
    """Return the paths of the bundle's files. Raise if the manifest hides or misstates one."""
    sizes = {file["path"]: file.get("size_bytes") for file in stated if file["included"]}
    listed = {file["path"] for file in stated}
    for entry in rebuilt:
        if (path := entry["path"]) not in listed:
            raise MismatchError(f"the bundle {folder} lacks {path}")
        if path in sizes and sizes[path] != entry["size_bytes"]:
            raise MismatchError(f"{folder / path} is not what the bundle's events give")
    return list(sizes)


def _take_redactions(stated: list[JSONDict], rebuilt: list[JSONDict]) -> None:
    """The sender's scan may have known secrets that this machine does not."""
    for theirs, ours in zip(stated, rebuilt, strict=True):
        for field in (field for field in QUOTED if ours[field]):
            kept = str(theirs.get(field)).replace(HOST_PATH, REDACTED).split(REDACTED)
            pattern = "*".join(map(glob.escape, kept))
            if any(fnmatchcase(text, pattern) for text in (ours[field], public_text(ours[field]))):
                ours[field] = theirs.get(field)


def _is_of_an_earlier_version(folder: Path, version: str, runs: list[StoredRun]) -> bool:
    """Tell whether an earlier version wrote the bundle, and raise if the claim is implausible.

    An earlier version exempts files from the comparison, and no chain protects the manifest.
    """
    stated, manifest = natural_key(version), folder / BUNDLE_MANIFEST
    if stated > natural_key(__version__):
        raise MismatchError(
            f"{manifest} says that version {version} wrote it, so {__version__} cannot vouch for "
            "its reports. Check it with that version"
        )
    for run in runs if version != __version__ else ():
        header = header_of(run, RunHeader)
        if not header.imported and natural_key(header.worldforge_version) > stated:
            raise MismatchError(
                f"{manifest} says that version {version} wrote it, "
                f"but its run {run.run_id} is of {header.worldforge_version}"
            )
    return version != __version__


def _rebuild_pages(folder: Path, manifest: JSONDict, again: Path) -> list[str]:
    try:
        return write_pages(again, manifest)
    except (UndefinedError, LookupError, TypeError) as error:
        raise MismatchError(f"{folder / BUNDLE_MANIFEST} is incomplete: {error}") from None


def _check_file(name: str, folder: Path, again: Path, is_older: bool) -> list[str]:
    """Compare a file with its rebuilt copy, and return the parts that cannot be checked.

    Across versions, only JSON values must stay equal.
    """
    file, rebuilt = folder / name, again / name
    if not file.is_file():
        raise MismatchError(f"the bundle lacks {file}")
    if rebuilt.is_file() and digest_file(file) == digest_file(rebuilt):
        return []
    if is_older and (file.suffix != ".json" or not rebuilt.is_file()):
        return [name]
    if is_older:
        wrong, superseded = differences(read_object(file), read_object(rebuilt), is_older=True)
        if not wrong:
            return [f"{name} at {place}" for place in superseded]
    raise MismatchError(f"{file} is not what the bundle's events give")


def audit_report(file: Path, sources: RunSources) -> Iterator[AuditLine]:
    """Compare a JSON report with its run in the log."""
    saved = read_saved_run(file)
    if saved.document is None or not saved.file.samefile(file):
        raise WorldForgeError(
            f"{file} is not a report; a run directory has one in reports/report.json"
        )
    run = _run_behind(saved, sources)
    unchecked = check_against_log(saved, run) if run.run_id == saved.logged_as else []
    text = f"{file} is the report of run {marked_id(run)}, head {run.head.hash}"
    yield AuditLine("ok", text, run)
    workspace = shlex.quote(str(run.log.path.parent))
    yield from _unchecked_lines(unchecked, f"wf replay {run.run_id} --workspace {workspace}")


def _run_behind(saved: SavedRun, sources: RunSources) -> StoredRun:
    """Return the run that wrote a report, or else the run that was imported from it."""
    if not (places := sources.workspaces_around(saved)):
        raise UnreadableLogError(f"there is no event log at {sources.workspace.log}")
    for log in map(sources.log_of, places):
        if saved.logged_as and log.has_run(saved.logged_as):
            return checked_run(log, saved.logged_as)
        for run_id in log.runs_with(REPORT_DIGEST, digest_json(saved.report)):
            return checked_run(log, run_id)
    saved.check_result_digest()
    what = f"run {saved.logged_as}" if saved.logged_as else "run with this report"
    raise MismatchError(f"{places[0].log} holds no {what}, so nothing vouches for {saved.file}")
