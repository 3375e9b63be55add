"""Recognising secrets in text: by their shape, inside a URL, or by the name that they are given."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from event_store.secret_names import (
    is_identifier,
    is_secret,
    is_secret_key,
    looks_random,
    may_name_a_secret,
    names_a_secret,
)

REDACTED = "[redacted]"

# Neither an identifier nor a stretch of base64 has one of these shapes.
_VENDOR_TOKEN = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*+(?:-----END [A-Z ]*PRIVATE KEY-----)?"
    r"|(?<![A-Za-z0-9_-])(?:"
    r"[sr]k[-_](?=[\w-]{0,80}?(?=[a-z]{0,40}[A-Z\d])[A-Za-z\d]{16})[\w-]++"
    r"|(?:nvapi|glpat|xox[abprs])-(?=[a-z_-]{0,80}[A-Z\d])[\w-]{12,}+"
    r"|hf_[A-Za-z\d]{24,}+|gh[pousr]_[A-Za-z\d]{16,}+|github_pat_\w{20,}+"
    r"|(?:A[KS]IA[A-Z\d]{16}|AIza[\w-]{30,40}+)(?![\w+/=])"
    r"|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"
    r"|(?<=\bBearer )(?=[A-Za-z_.-]{0,80}\d)[\w.~+/=-]{16,}+)"
)
_LIKELY_TOKEN = re.compile(
    r"(?<![A-Za-z0-9_-])(?:(?:sk|rk|nvapi|glpat)[-_](?=[a-z_-]{0,80}[A-Z\d])[\w-]{12,}+"
    r"|hf_[A-Za-z\d]{16,}+|A[KS]IA[A-Z\d]{16})"
    r"|(?<=\b[Bb]earer )(?![a-z]{6,12}(?:[ ,]|\.?$))[\w.~+/=-]{6,}+"
    r"|(?<![\w:/.@-])[\w.-]{1,40}+:[^\s:@/]{1,80}+(?=@[\w-]++(?:\.[\w-]++)++:\d)"
)
_MENTIONED_SECRET = re.compile(
    r"(?i)((?:key|token|secret|password|credential)(?: is| was| provided)?:? ['\"]?)"
    r"(?=[a-z_+/=-]{0,80}\d)(?=[\d_+/=-]{0,80}[a-z])([\w+/=-]{12,}+)"
)
_NAME_BEFORE_VALUE = re.compile(
    r"(?<![A-Za-z0-9_-])(?<![Uu]nexpected )(?:"
    r"([A-Za-z0-9_-]{1,80}+)\\?[\"']?[ \t]{0,8}[=:][ \t]{0,8}"
    r"|(--[\w-]{1,80}+)(?: (?!-)|[\"'], (?![\"']-))"  # In a command, or a list of its words.
    r"|(?:(?<=[(\[][\"'])|(?<=[(\[]b[\"']))([\w-]{1,80}+)[\"'], ?)"  # In a list of headers.
)
_VALUE = re.compile(
    r"""b?"((?:[^"\\\n]|\\.)*+)"|b?'((?:[^'\\\n]|\\.)*+)'"""
    r"|((?i:(?:bearer|basic|token|api-key) )?\S+)"
)
_COOKIES = re.compile(r"[^\s=;]++=[^\s;]*+(?:; ?[^\s=;]++=[^\s;]*+)*+")
_LOGIN_FLAG = re.compile(
    r"(?<![\w-])((?:-[a-zA-Z]{0,4}u|--(?:proxy-)?user)(?:[ =]|[\"'], )?[\"']?[^\s:\"']{0,80}+:)"
    r"(?!\d{1,5}\b|//)[^\s\"']++"
)
_SMALL_NUMBER_OR_FLAG = re.compile(r"(?i)\d{1,3}|\d+\.\d+|true|false|none|null")
# Such a message is about a dict or a vocabulary, and is of no use without the word that it quotes.
_FAILED_LOOKUP = re.compile(
    r"(?i)(?:missing|unknown|unexpected|duplicate|no such) (?:key|token):? ?['\"]?$"
)
_WORDS_AND_NUMBERS = re.compile(r"(?=.*[g-z])(?:[a-z]{2,16}+\d{0,3}+_?){1,6}+[a-z]?")
_CLOSING_PUNCTUATION = ",;.)]}\"'"

_URL = re.compile(r"(?<![A-Za-z\d+])([A-Za-z][A-Za-z\d+]{0,30}+://)([^\s<>\"]++)")
# The first form allows for passwords that hold an unescaped "/", "?" or "#".
_USER_INFO = re.compile(r"[^/:@?#\[]*+:(?!\d+(?:[/?#]|$))(.*)@(?!sha256:)|([^/?#:]*)@")
_QUERY_OF_A_PATH = re.compile(r"(?<=[\w/])\?[\w.%-]{1,80}+=[^\s<>\"']*+")
_PARAMETER = re.compile(r"([?&#](?:amp;)?([\w-]{1,40}+)=)([^\s&#<>\"']++)")
_SIGNING_PARAMETER = re.compile(
    r"(?i)sig|signature|x-(?:amz|goog)-(?:signature|credential|security-token)|token"
)


