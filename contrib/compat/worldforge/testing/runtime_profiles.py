"""Whether a provider's runtime is configured."""

from worldforge_host import (
    provider_profile_skip_reason as provider_profile_skip_reason,
)
