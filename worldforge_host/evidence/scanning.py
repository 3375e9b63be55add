"""The strict scan of a bundle's own files, which decides whether it is safe to attach."""

import html
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from event_store import REDACTED, Redactor
from event_store.host_paths import HostPaths
from event_store.strict import (
    holds_a_secret,
    is_like_a_password,
    private_kind,
    public_text,
    random_words,
)

_MOST_FINDINGS_IN_A_FILE = 10
# The host's own digests and encodings look random.
_ENCODED = ("$array", "base64")
_IDS = (".commit", ".revision", ".fingerprint")
_SIGNATURE = "-----BEGIN SSH SIGNATURE-----"
_PICTURE = re.compile(r"data:[\w/]+;base64,[A-Za-z\d+/=]*")
_MARKDOWN_ESCAPE = re.compile(r"\\(?=[\\`*|~$_\]#])")


class ScanFinding(NamedTuple):
    """It says where something is and of what kind, and never what it is."""

    path: str
    place: str
    kind: str


class Scan:
    """`redactor` knows the secrets of this machine's environment, which a run may not have had."""

    def __init__(self, folder: Path, paths: Iterable[str], redactor: Redactor | None) -> None:
        self._redactor, self._secrets = redactor, set[str]()
        self._own_paths = HostPaths() if redactor else None
        self.findings: list[ScanFinding] = []
        # A value that only its key gave away is then known in the pages too.
        for path in sorted(paths, key=lambda path: not path.endswith((".json", ".jsonl"))):
            found = dict.fromkeys(self._in_file(folder / path))
            self.findings += [ScanFinding(path, *one) for one in found][:_MOST_FINDINGS_IN_A_FILE]

    def public(self, text: str) -> str:
        """Return a text without anything of the kinds that this scan finds."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, REDACTED)
        return public_text(self._redactor.data_text(text) if self._redactor else text)

    def _in_file(self, file: Path) -> Iterator[tuple[str, str]]:
        if file.suffix == ".json":
            with suppress(orjson.JSONDecodeError):
                yield from self._in_value(orjson.loads(file.read_bytes()), "$")
                return
        with file.open(encoding="utf-8", errors="replace") as lines:
            seen: set[tuple[str, str]] = set()
            for number, line in enumerate(lines, 1):
                if file.suffix == ".jsonl":
                    found = set(self._in_value(orjson.loads(line), "$")) - seen
                    seen |= found  # An episode repeats its finding at every step.
                    yield from ((f"line {number}, {place}", kind) for place, kind in sorted(found))
                elif kind := self._kind_in_page(line):
                    yield f"line {number}", kind

    def _in_value(self, value: Any, place: str) -> Iterator[tuple[str, str]]:
        if isinstance(value, dict):
            for key, item in value.items():
                inner = f"{place}.{key}"
                if kind := self._kind_in_text(key, ""):
                    inner = f"{place}.{REDACTED}"
                    yield inner, kind
                if key in _ENCODED or (key == "signature" and str(item).startswith(_SIGNATURE)):
                    continue
                if holds_a_secret(key, item):
                    yield inner, self._remembered([str(item)], "a secret, by its key")
                else:
                    yield from self._in_value(item, inner)
        elif isinstance(value, list):
            for item in value:
                if not isinstance(item, int | float):
                    yield from self._in_value(item, f"{place}[]")
        elif isinstance(value, str):
            yield from self._in_text(value, place)

    def _in_text(self, text: str, place: str) -> Iterator[tuple[str, str]]:
        if text.startswith(("{", "[")):  # A payload, a document, or an option that is JSON.
            with suppress(orjson.JSONDecodeError):
                yield from self._in_value(orjson.loads(text), place)
                return
        if kind := self._kind_in_text(text, place):
            yield place, kind

    def _kind_in_text(self, text: str, place: str) -> str | None:
        words = list(random_words(text))
        if ".options." in place and is_like_a_password(text):
            words.append(text)
        if words and not place.endswith(_IDS):
            return self._remembered(words, "a word that looks like a key")
        if self._redactor and self._redactor.data_text(text) != text:
            return "a secret"
        if self._own_paths and self._own_paths.remove(text) != text:
            return self._remembered([text], "a host path")
        return private_kind(text)

    def _kind_in_page(self, line: str) -> str | None:
        """A page has no text of its own, so this only says where the findings are repeated."""
        text = _MARKDOWN_ESCAPE.sub("", html.unescape(_PICTURE.sub("", line)))
        if any(secret in text for secret in self._secrets):
            return "a copy of another finding"
        return private_kind(text) if self.findings else None

    def _remembered(self, secrets: list[str], kind: str) -> str:
        self._secrets.update(secret for secret in secrets if len(secret) >= 4)
        return kind
