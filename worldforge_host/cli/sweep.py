"""`wf eval --checkpoints`: an evaluation of each checkpoint, and then the table of them all."""

import gc
from collections.abc import Callable
from pathlib import Path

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
from worldforge_host.providers.session import Session
from worldforge_host.reports.manifests import Summary
from worldforge_host.reports.outcome import ExitCode
from worldforge_host.results.summary import summarise_evaluation
from worldforge_host.running.checkpoint_patterns import Match, find_checkpoints
from worldforge_host.running.setup import EvaluationSetup

# What a header says of one attempt, and not of the work that it does.
_OF_THE_ATTEMPT = ("worldforge_version", "command", "host", "parent", "resumes")
_WORST_FIRST = (ExitCode.GATE_REFUSED, ExitCode.EVIDENCE_NOT_WHOLE)


@attrs.frozen(kw_only=True)
class Sweep:
    """Each checkpoint gets a session of its own, so that its model is gone before the next."""

    setup: EvaluationSetup
    new_session: Callable[[], Session]
    labels: Labels
    check: bool
    write_directory: bool

    def run(self, pattern: str, report_format: str) -> ExitCode:
        provider = self._provider(pattern)
        if report_format not in FORMATS:
            raise WorldForgeError(f"a sweep prints a table, which has no {report_format} form")
        matches, run_ids, codes = find_checkpoints(pattern), [], []
        checks.unique([*self.labels.tags, *matches[0].tags], "the tag")
        for number, match in enumerate(matches, 1):
            console.say(f"checkpoint {number} of {len(matches)}: {match.path}")
            try:
                run_id, code = self._evaluate(provider, match)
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

    def _provider(self, pattern: str) -> Selection:
        """Return the provider that is given, or else the one that claims the first checkpoint."""
        if len(self.setup.providers) == 1:
            return self.setup.providers[0]
        advice = ""
        if not self.setup.providers:
            first = Path(find_checkpoints(pattern)[0].path)
            if claim := self.new_session().catalog.claim(first):
                return Selection(claim[0])
            advice = f". {SB3_ADVICE}" if first.suffix == ".zip" else ""
        raise WorldForgeError(
            f"--checkpoints goes with one --policy, --model or --provider{advice}"
        )

    def _evaluate(self, provider: Selection, match: Match) -> tuple[str, ExitCode]:
        session = self.new_session()
        address = provider.alias or provider.addresses[0]
        name = self.labels.name or address.rpartition("/")[2]
        labels = Labels.checked(name, {**self.labels.tags, **match.tags})
        options = [*self.setup.options, f"{address}.checkpoint={match.path}"]
        setup = attrs.evolve(self.setup, providers=[provider], options=options)
        with setup.prepared(session) as prepared:
            refuse_check_if_measured(prepared.header, check=self.check)
            header = attrs.evolve(prepared.header, name=labels.name, tags=dict(labels.tags))
            if done := _finished_run(session, session.as_stored(header)):
                console.say(f"skipped: run {done.run.run_id} did the same")
                return done.run.run_id, done.outcome.exit_code(check=self.check)
            ending = run_and_report(
                prepared.run,
                session.workspace,
                None,
                write_directory=self.write_directory,
                labels=labels,
            )
        return ending.replay.run.run_id, ending.conclude(check=self.check)


def _finished_run(session: Session, planned: EvaluationHeader) -> Summary | None:
    """Return the newest run with these labels, if it did the same work and had no error."""
    if not log_exists(session.workspace.log) or _hides_a_setting(planned):
        return None
    with LogReader(session.workspace.log) as log:
        for run in map(log.run, reversed(runs_named(log, planned.name or ""))):
            if (
                run.start.operation == planned.kind
                and header_of(run, RunHeader).tags == planned.tags
            ):
                check_run(run)
                summary = summarise_evaluation(run)
                has_errors = any(outcome.phase == "error" for outcome, _ in outcomes_of(run))
                is_same = _work(header_of(run, EvaluationHeader)) == _work(planned)
                return summary if is_same and summary.run.is_complete and not has_errors else None
    return None


def _hides_a_setting(header: EvaluationHeader) -> bool:
    """Two paths or URLs can look the same in the log. A secret says who asks, and not what."""
    return any(
        origin.options.get(option) != REDACTED
        and all(file.get("option") != option for file in origin.files)
        for origin in (header.suite, *header.providers)
        for option in origin.redacted_options
    )


def _work(header: EvaluationHeader) -> JSONDict:
    return {key: value for key, value in to_stored(header).items() if key not in _OF_THE_ATTEMPT}
