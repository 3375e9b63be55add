"""The strict rule, for text that leaves its owner: whatever might be private is taken to be.

It depends on no machine, so a report that uses it is the same wherever it is rebuilt.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from event_store.host_paths import HostPaths
from event_store.secret_names import is_secret, names_a_secret
from event_store.secret_patterns import REDACTED, without_likely_secrets

_LONG_WORD = re.compile(r"(?<![A-Za-z\d])(?<!sha256:)[A-Za-z\d]{20,}+")
_TOKEN = re.compile(r"(?:sha256:)?[\w+/-]{20,}+")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_DIGEST = re.compile(r"[0-9a-f]{64}")
_SWITCH = re.compile(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])")
_PASSWORD = re.compile(r"[^\s/.,:{\[]{10,200}")


def random_words(text: str) -> Iterator[str]:
    """Yield each token that holds a long random word. A key may have `/`, `+` or `-` in it."""
    return (token for token in _TOKEN.findall(text) if any(map(_is_key, _LONG_WORD.findall(token))))


def _is_key(word: str) -> bool:
    """A key switches between cases and digits more often than a name in CamelCase does."""
    is_mixed = len(_SWITCH.findall(word)) >= 5 or 3 * len(_SYLLABLE.findall(word)) > len(word)
    return is_mixed and not _DIGEST.fullmatch(word)


def is_like_a_password(setting: str) -> bool:
    """A setting is seldom random for any other reason, so a shorter one counts."""
    return bool(_PASSWORD.fullmatch(setting)) and len(_SWITCH.findall(setting)) >= 4


def holds_a_secret(key: str, value: object) -> bool:
    if isinstance(value, str):
        return value not in ("", REDACTED) and is_secret(key, value)
    return type(value) is int and value >= 1000 and names_a_secret(key)


@lru_cache(maxsize=4096)
def private_kind(text: str) -> str | None:
    """Say what a text holds that the patterns for messages would remove, if it holds any."""
    if without_likely_secrets(text) != text:
        return "a secret, or a URL with a query"
    return "a host path" if _any_hosts_paths().remove(text) != text else None


def public_text(text: str) -> str:
    for word in random_words(text):
        text = text.replace(word, REDACTED)
    return _any_hosts_paths().remove(without_likely_secrets(text))


def public_entry(key: str, value: Any) -> Any:
    """Return a value of a mapping, unless its key shows it to be a secret."""
    is_container = isinstance(value, dict | list) and value and names_a_secret(key)
    return REDACTED if is_container or holds_a_secret(key, value) else value


@cache
def _any_hosts_paths() -> HostPaths:
    return HostPaths(of_this_host=False)
