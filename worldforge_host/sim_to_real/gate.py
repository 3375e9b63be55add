"""Requirements such as `mmrv <= 0.05`, which every model must meet."""

from collections.abc import Iterable
from typing import NamedTuple

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.log.headers import Requirement
from worldforge_host.running.requirements import OPERATORS, parse_requirement
from worldforge_host.sim_to_real.projection import FIGURES, Agreement


class RequirementCheck(NamedTuple):
    """A figure that cannot be computed is not `observed`, and does not pass."""

    model: str
    requirement: Requirement
    observed: float | None

    @property
    def passed(self) -> bool:
        holds = OPERATORS[self.requirement.operator]
        return self.observed is not None and bool(holds(self.observed, self.requirement.threshold))

    def __str__(self) -> str:
        observed = "cannot be computed" if self.observed is None else f"is {self.observed:.6g}"
        outcome, required = "Met" if self.passed else "Not met", self.requirement
        return f"{outcome} by {self.model}: {required}. Its {required.metric} {observed}."


def checks_of(agreement: Agreement, texts: Iterable[str]) -> list[RequirementCheck]:
    requirements = [parse_requirement(text.lower()) for text in texts]
    if unknown := [one.metric for one in requirements if one.metric not in FIGURES]:
        raise WorldForgeError(
            f"an agreement has no figure {unknown[0]!r}. Its figures are: {', '.join(FIGURES)}"
        )
    return [
        RequirementCheck(model.source.name, one, model.figures[one.metric].value)
        for one in requirements
        for model in agreement.models
    ]
