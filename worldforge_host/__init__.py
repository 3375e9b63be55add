"""WorldForge Host: evaluate world models and robot policies on an auditable event log.

The names in `__init__.pyi`, `reading` and `testing` are the whole public API, for scripts and
plugins alike. The other modules are not part of it. A name is imported on first use, so that a
command pays only for what it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
