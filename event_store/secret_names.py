"""Decides from a name whether its value is a secret: narrowly for data, broadly for settings."""

import re
from functools import lru_cache

_SECRET_KEYS = frozenset(
    name.replace("_", "")
    for name in (
        *("api_key", "x_api_key", "secret_key", "private_key", "client_secret"),
        *("secret_access_key", "aws_secret_access_key"),
        *("password", "passwd", "passphrase", "authorization", "proxy_authorization"),
        *("access_token", "api_token", "auth_token", "bearer_token", "hf_token", "refresh_token"),
    )
)

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_NAME = re.compile(
    r"(?:^|_)(?:[a-z]*password|passwd|passphrase|credentials?|authorization"
    r"|(?:api|access|auth|bearer|hf|refresh)_?token|client_secret"
    r"|(?:api|access|account|app|client|encryption|licen[cs]e|private|secret|session|signing"
    r"|subscription)_?keys?)(?:_|$)"
    # These words have other uses, as in `cookie_box` and `token_pooling`, unless they come last.
    r"|(?:^|_)(?:secrets?|auth|bearer|cookies?|token)(?:_(?:value|string|header|prod|dev|test))?$"
    r"|(?:db|user|admin|default|smtp|ssh|redis|mysql)_?pass$|_(?:pwd|pat|jwt)$"
    r"|(?:amz|goog)_signature$"
)
_POSSIBLE_SECRET_NAME = re.compile(
    r"(?:key|token|signature)$|(?:^|_)(?:secrets?|auth|bearer|cookies?|token|sig)(?:_|$)"
)
# `token_count` describes tokens, and `eos_token` is vocabulary. Neither grants access to anything.
_HARMLESS = re.compile(
    r"_(?:counts?|ids|index|length|limit|budget|type|mode|ms|seconds|rate|accuracy|usage|env"
    r"|status|position|text|file|path|dir)$|^(?:old|init)_pwd$"
    r"|(?:^|_)(?:bos|eos|pad|unk|sep|cls|mask|per|first|next|last|start|end|stop|special|action"
    r"|goal|image|video|audio|vision|state|readout|min|max)_token(?:_id)?$"
)
_VOCABULARY_TOKEN = re.compile(r"<[\w|/]{1,30}>|\[[A-Z_]{1,12}\]")
_LETTERS_AND_DIGITS = re.compile(
    r"(?=\D*\d)(?=[^A-Za-z]*[A-Za-z])(?:[\w+=%-]{8,}|[A-Za-z\d][A-Za-z\d+/]{31,}=*)"
)
_NUMBERED_WORD = re.compile(r"[A-Za-z][a-z]{1,11}\d{1,3}")
# Words with numbers after them, such as `fractal20220817_data` or `pick-place-v3`.
_IDENTIFIER = re.compile(
    r"(?=.*?[g-z])[A-Za-z][a-z]*+\d*+(?:[_-](?:[A-Z]?[a-z]*+\d*+|\d++[a-z]{1,2}))++"
)


def is_secret_key(key: str) -> bool:
    """Tell whether the whole of a key, in any case and with any separators, names a secret."""
    return key.lower().replace("_", "").replace("-", "") in _SECRET_KEYS


@lru_cache(maxsize=4096)
def names_a_secret(name: str) -> bool:
    """Tell whether a setting with this name holds a secret, whatever its value."""
    words = _words(name)
    # In capitals, `PWD` is the working directory.
    is_telling = name in ("pwd", "pw") or _SECRET_NAME.search(words)
    return bool(is_telling) and not _HARMLESS.search(words)


@lru_cache(maxsize=4096)
def may_name_a_secret(name: str) -> bool:
    """Like `names_a_secret`, but also for names such as `unnorm_key`, where the value decides."""
    words = _words(name)
    return names_a_secret(name) or bool(
        _POSSIBLE_SECRET_NAME.search(words) and not _HARMLESS.search(words)
    )


def is_secret(name: str, value: str) -> bool:
    """Judge a setting by its name and its value."""
    if names_a_secret(name):
        return not _VOCABULARY_TOKEN.fullmatch(value)
    # A name ending in `key` is usually a lookup key, so its value must be longer to count.
    shortest = 16 if name.lower().endswith("key") else 8
    return may_name_a_secret(name) and looks_random(value.strip(), shortest)


def looks_random(value: str, shortest: int = 16) -> bool:
    is_mixed = len(value) >= shortest and _LETTERS_AND_DIGITS.fullmatch(value)
    return bool(is_mixed) and not is_identifier(value) and not _NUMBERED_WORD.fullmatch(value)


def is_identifier(value: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(value))


def _words(name: str) -> str:
    return "_".join(_WORD.findall(name)).lower()