def without_unmistakable_secrets(text: str) -> str:
    """Remove vendors' tokens, and the credentials and signatures of URLs. This is safe for data."""
    if "://" in text:
        text = _URL.sub(_without_credentials, text)
    if "?" in text or "#" in text:
        text = _PARAMETER.sub(_without_signature, text)
    return _VENDOR_TOKEN.sub(REDACTED, text)


def without_likely_secrets(text: str) -> str:
    """Remove everything that might be a secret. This is for messages and settings."""
    if "://" in text:
        text = _URL.sub(_bare_url, text)
    text = _QUERY_OF_A_PATH.sub(lambda query: _closing_punctuation(query[0]), text)
    text = _LIKELY_TOKEN.sub(REDACTED, _VENDOR_TOKEN.sub(REDACTED, text))
    text = _without_named_values(_LOGIN_FLAG.sub(rf"\1{REDACTED}", text))
    return _MENTIONED_SECRET.sub(_without_mentioned, text)


def url_passwords(text: str) -> list[str]:
    """Return the password, or the lone token, of each URL in `text`."""
    if "://" not in text:
        return []
    found = (_credentials(url[2]) for url in _URL.finditer(text))
    written = [user_info[1] or user_info[2] or "" for user_info in found if user_info]
    # A client decodes it before it sends it, or quotes it in an error.
    return list(dict.fromkeys([*written, *map(unquote, written)]))


def named_secrets(text: str) -> list[str]:
    """Return the values of secret names inside a setting, such as JSON or a connection string."""
    values = (value for name, _, value in _named_values(text) if names_a_secret(name))
    return [re.split(r"[,;&]", value.rpartition(" ")[2])[0] for value in values]


def without_query(address: str) -> str:
    """Drop user-info, query and fragment from an address whose scheme is already removed."""
    if user_info := _USER_INFO.match(address):
        address = address[user_info.end() :]
    return address.partition("?")[0].partition("#")[0]


def _credentials(address: str) -> re.Match[str] | None:
    """Match a URL's credentials. A user name alone, as in `ssh://git@host`, does not count."""
    user_info = _USER_INFO.match(address)
    return user_info if user_info and (user_info[2] is None or looks_random(user_info[2])) else None


def _without_credentials(url: re.Match[str]) -> str:
    user_info = _credentials(url[2])
    return url[1] + url[2][user_info.end() :] if user_info else url[0]


def _without_signature(parameter: re.Match[str]) -> str:
    start, name, value = parameter.groups()
    is_signing = _SIGNING_PARAMETER.fullmatch(name) or is_secret_key(name)
    is_key = name == "key" and looks_random(value)
    if (is_signing or is_key) and not value.startswith(REDACTED):
        return f"{start}{REDACTED}{_closing_punctuation(value)}"
    return parameter[0]


def _bare_url(url: re.Match[str]) -> str:
    address = url[2].rstrip(_CLOSING_PUNCTUATION)
    return url[1] + without_query(address) + url[2][len(address) :]


def _closing_punctuation(text: str) -> str:
    end = text.rpartition(REDACTED)[2]
    return end[len(end.rstrip(_CLOSING_PUNCTUATION)) :]


def _without_mentioned(mention: re.Match[str]) -> str:
    # Error messages about models quote a name such as `layer1_conv2_weight` as a "key".
    is_lookup = _FAILED_LOOKUP.search(mention.string, max(0, mention.start() - 12), mention.end(1))
    is_name = is_identifier(mention[2]) or (is_lookup and _WORDS_AND_NUMBERS.fullmatch(mention[2]))
    return mention[0] if is_name else mention[1] + REDACTED


def _without_named_values(text: str) -> str:
    kept, position = [], 0
    for _, start, value in _named_values(text):
        kept += [text[position:start], REDACTED]
        position = start + len(value)
    return "".join([*kept, text[position:]])


def _named_values(text: str) -> Iterator[tuple[str, int, str]]:
    """Yield each name that indicates a secret, the position of its value, and the value."""
    position = 0
    for label in _NAME_BEFORE_VALUE.finditer(text):
        name = label[1] or label[2] or label[3]
        if label.start() < position or not may_name_a_secret(name):
            continue
        start, value = _value_after(name, text, label.end())
        harmless = REDACTED.startswith(value) or _SMALL_NUMBER_OR_FLAG.fullmatch(value)
        is_lookup = _FAILED_LOOKUP.search(text, max(0, label.start() - 12), label.end())
        harmless = harmless or (is_lookup and _WORDS_AND_NUMBERS.fullmatch(value))
        if not harmless and is_secret(name, value):
            yield name, start, value
            position = start + len(value)


def _value_after(name: str, text: str, start: int) -> tuple[int, str]:
    """Return where the value of `name` starts, and the value, which is empty if there is none."""
    # A plain `key` is often not a secret. The length limit keeps "key=key=key=..." linear.
    match = _VALUE.match(text, start, len(text) if names_a_secret(name) else start + 256)
    if not match or not match.lastindex:
        return start, ""
    if not match[3]:
        return match.start(match.lastindex), match[match.lastindex]
    value = match[3]
    if name.lower().endswith("cookie"):
        if cookies := _COOKIES.match(text, start):
            value = cookies[0]
        elif value.rstrip(_CLOSING_PUNCTUATION).isalpha():  # "Pick up the cookie: put it down."
            value = ""
    return start, value.rstrip(_CLOSING_PUNCTUATION)
