"""Cleaning values before they are appended. The log is permanent, so afterwards is too late."""

import math
import os
import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import Any, Self

import orjson

from event_store.host_paths import HostPaths
from event_store.secret_patterns import (
    REDACTED,
    is_secret,
    names_a_secret,
    url_passwords,
    without_secrets,
)

_MOST_KNOWN_SECRETS = 256
_MOST_CACHED_TEXTS = 4096
_LONGEST_CACHED_TEXT = 512
# A file of pixels is nearly all numbers, and searching those for secrets would take a minute.
_LONGEST_SEARCHED_WHOLE = 100_000
_RUN_OF_NUMBERS = re.compile(r"(,[-+0-9.eE,\[\] \n\t]{64,},)")
_FIELD_NAME = re.compile(r"[a-z_]+")
# A fragment is the store's own, finished JSON.
_ALWAYS_CLEAN = frozenset({bool, int, type(None), orjson.Fragment})
_DIGEST_OR_RUN_ID = re.compile(r"(?:sha256:)?[0-9a-f]{64}|\d{8}T\d{6}Z-[0-9a-f]{8}")
_SHORTEST_UNMISTAKABLE = 8
_JSON_WORDS = ("true", "false", "null", "none")


class Redactor:
    """Removes secrets, URL credentials and queries and, if asked to, host paths.

    A secret that it has once met under a telling name is also removed wherever it turns up bare,
    as it does when a provider quotes its key in an exception.
    """

    def __init__(
        self, host_paths: HostPaths | None = None, vocabulary: Collection[str] = ()
    ) -> None:
        self._host_paths = host_paths
        self._vocabulary = frozenset((*_JSON_WORDS, *vocabulary))
        self._known_secrets: tuple[str, ...] = ()
        self._any_known_secret: re.Pattern[str] | None = None
        self._cleaned: dict[str, str] = {}
        self._harmless: set[bytes] = set()
        self._variables_seen = 0

    @classmethod
    def for_this_host(cls, vocabulary: Collection[str] = ()) -> Self:
        """Return a redactor that knows this machine's paths and its environment's secrets.

        `vocabulary` are the words that the log's readers rely on. They stay words even if
        somebody's password is one of them.
        """
        return cls(HostPaths(), vocabulary)

    def learn(self, settings: Mapping[str, object]) -> None:
        """Remember the secrets among `settings`, however much they look like ordinary words."""
        for name, value in settings.items():
            if isinstance(value, Mapping):
                self.learn(value)
            elif isinstance(value, str):
                for secret in [value] if is_secret(name, value) else url_passwords(value):
                    if len(secret) >= 4:
                        self._remember(secret)

    def hidden_paths_digest(self, value: object) -> str | None:
        """Tell apart JSON values that differ only in paths which redaction makes equal."""
        hidden = self._host_paths and self._host_paths.hidden_in(orjson.dumps(value).decode())
        return f"sha256:{sha256(orjson.dumps(hidden)).hexdigest()}" if hidden else None

    def text(self, text: str) -> str:
        if len(text) > _LONGEST_SEARCHED_WHOLE:
            parts = _RUN_OF_NUMBERS.split(text)
            parts[::2] = map(self._clean, parts[::2])
            return "".join(parts)
        cleaned = self._cleaned.get(text)
        if cleaned is None:
            cleaned = self._clean(text)
            if len(text) <= _LONGEST_CACHED_TEXT:
                if len(self._cleaned) >= _MOST_CACHED_TEXTS:
                    self._cleaned.clear()
                self._cleaned[text] = cleaned
        return cleaned

    def value(self, value: Any, *, secret: bool = False) -> Any:
        """Return a cleaned copy of JSON data. Raise `TypeError` for anything else."""
        kind = type(value)
        if kind in _ALWAYS_CLEAN or (kind is float and math.isfinite(value)):
            return value
        if isinstance(value, str):
            return REDACTED if secret and value else self.text(str.__str__(value))
        if isinstance(value, list):
            return self._list(value, secret)
        if isinstance(value, dict):
            return self._mapping(value, secret)
        if getattr(value, "shape", None) == ():
            is_real = getattr(value.dtype, "kind", None) == "f"
            return self.value(float(value) if is_real else value.item(), secret=secret)
        for number in (int, float):
            if isinstance(value, number) and kind is not number:
                return self.value(number(value))
        raise TypeError(f"{value!r} is not finite" if kind is float else f"found a {kind.__name__}")

    def is_harmless(self, json: bytes) -> bool:
        """Tell from a document's strings alone, without a walk, that `value` would not change it.

        False means only that it might: a string needs cleaning, or could give its neighbour away.
        """
        if b"\\" in json:  # Only without escapes does each quote start or end a string.
            return False
        for string in set(json.split(b'"')[1::2]) - self._harmless:
            text = string.decode()
            if _may_name_a_secret(text) or self.text(text) != text:
                return False
            if len(self._harmless) >= _MOST_CACHED_TEXTS:
                self._harmless.clear()
            if len(text) <= _LONGEST_CACHED_TEXT:
                self._harmless.add(string)
        return True

    def _list(self, items: list[Any], secret: bool) -> list[Any]:
        if numbers := numbers_alone(items):
            copy: list[Any] = orjson.loads(numbers)
            if copy == items:
                return copy
        cleaned, follows_flag = [], False
        for item in items:
            is_flag = type(item) is str and item.startswith("--")
            cleaned.append(self.value(item, secret=secret or (follows_flag and not is_flag)))
            follows_flag = is_flag and "=" not in item and names_a_secret(item)
        return cleaned

    def _mapping(self, mapping: dict[Any, Any], secret: bool) -> dict[str, Any]:
        cleaned: dict[str, Any] = {}
        for key, value in mapping.items():
            if _is_ordinary_field(key):
                cleaned[key] = self.value(value, secret=secret)
            elif isinstance(key, str):
                cleaned[_unused(self._key(key), cleaned)] = self._entry(key, value, secret)
            else:
                raise TypeError(f"found the key {key!r}")
        return cleaned

    def _key(self, key: str) -> str:
        # A field name stays one even if somebody's password happens to be the same word.
        key = str.__str__(key)
        return key if _FIELD_NAME.fullmatch(key) else self.text(key)

    def _entry(self, key: str, value: Any, secret: bool) -> Any:
        if isinstance(value, str) and value and is_secret(key, value):
            self._notice(value)
            return REDACTED
        is_code = type(value) is int and names_a_secret(key)
        if is_code and ("pass" in key.lower() or str(value) in self._known_secrets):
            return REDACTED
        return self.value(value, secret=secret or names_a_secret(key))

    def _clean(self, text: str) -> str:
        if self._host_paths and self._variables_seen != len(os.environ):
            self._notice_environment()
        for password in url_passwords(text):
            self._notice(password)
        if self._any_known_secret:
            if _DIGEST_OR_RUN_ID.fullmatch(text) and text not in self._known_secrets:
                return text
            text = self._any_known_secret.sub(REDACTED, text)
        # Lone surrogates (from undecodable file names, say) cannot be stored as UTF-8.
        text = without_secrets(text.encode(errors="backslashreplace").decode())
        return self._host_paths.remove(text) if self._host_paths else text

    def _notice_environment(self) -> None:
        """Look again whenever it has grown: a plugin may load a .env file."""
        self._variables_seen = len(os.environ)
        for name, value in os.environ.items():
            for secret in [value] if is_secret(name, value) else url_passwords(value):
                self._notice(secret)

    def _notice(self, secret: str) -> None:
        """Remember a secret met in passing, unless removing it everywhere would garble prose."""
        if len(secret) >= _SHORTEST_UNMISTAKABLE and not (secret.isalpha() and secret.islower()):
            self._remember(secret)

    def _remember(self, secret: str) -> None:
        is_word = secret.lower() in self._vocabulary or secret in REDACTED
        if secret not in self._known_secrets and not is_word:
            recent = (*self._known_secrets, secret)
            if len(recent) <= _MOST_KNOWN_SECRETS:
                # Longest first, so that one secret inside another leaves nothing behind.
                self._known_secrets = tuple(sorted(recent, key=len, reverse=True))
                self._any_known_secret = re.compile("|".join(map(_pattern, self._known_secrets)))
                self._cleaned.clear()
                self._harmless.clear()


