"""The built-in plugin: the `mock` provider, and the `physics` and `planning` suites.

It ships in the host's wheel, but is found through entry points and uses only the public API.
"""

from worldforge_builtin.mock import MockProvider

__all__ = ["MockProvider"]
