"""The name and tags that a user gives a run, to find it by."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError

_LONGEST = 100


class Labels(NamedTuple):
    name: str | None = None
    tags: Mapping[str, str] = {}

    @classmethod
    def checked(cls, name: object, tags: Mapping[str, object] | None) -> Self:
        """Validate a name and tags. The name must not look like an id, path, flag or `latest`."""
        if name is not None:
            name = _short(name, "a run's name")
            if re.search(r"^latest$|^\d{8}(T|$)|^[-.]|[/\\]", name):
                raise WorldForgeError(
                    f"the name {name!r} would be taken for a run id, a path, a flag or `latest`"
                )
        given = checks.mapping(tags or {}, "tags")
        texts = {
            _short(key, "a tag's key"): _short(str(given[key]), f"the tag {key}") for key in given
        }
        return cls(name, texts)

    @classmethod
    def from_flags(cls, name: str | None, tags: Sequence[str] | None) -> Self:
        """Read `--name` and each `--tag KEY=VALUE`."""
        pairs = [tag.partition("=") for tag in tags or ()]
        if bare := [key for key, equals, _ in pairs if not equals]:
            checks.refuse("--tag", "KEY=VALUE", bare[0])
        checks.unique([key.strip() for key, _, _ in pairs], "the tag")
        return cls.checked(name, {key: value for key, _, value in pairs})

    def matches(self, name: str | None, tags: Mapping[str, str]) -> bool:
        """Tell whether a run has all of these tags and, if one is set, this name."""
        return self.name in (None, name) and self.tags.items() <= tags.items()


def _short(value: object, what: str) -> str:
    text = checks.text(value, what)
    if len(text) > _LONGEST or not text.isprintable():
        checks.refuse(what, f"one line of at most {_LONGEST} visible characters", value)
    return text
