"""The runs of a sweep: each checkpoint, with each value of each option, at each perturbation."""

import itertools
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from event_store import names_a_secret
from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import unwrap_scalar
from worldforge_host.log.perturbations import Perturbation, clean_level
from worldforge_host.plugins.selection import Option
from worldforge_host.portable.option_texts import as_json
from worldforge_host.running.checkpoint_patterns import Match
from worldforge_host.running.perturbing import FactorLevels

_MOST_RUNS = 100_000
_PIECE = re.compile(r'"(?:[^"\\]|\\.)*+"|.', re.DOTALL)


class Variant(NamedTuple):
    """One run. The clean one of each checkpoint and options comes before the perturbed ones."""

    tags: Mapping[str, str]
    options: Sequence[Option] = ()
    checkpoint: str | None = None
    perturbation: Perturbation | None = None

    def __str__(self) -> str:
        tags = ", ".join(f"{key}={value}" for key, value in self.tags.items())
        return f"{self.checkpoint} ({tags})" if self.checkpoint else tags


def parse_lists(flag: str, texts: Iterable[str]) -> dict[str, list[str]]:
    """Read each `NAME=A,B,C`. A comma inside brackets or double quotes is part of a value."""
    found: dict[str, list[str]] = {}
    for text in texts:
        # The path of a function's file may hold `=` too.
        match = (
            re.fullmatch(r"(.+\.py:\w+|[^=]+)=(.*)", text, re.DOTALL)
            if flag == "--perturb"
            else None
        )
        name, values = match.groups() if match else text.partition("=")[::2]
        if name.strip() in found:
            raise WorldForgeError(f"{flag} {name} is given more than once. List its values in one")
        found[name.strip()] = listed(f"{flag} {name}", values)
    return found


def listed(name: str, values: Any) -> list[Any]:
    """Return the values of a factor or an option. From Python, they are any iterable."""
    if isinstance(values, str):
        parts, depth = [""], 0
        for piece in _PIECE.findall(values):
            depth += (piece in "[{(") - (piece in "]})")
            parts[-1:] = [parts[-1], ""] if piece == "," and not depth else [parts[-1] + piece]
        values = [part.strip() for part in parts]
    elif not isinstance(values, Iterable):
        values = [values]
    found = list(map(unwrap_scalar, itertools.islice(values, _MOST_RUNS + 1)))
    if not found or any(isinstance(one, str) and not one for one in found):
        raise WorldForgeError(f"{name} needs values with commas between, as in NAME=1,2,4")
    return found


def option_grid(swept: Mapping[str, Sequence[object]]) -> list[Variant]:
    """Return every combination of the options, each tagged by its last name if that is unique."""
    endings = [key.rpartition(".")[2] for key in swept]
    axes = []
    for (key, values), ending in zip(swept.items(), endings, strict=True):
        if names_a_secret(ending):
            raise WorldForgeError(f"{key} is a secret, and a sweep would log its values as tags")
        tag, texts = ending if endings.count(ending) == 1 else key, _tags_of(values)
        checks.unique(texts, f"the value of {key}")
        axes.append(
            [((tag, text), (key, value)) for text, value in zip(texts, values, strict=True)]
        )
    points = list(itertools.islice(itertools.product(*axes), _MOST_RUNS + 1))
    return [
        Variant(dict(tag for tag, _ in point), [option for _, option in point]) for point in points
    ]


def variants_of(
    matches: Sequence[Match], grid: Sequence[Variant], curves: Sequence[FactorLevels]
) -> list[Variant]:
    """Options make a grid. Factors vary one at a time, and share a clean run."""
    levels = [Variant({curve.factor: clean_level(curve.factor) for curve in curves})]
    levels += [
        Variant({one.factor: one.level}, perturbation=one)
        for curve in curves
        for one in curve.perturbations
    ]
    if max(1, len(matches)) * len(grid) * len(levels) > _MOST_RUNS:
        raise WorldForgeError(f"a sweep can have {_MOST_RUNS:,} runs at most")
    files = [Variant(match.tags, checkpoint=match.path) for match in matches] or [Variant({})]
    checks.unique([*files[0].tags, *grid[0].tags, *(curve.factor for curve in curves)], "the tag")
    return [
        Variant(
            {**file.tags, **point.tags, **level.tags},
            point.options,
            file.checkpoint,
            level.perturbation,
        )
        for file, point, level in itertools.product(files, grid, levels)
    ]


def _tags_of(values: Sequence[object]) -> list[str]:
    """Format values as tags. Absolute paths lose their common prefix, as the log redacts them."""
    plain = [as_json(getattr(value, "__name__", value)) for value in values]
    texts = [one if isinstance(one, str) else json.dumps(one) for one in plain]
    folders = [os.path.dirname(text) for text in texts if text.startswith("/")]  # noqa: PTH120
    shared = os.path.commonpath(folders).rstrip("/") + "/" if folders else ""
    return [text.removeprefix(shared) for text in texts]
