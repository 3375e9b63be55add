"""The suite: its scenarios by name, and what its scores mean."""

from worldforge_host import EvaluationScenario, EvaluationSuite
from worldforge_suite_dynamics import motion, solidity

_SCENARIOS = (
    ("free-fall", "A dropped box falls by g t² / 2, to within 1 %.", motion.free_fall),
    ("throw", "A thrown box follows its parabola, to within 1 % of the drop.", motion.throw),
    ("rest", "A box on the ground stays within 1 mm.", motion.rest),
    ("stack", "Three stacked boxes stay within 1 mm.", motion.stack),
    ("slide", "A sliding box stops after v² / (2 µ g), to within 3 %.", motion.slide),
    ("slide-diagonal", "The same holds off the axes.", motion.slide_diagonally),
    (
        "no-interpenetration",
        "Boxes that collide, or are put into each other, enter no box or ground by over 5 mm.",
        solidity.no_interpenetration,
    ),
    (
        "object-permanence",
        "While a box slides behind a wall, all keep their size, and the others their place.",
        solidity.object_permanence,
    ),
    (
        "rollout",
        "A throw, predicted step by step from the provider's own states, stays within 1 %.",
        motion.rollout,
    ),
)


def dynamics_suite() -> EvaluationSuite:
    return EvaluationSuite.custom(
        suite_id="dynamics",
        name="Dynamics Suite",
        suite_version="dynamics:1",
        episodes=5,
        claim_boundary=(
            "This suite holds predicted positions of rigid boxes against formulas, for a second or "
            "so. It does not judge spin, bounces or where a collision ends, and says nothing of "
            "physical fidelity beyond that, media quality, safety or performance on a real robot."
        ),
        metric_semantics=(
            "error_m is the greatest distance in metres between prediction and formula, over "
            "objects and time. An episode passes within tolerance_m, and scores tolerance / "
            "(tolerance + error). A pass of rest, stack, no-interpenetration or object-permanence "
            "scores 1. A lost or added object, or an error, scores 0."
        ),
        scenarios=[
            EvaluationScenario(name, description, ["predict"], evaluator)
            for name, description, evaluator in _SCENARIOS
        ],
    )
