"""Finding the checkpoints of a sweep by a pattern such as `runs/s{seed}/{step}.pt`."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Sequence

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.ordering import natural_key

_PART = re.compile(r"(\{\w+\}|\*)")


def find_checkpoints(pattern: str) -> dict[str, dict[str, str]]:
    """Return the tags of each matching file or folder, sorted naturally by their fields.

    A field or a `*` matches part of one name. The text that `*` matches is the tag `checkpoint`.
    """
    parts = _PART.split(os.path.expanduser(pattern).rstrip("/"))  # noqa: PTH111 - keeps "./"
    texts, fields = parts[::2], parts[1::2]
    if not fields or any("{" in text or "}" in text for text in texts) or not all(texts[1:-1]):
        raise WorldForgeError(
            f"--checkpoints needs fields with text between them, such as "
            f"runs/s{{seed}}/{{step}}.pt, not {pattern!r}"
        )
    paths = glob.glob("*".join(map(glob.escape, texts)))  # noqa: PTH207 - the pattern may be absolute
    found = {path: tags for path in paths if (tags := _tags_of(path, texts, fields))}
    if not found:
        raise WorldForgeError(f"no file or folder matches {pattern!r}")
    return dict(sorted(found.items(), key=lambda item: list(map(natural_key, item[1].values()))))


def _tags_of(path: str, texts: Sequence[str], fields: Sequence[str]) -> dict[str, str] | None:
    shortest, longest = (
        re.fullmatch(field.join(map(re.escape, texts)), path) for field in ("([^/]+?)", "([^/]+)")
    )
    if shortest is None or longest is None:
        return None
    if shortest.groups() != longest.groups():
        raise WorldForgeError(f"{path} matches the pattern in more than one way")
    values = defaultdict(list)
    for field, value in zip(fields, shortest.groups(), strict=True):
        values[field].append(value)
    stars = values.pop("*", None)
    if any(len(set(found)) > 1 for found in values.values()):
        return None  # A field that comes twice must be the same both times.
    tags = {field.strip("{}"): found[0] for field, found in values.items()}
    return tags | ({"checkpoint": "/".join(stars)} if stars else {})
