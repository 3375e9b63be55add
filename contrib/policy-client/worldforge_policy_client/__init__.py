"""What the providers `openpi` and `vla-eval` share: a client of msgpack over WebSocket."""

from worldforge_policy_client.address import Address
from worldforge_policy_client.channel import Channel, NoAnswerError, RefusedError
from worldforge_policy_client.provider import ServerProvider

__all__ = ["Address", "Channel", "NoAnswerError", "RefusedError", "ServerProvider"]
