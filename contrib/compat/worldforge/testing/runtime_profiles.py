"""Runtime profiles, where WorldForge 0.5 has them."""

from worldforge._retired import attribute_errors
from worldforge_host import provider_profile_skip_reason

__all__ = ["provider_profile_skip_reason"]
__getattr__ = attribute_errors(__name__)
