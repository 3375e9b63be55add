"""The log's errors that Python users can meet."""

from event_store import BrokenChainError, LogError

__all__ = ["BrokenChainError", "LogError"]
