"""Helpers for tests, where WorldForge 0.5 has them."""

from worldforge._retired import attribute_errors
from worldforge.testing.providers import (
    ProviderContractReport,
    assert_provider_contract,
    sample_contract_action,
    sample_contract_policy_info,
    sample_contract_world_state,
)
from worldforge.testing.runtime_profiles import provider_profile_skip_reason

__all__ = [
    "ProviderContractReport",
    "assert_provider_contract",
    "provider_profile_skip_reason",
    "sample_contract_action",
    "sample_contract_policy_info",
    "sample_contract_world_state",
]
__getattr__ = attribute_errors(__name__)
