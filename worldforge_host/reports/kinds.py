"""`RunKind`: everything that the host needs to know to read one kind of run."""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from event_store import StoredRun
from worldforge_host.log.headers import RunHeader
from worldforge_host.log.runs import info_of, wrong_kind
from worldforge_host.reports.manifests import Summary
from worldforge_host.reports.replay import Replay

if TYPE_CHECKING:
    from worldforge_host.compare.compared import AnyComparedRun


class RunKind(NamedTuple):
    """`summary` names a function that gives a `Summary`, `replay` a subclass of `Replay`, and
    `comparison` one of `ComparedRun`.

    They are given as `module:name`, so that reading one kind of run imports nothing of the
    others. The three texts are for bug reports; `{run}` stands for the run's directory.
    """

    header: type[RunHeader]
    summary: str | None = None
    replay: str | None = None
    comparison: str | None = None
    expected: str = "The run finishes."
    failed: str = "the run's budget or check failed"
    first_step: str = "Read {run}/run_manifest.json and the reports that it lists."

    def summarise(self, run: StoredRun) -> Summary:
        if self.summary is None:
            return Summary(info_of(run, self.header))
        summary: Summary = _resolve(self.summary)(run)
        return summary

    def replay_of(self, run: StoredRun) -> Replay:
        if self.replay is None:
            raise wrong_kind(run, "has no report")
        replay: Replay = _resolve(self.replay)(run)
        return replay

    def comparison_class(self, run: StoredRun) -> "type[AnyComparedRun]":
        if self.comparison is None:
            raise wrong_kind(run, "cannot be compared")
        return cast("type[AnyComparedRun]", _resolve(self.comparison))


@cache
def _resolve(name: str) -> Any:
    return resolve_name(f"worldforge_host.{name}")
