"""A WorldForge Host provider that runs LeRobot policies."""

from worldforge_provider_lerobot.provider import LeRobotProvider

__all__ = ["LeRobotProvider"]
