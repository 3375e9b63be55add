"""The digest of the work that an evaluation was asked to do."""

import itertools
from collections import defaultdict
from typing import Any

from worldforge_host.core.ids import GENERATED_ID
from worldforge_host.core.json_values import JSONDict, canonical_json, digest_bytes, digest_json
from worldforge_host.log.converter import to_stored
from worldforge_host.log.headers import EvaluationHeader


def input_digest(header: EvaluationHeader, world: JSONDict | None) -> str:
    """Digest the work that was asked for, and not who was asked to do it."""
    suite = header.suite
    inputs: JSONDict = {
        "suite_id": suite.id,
        "suite": suite.name,
        "scenarios": list(map(to_stored, suite.scenarios)),
        "options": suite.options,
        "world": world and world_digest(world),
        "seed": header.seed,
        "episodes": header.episodes,
        "dataset_manifests": sorted(cited["sha256"] for cited in header.dataset_manifests),
    }
    if header.seeds:
        inputs["seeds"] = header.seeds
    if header.first_episode:
        inputs["first_episode"] = header.first_episode
    if header.hidden_paths:
        inputs["hidden_paths"] = header.hidden_paths
    if suite.files:
        inputs["files"] = [[file.get("option"), file["digest"]] for file in suite.files]
    return digest_json(inputs)


def world_digest(world: JSONDict) -> str:
    """Digest a world with its random ids renumbered, so that equal worlds get equal digests."""
    scene: dict[str, Any] = world["scene"]
    ordered = {
        **world,
        "provider": None,
        "scene": {**scene, "objects": list(scene["objects"].items())},
    }
    numbers: dict[str, int] = defaultdict(itertools.count().__next__)
    text = GENERATED_ID.sub(lambda found: f"#{numbers[found[0]]}", canonical_json(ordered))
    return digest_bytes(text.encode())
