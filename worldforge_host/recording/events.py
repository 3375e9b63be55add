"""`ProviderEvent` as the host publishes it."""

from collections.abc import Callable

import event_store
from worldforge_host.model.errors import WorldForgeError


class ProviderEvent(event_store.ProviderEvent):
    """Something that happened to a provider. A bad field raises `WorldForgeError`."""

    __slots__ = ()
    invalid = WorldForgeError


EventHandler = Callable[[ProviderEvent], None]
