"""The settings of an evaluation. `wf eval`, `evaluate()` and `run_report()` all take these."""

import os
import re
from collections.abc import Mapping
from itertools import islice
from typing import Annotated, Any

import attrs

from worldforge_host.core import checks
from worldforge_host.core.checks import checked, optional
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.log.headers import Requirement
from worldforge_host.providers.operations import checked_num_envs
from worldforge_host.running.requirements import parse_requirement
from worldforge_host.suites.manifests import (
    DatasetManifest,
    load_dataset_manifest,
    parse_dataset_manifest,
)
from worldforge_host.suites.videos import prepare_video

_MOST_SEEDS = 1_000_000


def checked_episodes(value: Any, name: str = "episodes") -> int:
    return checks.count_up_to(_MOST_SEEDS)(value, "episodes")


def checked_record(value: Any, name: str = "record") -> str:
    if value not in ("full", "digests"):
        checks.refuse("record", "full or digests", value)
    return str(value)


def _video(value: Any, name: str) -> str:
    if value not in ("failures", "all"):
        checks.refuse("video", "failures or all", value)
    prepare_video()  # Before a suite imports its simulator.
    return str(value)


def _seeds(value: Any, name: str) -> list[int]:
    given = parse_seeds(value) if isinstance(value, str) else list(islice(value, _MOST_SEEDS + 1))
    if len(given) > _MOST_SEEDS:
        raise WorldForgeError(f"seeds gives more than the limit of {_MOST_SEEDS:,} seeds")
    seeds = checks.list_of(checks.count, may_be_empty=False)(given, "seeds")
    checks.unique(list(map(str, seeds)), "the seed")
    return seeds


def _shard(value: Any, name: str) -> list[int]:
    text = (
        value
        if isinstance(value, str)
        else "/".join(map(str, value if isinstance(value, list | tuple) else ()))
    )
    found = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
    if not found or int(found[1]) >= int(found[2]):
        checks.refuse("shard", "I/N with I from 0 to N - 1, such as 0/8", value)
    return [int(found[1]), int(found[2])]


def _requirements(value: Any, name: str) -> list[Requirement]:
    return [
        one if isinstance(one, Requirement) else parse_requirement(checks.text(one, "require"))
        for one in ([value] if isinstance(value, str) else value or ())
    ]


def _manifest(source: Any, name: str) -> DatasetManifest:
    if isinstance(source, Mapping):
        return parse_dataset_manifest(source, source=name)
    if isinstance(source, str | os.PathLike):
        return load_dataset_manifest(source)
    return checks.instance(DatasetManifest)(source, name)


def _manifests(value: Any, name: str) -> list[DatasetManifest]:
    return checks.list_of(_manifest)(value or [], "dataset_manifests")


@attrs.frozen(kw_only=True, field_transformer=checked)
class EvaluationSettings:
    """Each field takes what a user writes. Without `episodes` or `record`, the suite's applies."""

    seed: Annotated[int, checks.count] = 0
    episodes: Annotated[int | None, optional(checked_episodes)] = None
    seeds: Annotated[Any, optional(_seeds)] = None
    require: Annotated[Any, _requirements] = ()
    baseline: Annotated[str | None, optional(checks.text)] = None
    metric: Annotated[str | None, optional(checks.text)] = None
    until_decided: Annotated[bool, checks.flag] = False
    unpaired: Annotated[bool, checks.flag] = False
    num_envs: Annotated[int, checked_num_envs] = 1
    shard: Annotated[Any, optional(_shard)] = None
    record: Annotated[str | None, optional(checked_record)] = None
    video: Annotated[str | None, optional(_video)] = None
    dataset_manifests: Annotated[Any, _manifests] = ()

    def __attrs_post_init__(self) -> None:
        if self.shard and self.until_decided:
            raise WorldForgeError(
                "a shard sees only its own episodes, so it cannot stop once decided"
            )
        if self.seeds and (self.seed or self.episodes not in (None, len(self.seeds))):
            raise WorldForgeError(
                "seeds gives one episode for each, so leave out seed and episodes"
            )


def parse_seeds(text: str) -> list[int]:
    """Read ranges and lists, such as `0-49,1000`. A range includes both of its ends."""
    seeds: list[int] = []
    for part in text.split(","):
        found = re.fullmatch(r"\s*([0-9]{1,18})\s*(?:[-\u2013]\s*([0-9]{1,18})\s*)?", part)
        if not found or int(found[2] or found[1]) < int(found[1]):
            checks.refuse("--seeds", "numbers and rising ranges, such as 0-49,1000", text)
        span = range(int(found[1]), int(found[2] or found[1]) + 1)
        if len(seeds) + len(span) > _MOST_SEEDS:
            raise WorldForgeError(f"--seeds gives more than the limit of {_MOST_SEEDS:,} seeds")
        seeds += span
    return seeds
