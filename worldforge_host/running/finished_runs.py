"""Finds the earlier run that makes a run of a sweep needless."""

from collections.abc import Mapping
from pathlib import Path

from event_store import REDACTED, LogReader, StoredRun, log_exists
from worldforge_host.core.json_values import JSONDict, canonical_json
from worldforge_host.log.converter import to_stored
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.runs import check_run, header_of, outcomes_of, runs_named
from worldforge_host.providers.changes import changes_since
from worldforge_host.results.summary import summarise_evaluation

# What a header says of one attempt, and not of the work that it does.
_NO_SETTINGS = (
    *("worldforge_version", "command", "host", "git", "packages"),
    *("parent", "resumes", "rerun_of", "unconfirmed", "name", "tags"),
)


class FinishedRuns:
    """The evaluations of one name. Of those that share a place in a table, the newest counts."""

    def __init__(self, path: Path, name: str) -> None:
        self._newest: dict[str, str] = {}
        if log_exists(path):
            with LogReader(path) as log:
                for run in map(log.run, runs_named(log, name)):
                    if run.start.operation == EvaluationHeader.kind:
                        header = header_of(run, EvaluationHeader)
                        self._newest[_place(header, header.tags)] = run.run_id

    def candidate(self, planned: EvaluationHeader, tags: Mapping[str, str]) -> str | None:
        return None if _hides_a_setting(planned) else self._newest.get(_place(planned, tags))


def matches_plan(run: StoredRun, planned: EvaluationHeader) -> bool:
    """Tell whether a run finished without an error, with these settings and inputs."""
    check_run(run)
    return (
        _work(header_of(run, EvaluationHeader)) == _work(planned)
        and summarise_evaluation(run).run.is_complete
        and not any(outcome.phase == "error" for outcome, _ in outcomes_of(run))
        and not any(changes_since(run, planned))
    )


def _place(header: EvaluationHeader, tags: Mapping[str, str]) -> str:
    return canonical_json([tags, header.built_names, [one.name for one in header.suite.scenarios]])


def _hides_a_setting(header: EvaluationHeader) -> bool:
    """Tell whether redaction hides an option that matters, such as a path. Secrets do not."""
    return any(
        origin.options.get(option) != REDACTED
        and all(file.get("option") != option for file in origin.files)
        for origin in header.origins
        for option in origin.redacted_options
    )


def _work(header: EvaluationHeader) -> JSONDict:
    work = {key: value for key, value in to_stored(header).items() if key not in _NO_SETTINGS}
    return work | {"suite": header.suite.target, "providers": header.built_names, "simulator": None}
