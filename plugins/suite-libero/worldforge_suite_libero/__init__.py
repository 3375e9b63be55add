"""The LIBERO benchmarks, with the protocol of openpi's evaluation."""

from worldforge_suite_libero.suites import (
    GoalSuite,
    Libero10Suite,
    Libero90Suite,
    ObjectSuite,
    SpatialSuite,
)

__all__ = ["GoalSuite", "Libero10Suite", "Libero90Suite", "ObjectSuite", "SpatialSuite"]
