"""The runs of a sweep: each checkpoint, with each value of each option, at each perturbation."""

import functools
import itertools
import json
import math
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
from worldforge_host.running.perturbing import factor_levels

_MOST_RUNS = 100_000
_PIECE = re.compile(r'"(?:[^"\\]|\\.)*+"|.', re.DOTALL)


class Variant(NamedTuple):
    """One run, or what one axis of the sweep contributes to it."""

    tags: Mapping[str, str]
    options: Sequence[Option] = ()
    checkpoint: str | None = None
    perturbation: Perturbation | None = None

    def __str__(self) -> str:
        tags = ", ".join(f"{key}={value}" for key, value in self.tags.items())
        return f"{self.checkpoint} ({tags})" if self.checkpoint else tags

    def joined(self, other: "Variant") -> "Variant":
        return Variant(
            {**self.tags, **other.tags},
            [*self.options, *other.options],
            self.checkpoint or other.checkpoint,
            self.perturbation or other.perturbation,
        )


def parse_lists(flag: str, texts: Iterable[str]) -> dict[str, list[str]]:
    """Read each `NAME=A,B,C`. A comma inside brackets or double quotes is part of a value."""
    found: dict[str, list[str]] = {}
    for text in texts:
        # The path of a function's file may hold `=` too.
        match = flag == "--perturb" and re.fullmatch(r"(.+\.py:\w+)=(.*)", text, re.DOTALL)
        name, values = match.groups() if match else text.partition("=")[::2]
        if name.strip() in found:
            raise WorldForgeError(f"{flag} {name} is given more than once. List its values in one")
        found[name.strip()] = _listed(f"{flag} {name}", values)
    return found


def variants_of(
    checkpoints: Mapping[str, Mapping[str, str]],
    swept: Mapping[str, Any],
    perturbed: Mapping[Any, Any],
) -> list[Variant]:
    """Return every combination. Each clean run comes just before its perturbed ones."""
    axes = [
        [Variant(tags, checkpoint=path) for path, tags in checkpoints.items()] or [Variant({})],
        *(_option_axis(key, swept) for key in swept),
        _perturbation_axis(perturbed),
    ]
    checks.unique([key for axis in axes for key in axis[0].tags], "the tag")
    if math.prod(map(len, axes)) > _MOST_RUNS:
        raise WorldForgeError(f"a sweep can have {_MOST_RUNS:,} runs at most")
    return [functools.reduce(Variant.joined, parts) for parts in itertools.product(*axes)]


def _option_axis(key: str, swept: Mapping[str, Any]) -> list[Variant]:
    """An option's tag is its last name, unless another swept option has the same."""
    ending = key.rpartition(".")[2]
    if names_a_secret(ending):
        raise WorldForgeError(f"{key} is a secret, and a sweep would log its values as tags")
    is_unique = sum(other.rpartition(".")[2] == ending for other in swept) == 1
    tag, values = ending if is_unique else key, _listed(key, swept[key])
    checks.unique(texts := _tags_of(values), f"the value of {key}")
    return [Variant({tag: text}, [(key, value)]) for text, value in zip(texts, values, strict=True)]


def _perturbation_axis(perturbed: Mapping[Any, Any]) -> list[Variant]:
    """Factors vary one at a time, and share one clean run."""
    curves = [factor_levels(key, _listed(str(key), levels)) for key, levels in perturbed.items()]
    checks.unique(factors := [curve[0].factor for curve in curves], "the tag")
    clean = {factor: clean_level(factor) for factor in factors}
    harsher = [one for curve in curves for one in curve if one.level != clean[one.factor]]
    return [Variant(clean), *(Variant({p.factor: p.level}, perturbation=p) for p in harsher)]


def _listed(name: str, values: Any) -> list[Any]:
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


def _tags_of(values: Sequence[object]) -> list[str]:
    """Format values as tags. Absolute paths lose their common prefix, as the log redacts them."""
    plain = [as_json(getattr(value, "__name__", value)) for value in values]
    texts = [one if isinstance(one, str) else json.dumps(one) for one in plain]
    folders = [os.path.dirname(text) for text in texts if text.startswith("/")]  # noqa: PTH120
    shared = os.path.commonpath(folders).rstrip("/") + "/" if folders else ""
    return [text.removeprefix(shared) for text in texts]
