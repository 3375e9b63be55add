"""The forge and its worlds, where WorldForge 0.5 has them."""

from worldforge._retired import attribute_errors
from worldforge_host import (
    EvaluationResult,
    EvaluationSuite,
    Plan,
    PlanExecution,
    Prediction,
    World,
    WorldForge,
)
from worldforge_host.scene.state import SCHEMA_VERSION

__all__ = [
    "SCHEMA_VERSION",
    "Plan",
    "PlanExecution",
    "Prediction",
    "World",
    "WorldForge",
    "list_eval_suites",
    "run_eval",
]
__getattr__ = attribute_errors(__name__)


def list_eval_suites() -> list[str]:
    """Return the names of the built-in suites."""
    return EvaluationSuite.builtin_names()


def run_eval(
    suite: str, provider: str, *, forge: WorldForge | None = None
) -> list[EvaluationResult]:
    """Run a built-in suite on one provider, and return its results."""
    return EvaluationSuite.from_builtin(suite).run(provider, forge=forge)
