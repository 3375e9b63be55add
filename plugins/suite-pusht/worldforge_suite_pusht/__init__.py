"""Two suites on gym-pusht, and a provider for each end of their scales."""

from worldforge_suite_pusht.control import control_suite
from worldforge_suite_pusht.ranking import ranking_suite
from worldforge_suite_pusht.references import Planner, RandomProvider

__all__ = ["Planner", "RandomProvider", "control_suite", "ranking_suite"]
