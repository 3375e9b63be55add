"""Redacts values before they are appended to the log, which cannot be edited afterwards.

There are two rules. *Data* (requests, responses, metrics) must stay reproducible, so only
unmistakable secrets are removed. From *messages and settings*, anything that might be a secret is
removed, and so are host paths.
"""

import copy
import math
import os
import re
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from hashlib import sha256
from itertools import chain, takewhile
from typing import Any, Self

import orjson

from event_store.host_paths import HostPaths
from event_store.known_secrets import SHORTEST_UNMISTAKABLE, KnownSecrets
from event_store.secret_names import is_secret, is_secret_key, may_name_a_secret, names_a_secret
from event_store.secret_patterns import (
    REDACTED,
    named_secrets,
    url_passwords,
    without_likely_secrets,
    without_unmistakable_secrets,
)

_MOST_CACHED_TEXTS = 4096
_LONGEST_CACHED_TEXT = 512
_LONGEST_SECRET = 10_000
# Each secret slows redaction. Those of options and the environment are remembered regardless.
_MOST_FOUND_SECRETS = 256
_FIELD_NAME = re.compile(r"[a-z_]+")
_LETTER_AND_DIGIT = re.compile(r"(?=\D*\d)[^A-Za-z]*[A-Za-z]")
_ALWAYS_CLEAN = frozenset({bool, int, type(None)})
_NUMBERS = frozenset({bool, int, float})
_SWITCHES = ("true", "false", "null", "none", "enabled", "disabled", "required", "optional")


