"""`wf eval --checkpoints`: an evaluation of each checkpoint, and then the table of them all."""

import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import attrs

from event_store import REDACTED, LogReader, log_exists
from worldforge_host.cli import console
from worldforge_host.cli.choices import refuse_check_if_measured
from worldforge_host.cli.running import run_and_report
from worldforge_host.cli.table import print_table
from worldforge_host.compare.table_formats import FORMATS
from worldforge_host.compare.tables import TableSettings
from worldforge_host.core import checks
from worldforge_host.core.errors import ProviderUnavailableError, WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.converter import to_stored
from worldforge_host.log.headers import EvaluationHeader, RunHeader
from worldforge_host.log.labels import Labels
from worldforge_host.log.runs import check_run, header_of, outcomes_of, runs_named
from worldforge_host.plugins.catalog import SB3_ADVICE
from worldforge_host.plugins.selection import Selection
from worldforge_host.providers.changes import behaviours, changes_since
from worldforge_host.providers.operations import ROLLOUT
from worldforge_host.providers.session import Session
from worldforge_host.reports.outcome import ExitCode, Outcome
from worldforge_host.results.summary import summarise_evaluation
from worldforge_host.running.checkpoint_patterns import find_checkpoints
from worldforge_host.running.runner import PreparedEvaluation
from worldforge_host.running.setup import EvaluationSetup

# What a header says of one attempt, and not of the work that it does.
_NO_SETTINGS = (
    *("worldforge_version", "command", "host", "git", "packages"),
    *("parent", "resumes", "rerun_of", "unconfirmed", "name", "tags"),
)
_WORST_FIRST = (ExitCode.GATE_REFUSED, ExitCode.EVIDENCE_NOT_WHOLE)


