"""Benchmark reports as Rerun recordings."""

from worldforge_rerun.logger import RerunArtifactLogger
from worldforge_rerun.session import RerunRecordingConfig, RerunSession

__all__ = ["RerunArtifactLogger", "RerunRecordingConfig", "RerunSession"]