class Redactor:
    """Removes secrets and, optionally, host paths.

    `text` and `value` are for messages and settings, `data_text` and `data` for data. The redactor
    remembers each secret and also removes it where it appears without its key, as when a provider
    quotes it in an exception. `revision` increases with each new secret.
    """

    def __init__(
        self,
        host_paths: HostPaths | None = None,
        vocabulary: Collection[str] = (),
        data_fields: Collection[str] = (),
        name_lists: Collection[str] = (),
    ) -> None:
        self.revision = 0
        self._host_paths = host_paths
        self._vocabulary = frozenset((*_SWITCHES, *vocabulary))
        self._data_fields = frozenset(data_fields)
        self._name_lists = frozenset(name_lists)
        self._certain_secrets = KnownSecrets()
        self._likely_secrets = KnownSecrets()
        self._cleaned_messages: dict[str, str] = {}
        self._cleaned_data: dict[str, str] = {}
        self._variables_seen = 0

    @classmethod
    def for_this_host(
        cls,
        vocabulary: Collection[str] = (),
        data_fields: Collection[str] = (),
        name_lists: Collection[str] = (),
    ) -> Self:
        """Return a redactor that knows this machine's paths and its environment's secrets.

        `vocabulary` lists words that the log's readers rely on: they are kept even if they equal a
        password. `data_fields` are the payload keys that hold data. `name_lists` are keys, at any
        depth, whose lists hold only names and never a name-value pair.
        """
        return cls(HostPaths(), vocabulary, data_fields, name_lists)

    def learn(self, settings: Mapping[str, object]) -> None:
        """Remember the secrets among `settings`, however much they look like ordinary words."""
        for name, value in settings.items():
            if isinstance(value, Mapping):
                self.learn(value)
            elif isinstance(value, list):
                for item in value:
                    self.learn({name: item})
            elif isinstance(value, str):
                for secret in _secrets_in(name, value):
                    if len(secret) >= 4:
                        self._remember(secret, self._certain_secrets)

    def learn_environment(self) -> None:
        """Remember the secrets in environment variables. Only a `for_this_host` redactor does."""
        if self._host_paths is None:
            return
        self._variables_seen = len(os.environ)
        for name, value in list(os.environ.items()):
            for secret in _secrets_in(name, value):
                is_mixed = len(secret) >= 6 and _LETTER_AND_DIGIT.match(secret)
                if is_mixed or len(secret) >= SHORTEST_UNMISTAKABLE:
                    self._remember(secret, self._certain_secrets)

    def keeping_paths(self) -> Self:
        """Return a redactor that knows the same secrets, and leaves host paths as they are."""
        self.learn_environment()
        other = copy.copy(self)
        other._host_paths, other._cleaned_messages, other._cleaned_data = None, {}, {}
        return other

    def hidden_paths_digest(self, value: object) -> str | None:
        """Digest the host paths in `value`, so that settings stay distinct after redaction."""
        hidden = self._host_paths and self._host_paths.hidden_in(orjson.dumps(value).decode())
        return f"sha256:{sha256(orjson.dumps(hidden)).hexdigest()}" if hidden else None

    def payload(self, payload: Mapping[str, Any]) -> dict[str, Any]:
        """Return a cleaned copy of an event's payload, each field by its own rule."""
        if self._data_fields.isdisjoint(payload):
            return self._mapping(payload, False)
        cleaned: dict[str, Any] = {}
        for key, value in payload.items():
            is_data = key in self._data_fields
            cleaned |= {key: self.data(value)} if is_data else self._mapping({key: value}, False)
        return cleaned

    def text(self, text: str) -> str:
        """Clean a message or a setting."""
        return self._cleaned_messages.get(text) or self._clean(
            text, self._clean_message, self._cleaned_messages
        )

    def excerpt(self, text: str, length: int) -> str:
        """Clean the start of a message of any size, and cut it to `length` and an ellipsis."""
        self.learn_environment()
        enough = length + _LONGEST_SECRET
        cleaned = self.text(text[:enough])
        if len(text) > enough:
            # A truncated secret is not recognised, so keep only the prefix that a longer excerpt
            # shares.
            later = self.text(text[: enough + _LONGEST_SECRET])
            pairs = zip(cleaned[:length], later, strict=False)
            cleaned = "".join(one for one, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        elif len(cleaned) <= length:
            return cleaned
        return f"{cleaned[:length]}…"

    def value(self, value: Any, *, secret: bool = False) -> Any:
        """Return a cleaned copy of JSON settings. Raise `TypeError` for what is not JSON."""
        if type(value) in _ALWAYS_CLEAN:
            return value
        if isinstance(value, str):
            return REDACTED if secret and value else self.text(str.__str__(value))
        if isinstance(value, list):
            return self._list(value, secret)
        if isinstance(value, dict):
            return self._mapping(value, secret)
        return _number(value)

    def data_text(self, text: str) -> str:
        """Clean a text that is data."""
        return self._cleaned_data.get(text) or self._clean(
            text, without_unmistakable_secrets, self._cleaned_data
        )

    def data(self, value: Any) -> Any:
        """Return a cleaned copy of JSON data. Raise `TypeError` for what is not JSON."""
        revision, cleaned = self.revision, self._data(value)
        # Redact again if a secret was learned: it may also appear earlier, without its key.
        return cleaned if revision == self.revision else self._data(value)

    def data_entries(self, mapping: Mapping[Any, Any]) -> dict[str, Any]:
        """Redact a mapping's keys, and the values under secret keys. This does not recurse."""
        entries: dict[str, Any] = {}
        for key, value in mapping.items():
            cleaned = _unused(_clean_key(key, self.data_text), entries)
            entries[cleaned] = self.data_under(key, value)
        return entries

    def data_under(self, key: str, value: object) -> object:
        """Return `value` itself, unless `key` is one of the few that always hold a secret."""
        if not is_secret_key(key) or _cannot_be_secret(value):
            return value
        if isinstance(value, str):
            self._learn_if_distinctive(value, is_certain=True)
        return REDACTED

    def _data(self, value: Any) -> Any:
        if type(value) in _ALWAYS_CLEAN:
            return value
        if isinstance(value, str):
            return self.data_text(str.__str__(value))
        if isinstance(value, list):
            numbers = numeric_list_json(value)
            return orjson.loads(numbers) if numbers else [self._data(item) for item in value]
        if isinstance(value, dict):
            return {key: self._data(item) for key, item in self.data_entries(value).items()}
        return _number(value)

    def _list(self, items: list[Any], secret: bool) -> list[Any]:
        if numbers := numeric_list_json(items):
            copied: list[Any] = orjson.loads(numbers)
            return copied
        cleaned, previous = [], ""
        for item in items:
            word = item if type(item) is str else ""
            follows_secret_name = _follows_secret_name(previous, word, is_pair=len(items) == 2)
            cleaned.append(self.value(item, secret=secret or follows_secret_name))
            previous = word
        return cleaned

    def _mapping(self, mapping: Mapping[Any, Any], secret: bool) -> dict[str, Any]:
        cleaned: dict[str, Any] = {}
        for key, value in mapping.items():
            if key in self._name_lists and isinstance(value, list):
                cleaned[key] = [self.value(name, secret=secret) for name in value]
            elif _is_ordinary_field(key):
                cleaned[key] = self.value(value, secret=secret)
            else:
                name = _unused(_clean_key(key, self.text), cleaned)
                cleaned[name] = self._entry(key, value, secret)
        return cleaned

    def _entry(self, key: str, value: Any, secret: bool) -> Any:
        if isinstance(value, str):
            if value and is_secret(key, value):
                self._learn_if_distinctive(value, is_certain=False)
                return REDACTED
            return self.value(value, secret=secret)
        is_code = type(value) is int and names_a_secret(key)
        if is_code and ("pass" in key.lower() or str(value) in self._certain_secrets):
            return REDACTED
        return self.value(value, secret=secret or names_a_secret(key))

    def _clean(self, text: str, rule: Callable[[str], str], cache: dict[str, str]) -> str:
        if self._host_paths and self._variables_seen != len(os.environ):
            self.learn_environment()  # A plugin may have loaded a .env file.
        for password in url_passwords(text):
            self._learn_if_distinctive(password, is_certain=True)
        cleaned = rule(self._certain_secrets.remove_from(text))
        # Lone surrogates (from undecodable file names, say) cannot be stored as UTF-8.
        if not cleaned.isascii():
            cleaned = cleaned.encode(errors="backslashreplace").decode()
        if len(text) <= _LONGEST_CACHED_TEXT:
            if len(cache) >= _MOST_CACHED_TEXTS:
                cache.clear()
            cache[text] = cleaned
        return cleaned

    def _clean_message(self, text: str) -> str:
        text = without_likely_secrets(self._likely_secrets.remove_from(text))
        return self._host_paths.remove(text) if self._host_paths else text

    def _learn_if_distinctive(self, secret: str, *, is_certain: bool) -> None:
        """Remember a secret found while redacting, unless it is short or an ordinary word."""
        secret = secret.strip()
        is_word = secret.isalpha() and secret.islower()
        if SHORTEST_UNMISTAKABLE <= len(secret) <= _LONGEST_SECRET and not is_word:
            in_data_too = is_certain and _LETTER_AND_DIGIT.match(secret)
            among = self._certain_secrets if in_data_too else self._likely_secrets
            if len(among) < _MOST_FOUND_SECRETS:
                self._remember(secret, among)

    def _remember(self, secret: str, among: KnownSecrets) -> None:
        is_word = secret.lower() in self._vocabulary or secret in REDACTED
        if not is_word and among.add(secret):
            self._cleaned_messages.clear()
            self._cleaned_data.clear()
            self.revision += 1


def numeric_list_json(items: list[Any]) -> bytes | None:
    """Return the JSON of evenly nested lists of finite numbers, or `None` for anything else.

    This is a fast path for values such as pixels.
    """
    level = items
    kinds = set(map(type, level))
    for _ in range(32):
        if kinds != {list}:
            break
        kinds = set(map(type, chain.from_iterable(level)))
        if kinds == {list}:
            level = list(chain.from_iterable(level))
    if not kinds <= _NUMBERS:
        return None
    try:
        text = orjson.dumps(items)
    except TypeError:  # An integer is too large.
        return None
    return None if b"null" in text else text


def _secrets_in(name: str, value: str) -> list[str]:
    """Return the secrets in a setting, stripped: a value from a file often ends in a newline."""
    if not is_secret(name, value):
        within = filter(_LETTER_AND_DIGIT.match, named_secrets(value))
        return url_passwords(value) + [one for one in within if len(one) >= SHORTEST_UNMISTAKABLE]
    scheme, _, token = value.strip().partition(" ")
    return [token if scheme.lower() in ("bearer", "basic", "token") and token else value.strip()]


def _number(value: Any) -> Any:
    kind = type(value)
    if kind in _ALWAYS_CLEAN or (kind is float and math.isfinite(value)):
        return value
    if getattr(value, "shape", None) == ():
        return _number(float(value) if getattr(value.dtype, "kind", None) == "f" else value.item())
    for number in (int, float):
        if isinstance(value, number) and kind is not number:
            return _number(number(value))
    raise TypeError(f"{value!r} is not finite" if kind is float else f"found a {kind.__name__}")


def _cannot_be_secret(value: object) -> bool:
    """Tell whether a value is empty, redacted, a flag, a float or a small integer."""
    if isinstance(value, str | list | dict):
        return not value or value == REDACTED
    return value is None or isinstance(value, float) or (isinstance(value, int) and value < 1000)


def _follows_secret_name(previous: str, word: str, *, is_pair: bool) -> bool:
    """Tell whether a list's item is a secret flag's value, or a secret header's."""
    if previous in ("-u", "--user"):
        return ":" in word
    if previous.startswith("--"):
        return "=" not in previous and not word.startswith("--") and names_a_secret(previous)
    return is_pair and is_secret_key(previous)


def _clean_key(key: object, clean: Callable[[str], str]) -> str:
    if not isinstance(key, str):
        raise TypeError(f"found the key {key!r}")
    # A field name stays one even if somebody's password happens to be the same word.
    name = str.__str__(key)
    return name if _FIELD_NAME.fullmatch(name) else clean(name)


@lru_cache(maxsize=4096, typed=True)
def _is_ordinary_field(key: object) -> bool:
    """Tell whether a key needs no cleaning and can hold no secret, as nearly all do."""
    return type(key) is str and bool(_FIELD_NAME.fullmatch(key)) and not may_name_a_secret(key)


def _unused(key: str, taken: Mapping[str, object]) -> str:
    """Return `key`, numbered if redaction has made it equal to another key."""
    candidate, count = key, 1
    while candidate in taken:
        count += 1
        candidate = f"{key} ({count})"
    return candidate