@attrs.frozen(kw_only=True)
class Sweep:
    """Each checkpoint gets a session of its own, so that its model is gone before the next."""

    setup: EvaluationSetup
    new_session: Callable[[], Session]
    labels: Labels
    check: bool
    write_directory: bool
    force: bool

    def run(self, pattern: str, report_format: str) -> ExitCode:
        provider = self._provider(pattern)
        if report_format not in FORMATS:
            raise WorldForgeError(f"a sweep prints a table, which has no {report_format} form")
        matches, run_ids, codes = find_checkpoints(pattern), [], []
        checks.unique([*self.labels.tags, *matches[0].tags], "the tag")
        name = self.labels.name or _address(provider).rpartition("/")[2]
        finished = {} if self.force else _finished_runs(self.new_session().workspace.log, name)
        for number, match in enumerate(matches, 1):
            console.say(f"checkpoint {number} of {len(matches)}: {match.path}")
            labels = Labels.checked(name, {**self.labels.tags, **match.tags})
            earlier = finished.get(_key(labels.tags))
            try:
                run_id, code = self._evaluate(provider, match.path, labels, earlier)
                run_ids.append(run_id)
            except ProviderUnavailableError as error:
                if not run_ids and number == len(matches):
                    raise
                console.say(f"error: {error}")
                code = ExitCode.EVIDENCE_NOT_WHOLE
            if code not in (ExitCode.FINISHED, *_WORST_FIRST):
                return code
            codes.append(code)
            gc.collect()
        workspace = self.new_session().workspace.root
        codes.append(print_table(run_ids, workspace, TableSettings(), report_format))
        return next((code for code in _WORST_FIRST if code in codes), ExitCode.FINISHED)

    @property
    def _simulators(self) -> list[Selection]:
        """Beside a policy, a world model stays the same for all checkpoints."""
        given = self.setup.providers
        return [one for one in given if one.given_as == ROLLOUT.name] if given[1:] else []

    def _provider(self, pattern: str) -> Selection:
        """Return the provider that is given, or else the one that claims the first checkpoint."""
        if len(self.setup.providers) == len(self._simulators) + 1:
            return next(one for one in self.setup.providers if one not in self._simulators)
        advice = ""
        if not self.setup.providers:
            first = Path(find_checkpoints(pattern)[0].path)
            if claim := self.new_session().catalog.claim(first):
                return Selection(claim[0])
            advice = f". {SB3_ADVICE}" if first.suffix == ".zip" else ""
        raise WorldForgeError(
            f"--checkpoints goes with one --policy, --model or --provider{advice}"
        )

    def _evaluate(
        self, provider: Selection, path: str, labels: Labels, earlier: "_Finished | None"
    ) -> tuple[str, ExitCode]:
        if earlier and self._repeats(earlier.run_id, provider, path):
            console.say(f"skipped: run {earlier.run_id} did the same")
            return earlier.run_id, earlier.outcome.exit_code(check=self.check)
        if earlier:
            gc.collect()  # The check has used its instance, so the run gets a new one.
        session = self.new_session()
        with self._prepared(session, provider, path) as prepared:
            ending = run_and_report(
                prepared.run,
                session.workspace,
                None,
                write_directory=self.write_directory,
                labels=labels,
            )
        return ending.replay.run.run_id, ending.conclude(check=self.check)

    @contextmanager
    def _prepared(
        self, session: Session, provider: Selection, path: str
    ) -> Iterator[PreparedEvaluation]:
        options = [*self.setup.options, f"{_address(provider)}.checkpoint={path}"]
        setup = attrs.evolve(self.setup, providers=[provider, *self._simulators], options=options)
        with setup.prepared(session) as prepared:
            refuse_check_if_measured(prepared.header, check=self.check)
            yield prepared

    def _repeats(self, run_id: str, provider: Selection, path: str) -> bool:
        """Tell whether a run had these settings and inputs, and got this model's answers."""
        session = self.new_session()
        with (
            self._prepared(session, provider, path) as prepared,
            LogReader(session.workspace.log) as log,
        ):
            run, planned = log.run(run_id), session.as_stored(prepared.header)
            is_same = _work(header_of(run, EvaluationHeader)) == _work(planned)
            if not is_same or _hides_a_setting(planned) or any(changes_since(run, planned)):
                return False
            found = behaviours(run, planned, prepared.executor.check_behaviour)
        for name, behaviour in found.items():
            if behaviour.doubt:
                console.say(behaviour.caveat(name))
        return not any(behaviour.change for behaviour in found.values())


class _Finished(NamedTuple):
    run_id: str
    outcome: Outcome


def _address(provider: Selection) -> str:
    return provider.alias or provider.addresses[0]


def _key(tags: Mapping[str, str]) -> object:
    return frozenset(tags.items())


def _finished_runs(path: Path, name: str) -> dict[object, _Finished]:
    """Return the newest evaluation of a name for each set of tags, if it had no error."""
    if not log_exists(path):
        return {}
    with LogReader(path) as log:
        newest = {
            _key(header_of(run, RunHeader).tags): run
            for run in map(log.run, runs_named(log, name))
            if run.start.operation == EvaluationHeader.kind
        }
        finished = {}
        for key, run in newest.items():
            check_run(run)
            summary = summarise_evaluation(run)
            has_errors = any(outcome.phase == "error" for outcome, _ in outcomes_of(run))
            if summary.run.is_complete and not has_errors:
                finished[key] = _Finished(run.run_id, summary.outcome)
        return finished


def _hides_a_setting(header: EvaluationHeader) -> bool:
    """Two paths or URLs can look the same in the log. A secret says who asks, and not what."""
    return any(
        origin.options.get(option) != REDACTED
        and all(file.get("option") != option for file in origin.files)
        for origin in header.origins
        for option in origin.redacted_options
    )


def _work(header: EvaluationHeader) -> JSONDict:
    work = {key: value for key, value in to_stored(header).items() if key not in _NO_SETTINGS}
    return work | {"suite": header.suite.target, "providers": header.built_names, "simulator": None}
