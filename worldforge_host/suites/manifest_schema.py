"""The rules of a dataset manifest."""

import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import attrs

from worldforge_host.core import checks
from worldforge_host.core.checks import checked, list_of, optional
from worldforge_host.core.converter import OpenRecord, structure
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_files import MEGABYTE, prefix_errors
from worldforge_host.core.json_values import JSONDict, digest_bytes

_FIXTURE_SUFFIXES = (".json", ".jsonl", ".csv", ".txt", ".md")
_LOCATOR_OF_KIND = {"local-fixture": "path", "remote-reference": "uri", "host-asset": "asset_id"}
_LOOKS_LIKE_A_PATH = re.compile(r"[/\\~]|\.\.?[/\\]|[A-Za-z]:[/\\]|file:")
_trimmed = checks.unqualified(checks.text)


@attrs.frozen(field_transformer=checked)
class _Provenance(OpenRecord):
    source: Annotated[str, _trimmed]
    version: Annotated[str, _trimmed]
    owner: Annotated[str, _trimmed]


@attrs.frozen
class _Privacy(OpenRecord):
    classification: Literal["public", "restricted", "sensitive"]
    contains_personal_data: bool


@attrs.frozen
class _Safety(OpenRecord):
    reviewed: bool
    contains_sensitive_capability_data: bool
    contains_robot_logs: bool


@attrs.frozen(field_transformer=checked)
class _Entry(OpenRecord):
    kind: Literal["local-fixture", "remote-reference", "host-asset"]
    id: Annotated[str, _trimmed]
    description: Annotated[str, _trimmed]
    sha256: Annotated[str, _trimmed]
    license: Annotated[str | None, optional(_trimmed)] = None
    path: Annotated[str | None, optional(_trimmed)] = None
    uri: Annotated[str | None, optional(_trimmed)] = None
    asset_id: Annotated[str | None, optional(_trimmed)] = None
    metadata: JSONDict = attrs.Factory(dict)


@attrs.frozen(field_transformer=checked)
class _Manifest(OpenRecord):
    schema_version: Literal[1]
    provenance: _Provenance
    privacy: _Privacy
    safety: _Safety
    entries: list[_Entry]
    id: Annotated[str, _trimmed]
    name: Annotated[str, _trimmed]
    description: Annotated[str, _trimmed]
    license: Annotated[str, _trimmed]
    host_acquisition_steps: Annotated[list[str], list_of(_trimmed, may_be_empty=False)]
    metadata: JSONDict = attrs.Factory(dict)


def checked_manifest(payload: Any, root: Path) -> JSONDict:
    """Check a parsed manifest and its local files, and return the form that its digest covers."""
    manifest = structure(payload, _Manifest)
    if not manifest.entries:
        raise WorldForgeError("$.entries: there must be at least one entry")
    checks.unique([entry.id for entry in manifest.entries], "$.entries: the id")
    for index, entry in enumerate(manifest.entries):
        with prefix_errors(f"$.entries[{index}]"):
            _check_entry(entry, root)
    document = attrs.asdict(manifest, filter=lambda _, value: value is not None)
    # These three keep keys that the host does not know.
    for section in ("provenance", "privacy", "safety"):
        document[section] = payload[section] | document[section]
    return document


def _check_entry(entry: _Entry, root: Path) -> None:
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", entry.sha256):
        checks.refuse("sha256", "'sha256:' and 64 lower-case hex digits", entry.sha256)
    locator = _LOCATOR_OF_KIND[entry.kind]
    if getattr(entry, locator) is None:
        raise WorldForgeError(f"a {entry.kind} needs the key {locator!r}")
    if entry.path and entry.kind != "local-fixture":
        raise WorldForgeError(f"a {entry.kind} must not have a path")
    if entry.path:
        _check_fixture(entry.path, entry.sha256, root)
    if entry.uri and not _is_bare_https(entry.uri):
        raise WorldForgeError("uri must be https://HOST/PATH, with no user, query or fragment")
    if entry.asset_id and _LOOKS_LIKE_A_PATH.match(entry.asset_id):
        raise WorldForgeError("asset_id must name the asset, not give its path on a host")


def _is_bare_https(uri: str) -> bool:
    try:
        parts = urlsplit(uri)
    except ValueError:
        return False
    has_extras = "@" in parts.netloc or "?" in uri or "#" in uri
    return parts.scheme == "https" and bool(parts.hostname) and not has_extras


def _check_fixture(path: str, expected_digest: str, root: Path) -> None:
    relative = PurePosixPath(path)
    if re.search(r"^[/~]|[\\:\0]", path) or ".." in relative.parts:
        checks.refuse("path", "relative, with '/' between its parts and no '..'", path)
    if relative.suffix.lower() not in _FIXTURE_SUFFIXES:
        checks.refuse("path", f"a file ending in {', '.join(_FIXTURE_SUFFIXES)}", path)
    try:
        file = (root / relative).resolve()
        if not file.is_relative_to(root):
            raise WorldForgeError(f"{path} leads out of the root folder")
        if not file.is_file():
            raise WorldForgeError(f"{path} does not exist; it is looked for under {root}")
        if file.stat().st_size > MEGABYTE:
            raise WorldForgeError(f"{path} is larger than the limit of 1 MB")
        found = digest_bytes(file.read_bytes())
    except OSError as error:
        raise WorldForgeError(f"{path} cannot be read: {error.strerror}") from None
    if found != expected_digest:
        raise WorldForgeError(f"{path} does not match its sha256; its bytes give {found}")
