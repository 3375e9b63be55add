"""The provenance envelope that every report carries."""

from typing import Any, Self

import attrs

from event_store import StoredRun
from worldforge_host.core.json_values import JSONDict, canonical_json
from worldforge_host.log.events import InputsMapped
from worldforge_host.log.headers import Citation, GitState, Host, RunHeader
from worldforge_host.log.identity import versions
from worldforge_host.log.origins import ProviderRecord, SuiteRecord
from worldforge_host.log.runs import RunInfo, attempts_of

_CITED_OF_AN_IMPORT = ("source", "report_digest", "result_digest", "original_run_id")
_IF_ANY = ("input_mappings", "git", "packages", "rerun_of", "merged_from", "shard")


@attrs.frozen(kw_only=True)
class Provenance:
    """Where a report came from. `log_head` is the hash of the run's last event.

    Only a run that was imported from a report can lack a version, a digest or a host.
    """

    schema_version: int = 2
    kind: str
    suite_id: str
    suite_version: str | None
    worldforge_version: str
    created_at: str
    command: list[str]
    providers: list[str]
    capabilities: list[str]
    runtime_manifests: JSONDict
    input_digest: str | None
    result_digest: str
    budget_file: JSONDict | None = None
    dataset_manifests: list[JSONDict] = attrs.Factory(list)
    event_count: int
    claim_boundary: str
    metric_semantics: str
    notes: str | None = None
    run_id: str
    log_head: str
    host: Host | None
    plugins: list[JSONDict]
    per_call_evidence: bool = True
    imported: JSONDict | None = None
    resumed_from: str | None = None
    rescored_from: str | None = None
    name: str | None = None
    tags: JSONDict = attrs.Factory(dict)
    seed: int | None = None
    episode_seeds: JSONDict | None = None
    input_mappings: list[JSONDict] = attrs.Factory(list)
    rerun_of: str | None = None
    merged_from: list[JSONDict] = attrs.Factory(list)
    shard: list[int] | None = None
    git: GitState | None = None
    packages: dict[str, str] = attrs.Factory(dict)

    @classmethod
    def of(cls, run: RunInfo[RunHeader], *other_plugins: JSONDict, **specifics: Any) -> Self:
        """Fill in what all kinds of run share, around the fields that are given."""
        providers = run.header.providers
        specifics = {"event_count": run.event_count, **run.lineage} | specifics
        if unconfirmed := run.header.unconfirmed:
            specifics["notes"] = ". ".join(filter(None, [specifics.get("notes"), *unconfirmed]))
        if imported := run.imported:
            cited = {name: getattr(imported, name) for name in _CITED_OF_AN_IMPORT}
            specifics |= imported.provenance | {"per_call_evidence": False, "imported": cited}
        return cls(
            kind=run.kind,
            worldforge_version=run.header.worldforge_version,
            created_at=f"{run.started_at[:19]}+00:00",
            command=run.header.command,
            providers=run.header.provider_names,
            runtime_manifests={
                provider.name: provider.runtime for provider in providers if provider.runtime
            },
            run_id=run.run_id,
            name=run.header.name,
            tags=run.header.tags,
            log_head=run.head,
            host=run.header.host,
            rerun_of=run.header.rerun_of,
            merged_from=list(map(attrs.asdict, run.header.merged_from)),
            shard=getattr(run.header, "shard", None),
            git=run.header.git,
            packages=versions(run.header.packages),
            plugins=[
                *(plugin_record("provider", provider.name, provider) for provider in providers),
                *other_plugins,
            ],
            **specifics,
        )

    def to_dict(self) -> JSONDict:
        """Return the envelope as every JSON report holds it."""
        envelope = attrs.asdict(self)
        return {key: value for key, value in envelope.items() if value or key not in _IF_ANY}


def input_mappings_of(run: StoredRun) -> list[JSONDict]:
    """Return each distinct way in which a provider's inputs were made."""
    events = (event for attempt in attempts_of(run) for event in InputsMapped.all_in(attempt))
    mappings = (
        {
            "provider": event.provider,
            "inputs": [{"input": name, "source": source} for name, source in event.inputs],
            "unused": event.unused,
            "chunk_steps": event.chunk_steps,
        }
        for event in events
    )
    distinct = {(one["provider"], canonical_json(one)): one for one in mappings}
    return [distinct[key] for key in sorted(distinct)]


def budget_reference(cited: Citation | None) -> JSONDict | None:
    return {**cited, "sha256": f"sha256:{cited['sha256']}"} if cited else None


def plugin_record(kind: str, name: str, source: ProviderRecord | SuiteRecord) -> JSONDict:
    keys = ("target", "distribution", "version", "options", "model")
    packages = getattr(source, "packages", None)
    return ({"packages": packages} if packages else {}) | {
        "kind": kind,
        "name": name,
        **{key: getattr(source, key) for key in (*keys, *source.digest_keys)},
    }
