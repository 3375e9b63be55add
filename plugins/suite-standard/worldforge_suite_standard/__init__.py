"""Suites for any Gymnasium environment, and their baselines."""

from worldforge_suite_standard.baselines import RandomPolicy
from worldforge_suite_standard.control import ControlSuite
from worldforge_suite_standard.imitation import ImitationSuite

__all__ = ["ControlSuite", "ImitationSuite", "RandomPolicy"]
