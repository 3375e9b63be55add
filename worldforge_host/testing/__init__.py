"""Conformance checks for provider authors. `wf plugins check` runs the same ones."""

from worldforge_host.testing.conformance import CheckResult, assert_conforms, check_provider

__all__ = ["CheckResult", "assert_conforms", "check_provider"]
