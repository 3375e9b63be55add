"""What the host writes into the event store, and how it finds and reads runs there."""

from event_store import BrokenChainError, LogError

__all__ = ["BrokenChainError", "LogError"]
