"""Suites for any Gymnasium environment, and their baselines."""

from worldforge_suite_standard.baselines import RandomPolicy
from worldforge_suite_standard.control import ControlSuite

__all__ = ["ControlSuite", "RandomPolicy"]
