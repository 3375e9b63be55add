"""0.5's Rerun names. They need the distribution `worldforge-rerun`."""

from worldforge_host import WorldForgeError


class _NotInstalledError(WorldForgeError, ImportError):
    pass


try:
    from worldforge_rerun import RerunArtifactLogger, RerunRecordingConfig, RerunSession
except ModuleNotFoundError as error:
    raise _NotInstalledError(
        "Rerun support is the distribution worldforge-rerun: install the host's contrib/rerun"
    ) from error

__all__ = ["RerunArtifactLogger", "RerunRecordingConfig", "RerunSession"]
