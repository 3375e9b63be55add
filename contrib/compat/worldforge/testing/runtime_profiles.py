"""Runtime profiles, where WorldForge 0.5 has them."""

from worldforge_host import provider_profile_skip_reason

__all__ = ["provider_profile_skip_reason"]