def numbers_alone(items: Sequence[Any]) -> bytes | None:
    """Return the JSON of nested lists of finite numbers, such as pixels, without a walk."""
    if not items or type(items[0]) not in (int, float, list):
        return None
    try:
        text = orjson.dumps(items)
    except TypeError:
        return None
    return None if b'"' in text or b"null" in text else text


def _pattern(secret: str) -> str:
    """A short secret turns up by chance inside words and numbers, so it must stand alone."""
    if len(secret) >= _SHORTEST_UNMISTAKABLE:
        return re.escape(secret)
    return rf"(?a:(?<!\w)(?<!\d\.){re.escape(secret)}(?!\w))"


@lru_cache(maxsize=4096, typed=True)
def _is_ordinary_field(key: object) -> bool:
    """Tell whether a key needs no cleaning and can hold no secret, as nearly all do."""
    return type(key) is str and bool(_FIELD_NAME.fullmatch(key)) and not _may_name_a_secret(key)


def _may_name_a_secret(text: str) -> bool:
    return names_a_secret(text) or text[-3:].lower() == "key"


def _unused(key: str, taken: Mapping[str, object]) -> str:
    """Keep two keys apart that redaction has made equal."""
    candidate, count = key, 1
    while candidate in taken:
        count += 1
        candidate = f"{key} ({count})"
    return candidate
