"""Suites for any Gymnasium environment, and their baselines."""

from worldforge_suite_standard.baselines import CopyModel, RandomPolicy
from worldforge_suite_standard.control import ControlSuite
from worldforge_suite_standard.imitation import ImitationSuite
from worldforge_suite_standard.world_models.imagined import ImaginedSuite
from worldforge_suite_standard.world_models.mpc import MpcSuite
from worldforge_suite_standard.world_models.prediction import PredictionSuite

__all__ = [
    "ControlSuite",
    "CopyModel",
    "ImaginedSuite",
    "ImitationSuite",
    "MpcSuite",
    "PredictionSuite",
    "RandomPolicy",
]
