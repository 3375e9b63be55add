"""Meta-World's multi-task benchmarks, and its scripted experts."""

from worldforge_suite_metaworld.expert import Expert
from worldforge_suite_metaworld.suites import MT10Suite, MT50Suite

__all__ = ["Expert", "MT10Suite", "MT50Suite"]
