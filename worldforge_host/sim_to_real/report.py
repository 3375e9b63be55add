"""`agreement`: in one call from Python, what `wf agreement` does."""

from collections.abc import Sequence

import attrs

from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict, indented_json
from worldforge_host.evidence.sources import RunSources
from worldforge_host.log.runs import Location
from worldforge_host.reports.notebook import NotebookReport
from worldforge_host.reports.outcome import ExitCode
from worldforge_host.results.report import EvaluationReport
from worldforge_host.sim_to_real import formats, wording
from worldforge_host.sim_to_real.gate import RequirementCheck, checks_of
from worldforge_host.sim_to_real.projection import AgreementResult, project_agreement
from worldforge_host.sim_to_real.sources import Opened, open_source, sources_of


@attrs.frozen(repr=False)
class AgreementReport(NotebookReport):
    """How well models rank policies as reality does."""

    _agreement: AgreementResult
    _checks: Sequence[RequirementCheck]

    def __repr__(self) -> str:
        return f"<AgreementReport: {wording.verdict_of(self._agreement, self._checks).headline}>"

    @property
    def unmet(self) -> list[str]:
        """A sentence for each requirement that a model does not surely meet."""
        return [str(check) for check in self._checks if not check.passed]

    @property
    def exit_code(self) -> ExitCode:
        """The exit code of `wf agreement`."""
        if any(check.failed for check in self._checks):
            return ExitCode.GATE_REFUSED
        return ExitCode.EVIDENCE_NOT_WHOLE if self.unmet or self.gaps else ExitCode.FINISHED

    @property
    def gaps(self) -> list[str]:
        """The ways in which the evidence is not whole, such as a run that was cut short."""
        return self._agreement.matched.gaps

    def to_dict(self) -> JSONDict:
        """Return the whole report as JSON values."""
        return formats.as_dict(self._agreement, self._checks)

    def to_json(self) -> str:
        """Return `to_dict()` as JSON with sorted keys."""
        return indented_json(self.to_dict())

    def to_markdown(self) -> str:
        """Return the report for a terminal or a pull request."""
        return formats.as_markdown(self._agreement, self._checks)

    def to_csv(self) -> str:
        """Return a row for each model and policy."""
        return formats.as_csv(self._agreement)

    def to_html(self) -> str:
        """Return the report as one page that needs no network."""
        return formats.as_html(self._agreement, self._checks)


def agreement(
    real: Location | EvaluationReport,
    *imagined: Location | EvaluationReport,
    metric: str | None = None,
    require: str | Sequence[str] = (),
    workspace: Location | None = None,
) -> AgreementReport:
    """Say how well each model ranks the policies as reality does, and estimate their real means.

    Each argument is a run of the workspace, its report, or a CSV file with the columns `policy`,
    `start` and the metric. A requirement that is not met is in the report, and raises nothing.
    Sources that do not share their starts and policies raise `WorldForgeError`.
    """
    if not imagined:
        raise WorldForgeError("an agreement takes a real run or file, and then an imagined one")
    texts = [require] if isinstance(require, str) else checks.texts(require, "require")
    with RunSources(workspace) as runs:
        opened = [
            open_source(one.run_id if isinstance(one, EvaluationReport) else one, runs)
            for one in (real, *imagined)
        ]
    return report_on(opened, metric, texts)


def report_on(
    opened: Sequence[Opened], metric: str | None, require: Sequence[str]
) -> AgreementReport:
    chosen, (real, *models) = sources_of(opened, metric)
    found = project_agreement(chosen, real, models)
    return AgreementReport(found, checks_of(found, require))
