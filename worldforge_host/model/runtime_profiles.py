"""Whether a host is prepared for a robot runtime. This needs none of their plugins installed."""

import os
from collections.abc import Mapping

RUNTIME_PROFILES = {
    "leworldmodel": ("LEWORLDMODEL_POLICY", "LEWM_POLICY"),
    "lerobot": ("LEROBOT_POLICY_PATH", "LEROBOT_POLICY"),
    "gr00t": ("GROOT_POLICY_HOST",),
}


def provider_profile_skip_reason(
    profile_name: str, environ: Mapping[str, str] | None = None
) -> str | None:
    """Return `None` if the runtime is configured, else what it lacks."""
    if profile_name not in RUNTIME_PROFILES:
        known = ", ".join(RUNTIME_PROFILES)
        return f"{profile_name!r} is an unknown runtime profile; the profiles are {known}"
    variables = RUNTIME_PROFILES[profile_name]
    if any((os.environ if environ is None else environ).get(v, "").strip() for v in variables):
        return None
    return f"{profile_name} needs {' or '.join(variables)}"
