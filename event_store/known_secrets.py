"""Redacts secrets whose values are known, in any escaping."""

import base64
import re
from collections.abc import Iterator

from event_store.secret_patterns import REDACTED

SHORTEST_UNMISTAKABLE = 8

_DIGEST_OR_RUN_ID = re.compile(r"(?:sha256:)?[0-9a-f]{64}|\d{8}T\d{6}Z-[0-9a-f]{8}")
_SHORT_ESCAPES = {"\n": "n", "\r": "r", "\t": "t"}
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}


class KnownSecrets:
    """A set of secret values, to be removed wherever they appear."""

    def __init__(self) -> None:
        self._secrets: tuple[str, ...] = ()
        self._pattern: re.Pattern[str] | None = None

    def add(self, secret: str) -> bool:
        """Add a secret, and return whether it is new."""
        if secret in self._secrets:
            return False
        # Longest first, so that one secret inside another leaves nothing behind.
        self._secrets = tuple(sorted((*self._secrets, secret), key=len, reverse=True))
        self._pattern = None
        return True

    def __len__(self) -> int:
        return len(self._secrets)

    def __contains__(self, text: str) -> bool:
        return text in self._secrets

    def remove_from(self, text: str) -> str:
        if not self._secrets or (_DIGEST_OR_RUN_ID.fullmatch(text) and text not in self._secrets):
            return text
        pattern = self._pattern = self._pattern or re.compile(
            "|".join(map(_pattern, self._secrets))
        )
        return pattern.sub(REDACTED, text)


def _pattern(secret: str) -> str:
    """Return a regex for a secret. A short one matches only as a whole word."""
    escaped = "".join(map(_in_any_escaping, secret))
    if len(secret) >= SHORTEST_UNMISTAKABLE:
        return "|".join([escaped, *_in_base64(secret)])
    return rf"(?a:(?:(?<!\w)(?<!\d\.)|(?<=%[0-9A-F]{{2}})|(?<=\\[nrt])){escaped}(?!\w))"


def _in_base64(secret: str) -> Iterator[str]:
    """Match a secret's encoding at each of the three offsets that it can have."""
    content = secret.encode(errors="surrogatepass")
    for shift in range(3):
        encoded = base64.b64encode(bytes(shift) + content).decode()
        # The characters at its ends depend on what stands beside it, too.
        own = encoded[(8 * shift + 5) // 6 : 8 * (shift + len(content)) // 6]
        yield re.sub("[+/]", "[-+/_]", own) + "[A-Za-z0-9+/_-]?={0,2}"


def _in_any_escaping(character: str) -> str:
    """Match a character as it is, or as URLs, JSON, Python's `repr`, a shell or HTML write it."""
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    utf8 = character.encode(errors="surrogatepass")
    utf16 = character.encode("utf-16-be", errors="surrogatepass").hex(" ", 2).split()
    backslash = r"\\{1,4}"  # Text that was quoted twice has its backslashes doubled.
    codes = [
        "".join(f"%(?:25)?{byte:02x}" for byte in utf8),
        "".join(f"{backslash}x{byte:02x}" for byte in utf8),
        "".join(f"{backslash}u{unit}" for unit in utf16),
        f"{backslash}x{code:02x}|&#0*{code};|&#x0*{code:x};",
    ]
    forms = [f"(?i:{'|'.join(codes)})"]
    if character in _SHORT_ESCAPES:
        forms.append(backslash + _SHORT_ESCAPES[character])
    if character in _ENTITIES:
        forms.append(f"&{_ENTITIES[character]};")
    if character == " ":
        forms.append(r"\+")
    return rf"(?:{'|'.join(forms)}|\\{{0,3}}{re.escape(character)})"
