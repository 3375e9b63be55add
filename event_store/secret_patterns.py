"""Recognising secrets in text: by the name they are given, by their shape, or inside a URL."""

import re
from functools import lru_cache

REDACTED = "[redacted]"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_SECRET_NAME = re.compile(
    r"(?:^|_)(?:[a-z]*password|passwd|passphrase|secrets?|credentials?|authorization|auth|bearer"
    r"|cookie|(?:db|user|admin)_(?:pass|pwd)|(?:api|access|auth)?token"
    r"|(?:api|access|account|app|client|encryption|licen[cs]e|private|secret|session|signing"
    r"|subscription)_?keys?)(?:_|$)"
)
# `token_count` describes tokens, and `eos_token` is vocabulary. Neither grants access to anything.
_HARMLESS_NAME = re.compile(
    r"_(?:counts?|ids|index|length|limit|budget|type|mode|ms|seconds|rate|accuracy|usage|env"
    r"|status|position|text)$"
    r"|(?:^|_)(?:bos|eos|pad|unk|sep|cls|mask|per|first|next|last|stop|special|action|goal|min|max)"
    r"_token(?:_id)?$"
)
_KEY_NAME = re.compile(r"(?i)key$")
# Such as `layer1_conv2_weight`, which error messages about models quote as a "key".
_NO_IDENTIFIER = r"(?!(?-i:[a-z]+\d{0,3}(?:_[a-z]*\d{0,3})+)(?![\w+/=-]))"
_RANDOM_LOOKING = re.compile(_NO_IDENTIFIER + r"(?=[^\d]*\d)(?=[^A-Za-z]*[A-Za-z])[\w+=-]{16,}")

_KNOWN_SHAPES = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*+(?:-----END [A-Z ]*PRIVATE KEY-----)?"
    r"|(?<![A-Za-z0-9_-])(?:"
    r"(?:sk|rk|nvapi|glpat|xox[abprs])[-_](?=[a-z_-]{0,80}[A-Z\d])[\w-]{12,}+"
    r"|(?:hf|gh[pousr])_[A-Za-z\d]{16,}+|github_pat_\w{20,}+"
    r"|A[KS]IA[A-Z\d]{16}|AIza[\w-]{30,}+|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+)"
    r"|(?<=\b[Bb]earer )(?![a-z]{6,12}(?:[ ,]|\.?$))[\w.~+/=-]{6,}+"
    r"|(?<![\w:/.@-])[\w.-]{1,40}+:[^\s:@/]{1,80}+(?=@[\w-]++(?:\.[\w-]++)++:\d)"
)
_MENTIONED_SECRET = re.compile(
    r"(?i)((?:key|token|secret|password|credential)(?: is| was| provided)?:? ['\"]?)"
    + _NO_IDENTIFIER
    + r"(?=[a-z_+/=-]{0,80}\d)(?=[\d_+/=-]{0,80}[a-z])[\w+/=-]{12,}+"
)
_NAME_BEFORE_VALUE = re.compile(
    r"(?<![A-Za-z0-9_-])(?<![Uu]nexpected )(?:"
    r"([A-Za-z0-9_-]{1,80}+)\\?[\"']?[ \t]{0,8}[=:][ \t]{0,8}"
    r"|(--[\w-]{1,80}+)(?: (?!-)|[\"'], (?![\"']-))"  # In a command, or a list of its words.
    r"|(?<=\([\"'])([\w-]{1,80}+)[\"'], )"  # In a list of headers.
)
_VALUE = re.compile(
    r"""b?"((?:[^"\\\n]|\\.)*+)"|b?'((?:[^'\\\n]|\\.)*+)'"""
    r"|((?i:(?:bearer|basic|token|api-key) )?\S+)"
)
_SMALL_NUMBER_OR_FLAG = re.compile(r"(?i)\d{1,3}|\d+\.\d+|true|false|none|null")
_CLOSING_PUNCTUATION = ",;.)]}\"'"

URL = re.compile(r"(?<![A-Za-z\d+])([A-Za-z][A-Za-z\d+]{0,30}+://)([^\s<>\"]++)")
# The first form allows for passwords that hold an unescaped "/", "?" or "#".
_USER_INFO = re.compile(r"[^/:@?#\[]*+:(?!\d+(?:[/?#]|$))(.*)@|([^/?#]*)@")


@lru_cache(maxsize=4096)
def names_a_secret(name: str) -> bool:
    """Tell whether whatever is stored under `name` grants access to something."""
    words = "_".join(_WORD.findall(name)).lower()
    is_telling = name == "pwd" or _SECRET_NAME.search(words)  # `PWD` is the working directory.
    return bool(is_telling) and not _HARMLESS_NAME.search(words)


def is_secret(name: str, value: str) -> bool:
    """Like `names_a_secret`, but a bare `key`, which often just selects, is judged by its value."""
    return names_a_secret(name) or bool(_KEY_NAME.search(name) and _RANDOM_LOOKING.fullmatch(value))


def url_passwords(text: str) -> list[str]:
    """Return the password, or the lone token, of each URL in `text`."""
    found = (_USER_INFO.match(url[2]) for url in URL.finditer(text))
    return [user_info[1] or user_info[2] or "" for user_info in found if user_info]


def without_query(address: str) -> str:
    """Drop user-info, query and fragment from an address whose scheme is already removed."""
    if user_info := _USER_INFO.match(address):
        address = address[user_info.end() :]
    return address.partition("?")[0].partition("#")[0]


def without_secrets(text: str) -> str:
    """Remove everything in `text` that can be told to be a secret."""
    text = URL.sub(_clean_url, text)
    text = _KNOWN_SHAPES.sub(REDACTED, text)
    text = _without_named_values(text)
    return _MENTIONED_SECRET.sub(rf"\1{REDACTED}", text)


def _clean_url(url: re.Match[str]) -> str:
    address = url[2].rstrip(_CLOSING_PUNCTUATION)
    return url[1] + without_query(address) + url[2][len(address) :]


def _without_named_values(text: str) -> str:
    kept, position = [], 0
    for label in _NAME_BEFORE_VALUE.finditer(text):
        name = label[1] or label[2] or label[3]
        if label.start() < position or not (names_a_secret(name) or _KEY_NAME.search(name)):
            continue
        # A bare key is often no secret. Bounding the look keeps "key=key=key=..." linear.
        end = len(text) if names_a_secret(name) else label.end() + 256
        match = _VALUE.match(text, label.end(), end)
        if not match or not match.lastindex:
            continue
        value = match[match.lastindex]
        if match[3]:
            value = value.rstrip(_CLOSING_PUNCTUATION)
        harmless = REDACTED.startswith(value) or _SMALL_NUMBER_OR_FLAG.fullmatch(value)
        if not harmless and is_secret(name, value):
            start = match.start(match.lastindex)
            kept += [text[position:start], REDACTED]
            position = start + len(value)
    return "".join([*kept, text[position:]])
