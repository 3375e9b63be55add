"""Predictions against closed-form mechanics."""

from worldforge_suite_dynamics.suite import dynamics_suite

__all__ = ["dynamics_suite"]
