"""Where a server listens."""

from typing import NamedTuple, Self
from urllib.parse import urlsplit

from worldforge_host import WorldForgeError

_DEFAULT_PORT = 8000
_TLS_PORT = 443
_FORMS = "a name, an IP address, or a ws:// or wss:// URL with no user, query or fragment"


class Address(NamedTuple):
    """The parts of a WebSocket URL. As text, it is that URL."""

    host: str
    port: int
    is_secure: bool = False
    path: str = ""

    @classmethod
    def parse(cls, host: str, port: int | None) -> Self:
        """Read the options `host` and `port`. No error quotes `host`, which may hold a secret."""
        text = host.strip()
        if "://" not in text:
            is_bare_ipv6 = text.count(":") > 1 and not text.startswith("[")
            text = f"ws://[{text}]" if is_bare_ipv6 else f"ws://{text}"
        try:
            url = urlsplit(text)
            ports = {port, url.port} - {None}
            name = (url.hostname or "").encode("idna").decode()
        except ValueError:
            raise WorldForgeError(f"host must be {_FORMS}") from None
        if url.scheme not in ("ws", "wss") or not name or set(text) & set("@?# "):
            raise WorldForgeError(f"host must be {_FORMS}")
        if len(ports) > 1:
            raise WorldForgeError(f"host has the port {url.port}, and the option port is {port}")
        is_secure = url.scheme == "wss"
        chosen = ports.pop() if ports else _TLS_PORT if is_secure else _DEFAULT_PORT
        if chosen is None or not 1 <= chosen <= 65535:
            raise WorldForgeError(f"port must be from 1 to 65535, not {chosen}")
        return cls(name, chosen, is_secure, url.path)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'wss' if self.is_secure else 'ws'}://{host}:{self.port}{self.path}"
