"""Setting up again what an earlier run recorded: its suite, providers and inputs."""

import json
from collections.abc import Sequence

import attrs

from event_store import HOST_PATH, StoredRun
from worldforge_host.discovery.selection import Selection, assign_options
from worldforge_host.evaluation.runner import PreparedEvaluation
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.json_values import JSONDict
from worldforge_host.worlds.forge import WorldForge
from worldforge_host.worlds.world import World


def citing(run: StoredRun) -> JSONDict:
    return {"parent": {"run_id": run.run_id, "log_head": run.head.hash}}


def reference_of(described: JSONDict, flag: str, given: str | None) -> str:
    """Return how to load a provider or suite: as it is given now, or else as it was then."""
    if given:
        return given
    if described["plugin"]:
        return str(described["plugin"])
    if described["source_digest"] and HOST_PATH not in described["target"]:
        return str(described["target"])
    raise WorldForgeError(
        f"the log cannot say where {described.get('id') or described['name']!r} came from, as that "
        f"was Python code or a path of the machine's. Name it with {flag}"
    )


def with_options(
    selections: Sequence[Selection], recorded: Sequence[JSONDict | None], options: Sequence[str]
) -> list[Selection]:
    """Give each selection the options that were recorded for it, and then those given now."""
    completed = []
    for selection, described in zip(assign_options(selections, options), recorded, strict=True):
        kept = described["options"] if described else {}
        for key in described["redacted_options"] if described else ():
            if key not in selection.options:
                raise WorldForgeError(
                    f"the log holds no secrets or host paths, so give this again: "
                    f"--option {selection.alias or selection.addresses[0]}.{key}=VALUE"
                )
        texts = {key: v if isinstance(v, str) else json.dumps(v) for key, v in kept.items()}
        completed.append(attrs.evolve(selection, options=texts | dict(selection.options)))
    return completed


def starting_world(run: StoredRun, forge: WorldForge) -> World | None:
    if "world" in run.start.data().get("redacted", ()):
        raise WorldForgeError(f"the starting world of run {run.run_id} was redacted")
    state = run.document(run.start, "world")
    return None if state is None else World.from_state(forge, state)


def take_over_inputs(run: StoredRun, prepared: PreparedEvaluation) -> None:
    """Let a run cite the datasets of an earlier one, and name its worlds as that did."""
    header = run.start.data()
    prepared.header |= {key: header[key] for key in ("dataset_manifests", "world_name")} | citing(
        run
    )
    prepared.blobs |= {name: run.document(run.start, name) for name in header.get("blobs", ())}
