"""A report's provenance, where WorldForge 0.5 has it."""

import attrs

from worldforge._retired import attribute_errors
from worldforge_host.core.json_values import digest_json
from worldforge_host.reports.provenance import Provenance

__all__ = ["PROVENANCE_SCHEMA_VERSION", "ProvenanceEnvelope", "digest_payload"]
__getattr__ = attribute_errors(__name__)

ProvenanceEnvelope = Provenance
PROVENANCE_SCHEMA_VERSION = attrs.fields(Provenance).schema_version.default


def digest_payload(payload: object) -> str:
    """Return the digest of a JSON value, as a report's `result_digest` is of its results."""
    return digest_json(payload)
