"""Dataset manifests, where WorldForge 0.5 has them."""

from worldforge_host import (
    DatasetManifest,
    load_dataset_manifest,
    parse_dataset_manifest,
)

__all__ = [
    "DATASET_MANIFEST_SCHEMA_VERSION",
    "DatasetManifest",
    "load_dataset_manifest",
    "parse_dataset_manifest",
]

DATASET_MANIFEST_SCHEMA_VERSION = 1
