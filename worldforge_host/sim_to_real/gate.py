"""Requirements such as `mmrv <= 0.05`, which every model must meet."""

from collections.abc import Iterable
from typing import NamedTuple

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.log.headers import Requirement
from worldforge_host.reports.phrases import span
from worldforge_host.running.requirements import OPERATORS, parse_requirement
from worldforge_host.sim_to_real.projection import FIGURES, LEAST_STARTS, AgreementResult


class RequirementCheck(NamedTuple):
    """`observed` is `None` if the figure cannot be computed, and `interval` with too few starts."""

    model: str
    requirement: Requirement
    observed: float | None
    interval: list[float] | None

    @property
    def passed(self) -> bool:
        """A poor model can rank well by luck, so the whole interval must meet the requirement."""
        return self.interval is not None and all(map(self._allows, self.interval))

    @property
    def failed(self) -> bool:
        return self.observed is None or not self._allows(self.observed)

    def __str__(self) -> str:
        outcome = "Met" if self.passed else "Not met" if self.failed else "Not surely met"
        required = self.requirement
        return f"{outcome} by {self.model}: {required}. Its {required.metric} {self._evidence()}."

    def _allows(self, value: float) -> bool:
        return bool(OPERATORS[self.requirement.operator](value, self.requirement.threshold))

    def _evidence(self) -> str:
        if self.observed is None:
            return "cannot be computed"
        found = f"is {self.observed:.6g}"
        if self.interval is None:
            return f"{found}, but an interval takes {LEAST_STARTS} independent starts"
        return f"{found} (95 % interval {span(self.interval)})"


def checks_of(agreement: AgreementResult, texts: Iterable[str]) -> list[RequirementCheck]:
    requirements = [parse_requirement(text.lower()) for text in texts]
    if unknown := [one.metric for one in requirements if one.metric not in FIGURES]:
        raise WorldForgeError(
            f"an agreement has no figure {unknown[0]!r}. Its figures are: {', '.join(FIGURES)}"
        )
    return [
        RequirementCheck(model.source.name, one, *model.figures[one.metric])
        for one in requirements
        for model in agreement.models
    ]
