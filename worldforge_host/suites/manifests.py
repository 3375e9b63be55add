"""Dataset manifests: a checked statement of what data a run relies on. Nothing is ever fetched."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import attrs

from worldforge_host.core.json_files import prefix_errors, read_json_file
from worldforge_host.core.json_values import JSONDict, digest_json, plain, plain_object

MAX_MANIFEST_MEGABYTES = 20

_CITED_KEYS = {
    "privacy": ("classification", "contains_personal_data"),
    "safety": ("reviewed", "contains_sensitive_capability_data", "contains_robot_logs"),
}


@attrs.frozen
class DatasetManifest:
    """A checked dataset manifest, from `load_dataset_manifest` or `parse_dataset_manifest`."""

    _document: JSONDict
    _location: JSONDict = attrs.field(factory=dict, eq=False, repr=False)

    @property
    def id(self) -> str:
        """The data set's id, which is unique within a run."""
        return str(self._document["id"])

    def to_dict(self) -> JSONDict:
        """Return the manifest in the form that its digest covers."""
        return plain_object(self._document, "$")

    def to_reference(self) -> JSONDict:
        """Return what a report's provenance says of this manifest."""
        document = self._document
        return {
            **{key: document[key] for key in ("schema_version", "id", "name", "license")},
            **{
                part: {key: document[part][key] for key in keys}
                for part, keys in _CITED_KEYS.items()
            },
            "sha256": digest_json(document),
            "entry_count": len(document["entries"]),
            "host_owned": True,
            **self._location,
        }


def parse_dataset_manifest(
    payload: Mapping[str, Any],
    *,
    source: str = "the dataset manifest",
    root: str | PathLike[str] | None = None,
) -> DatasetManifest:
    """Check parsed JSON. Errors name it `source`; local fixtures are looked for under `root`."""
    from worldforge_host.suites.manifest_schema import checked_manifest

    with prefix_errors(source):
        return DatasetManifest(checked_manifest(plain(payload, "$"), Path(root or ".").resolve()))


def load_dataset_manifest(
    path: str | PathLike[str], *, root: str | PathLike[str] | None = None
) -> DatasetManifest:
    """Read and check a manifest file. `root` defaults to the working directory."""
    payload = read_json_file(path, max_megabytes=MAX_MANIFEST_MEGABYTES).value
    manifest = parse_dataset_manifest(payload, source=str(path), root=root)
    file, base = Path(path).resolve(), Path(root or ".").resolve()
    if file.suffix == ".json" and file.is_relative_to(base):
        return attrs.evolve(manifest, location={"path": file.relative_to(base).as_posix()})
    return attrs.evolve(manifest, location={"local_only": True})
