"""One run whose chain holds: its answer, episodes, provenance and reports."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import attrs

from event_store import BrokenChainError, LogReader, StoredRun, verify_run
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.core.version import __version__
from worldforge_host.evidence import openssh
from worldforge_host.kinds import kind_of
from worldforge_host.log.events import RunSigned
from worldforge_host.log.headers import RunHeader
from worldforge_host.log.identity import provider_identity
from worldforge_host.log.runs import attempts_of, checked_run, header_of, signatures_of
from worldforge_host.providers.operations import ROLLOUT
from worldforge_host.reading.comparisons import Finding, findings_within
from worldforge_host.reading.entries import RunEntry, builds_on
from worldforge_host.reading.episodes import Episode, episode_of
from worldforge_host.reading.recordings import Recording, spans_of
from worldforge_host.reports import phrases
from worldforge_host.reports.outcome import Verdict
from worldforge_host.results.answer import Answer
from worldforge_host.results.report import EvaluationReplay

_FORMATS = ("html", "markdown", "json", "csv", "junit")


@attrs.frozen
class Signature:
    """The run `run_id` says that a key signed this one. Without a `problem`, that key did.

    Whether to trust the key is for `wf verify --signers` to say.
    """

    run_id: str
    fingerprint: str
    problem: str | None


class Run:
    """A run as it was when `Log.run` checked it. It keeps no file open."""

    def __init__(self, log: LogReader, stored: StoredRun, entry: RunEntry) -> None:
        self._log, self._entry, kind = log.absolute_path, entry, kind_of(stored)
        self._header = header_of(stored, RunHeader)
        self._replay = replay = kind.replay_of(stored) if kind.replay else None
        self._evaluation = replay.evaluation if isinstance(replay, EvaluationReplay) else None
        self._results = {} if replay else dict(kind.summarise(stored).results)
        self._signed = list(_signed(stored))
        self._is_copy = stored.copy_note is not None
        self._deleted = self._results.pop("deleted_runs", [])
        notes = log.deletion_notes()
        self._lacks_frames = any(
            notes.get(one.run_id, {}).get("frames_only") for one in attempts_of(stored)
        )
        self._later = dict(_later_runs(log, entry))
        self._spans = self._call_spans = spans_of(stored) if self._evaluation else {}
        if (source := self._header.rescored_from) and log.has_run(source):
            self._call_spans = spans_of(checked_run(log, source))

    @property
    def entry(self) -> RunEntry:
        """The run's line in a list."""
        return self._entry

    @property
    def verdict(self) -> Verdict:
        """What the report opens with."""
        if self._evaluation and self._entry.status != "running":
            return Answer(self._evaluation).verdict
        return self._entry.verdict

    @property
    def report(self) -> Any:
        """What `worldforge_host.replay` returns, or `None` for a kind of run that has no report."""
        return self._replay and self._replay.report

    @property
    def formats(self) -> list[str]:
        """The formats that `printed` takes for this run."""
        return [name for name in _FORMATS if hasattr(self.report, f"to_{name}")]

    def printed(self, report_format: str) -> str:
        """Return the report as `wf replay --format` prints it."""
        if self._replay is None or report_format not in self.formats:
            raise WorldForgeError(f"run {self._entry.run_id} has no {report_format} report")
        return self._replay.printed(report_format)

    @property
    def metrics(self) -> dict[str, str]:
        """The metrics that have a mean, the headline first, each with how it is to be read."""
        if not (self._evaluation and (declared := self._evaluation.suite.metrics)):
            return {}
        reported = self._evaluation.reported_metrics
        return {name: phrases.declared(one) * (one in declared) for name, one in reported.items()}

    @property
    def comparable_metrics(self) -> list[str]:
        """The metrics that have a direction, which a comparison needs."""
        reported = self._evaluation.reported_metrics if self._evaluation else {}
        return [name for name in self.metrics if reported[name].higher_is_better is not None]

    @property
    def command(self) -> list[str]:
        """The words of the command that made the run, as redacted for the log."""
        return list(self._header.command)

    @property
    def remarks(self) -> list[str]:
        """What a reader should know about how the run was made, and what the log lacks of it."""
        header, remarks = self._header, []
        if header.imported:
            remarks.append(
                f"This run was imported from the report {header.imported.source}. Its figures are "
                "those that the report states, and the log holds none of its calls."
            )
        elif self._is_copy:
            remarks.append("This run was imported from another log.")
        if self._lacks_frames:
            remarks.append("The frames in this run's calls were deleted.")
        model = self._evaluation.run.header.simulator if self._evaluation else None
        if model and (stride := model.settings.get(ROLLOUT.name, {}).get("stride", 1)) > 1:
            remarks.append(
                f"The world model predicts once in {stride} steps. In between, the observation "
                "stays the same and the reward is 0."
            )
        if header.worldforge_version != __version__:
            version = header.worldforge_version or "an unknown version"
            remarks.append(
                f"This run was made by WorldForge Host {version}, and this is {__version__}."
            )
        return remarks

    @property
    def later_runs(self) -> dict[str, str]:
        """For the id of each run that cites this one, what it does with it, such as `resumes`."""
        signing = {run_id for run_id, _ in self._signed}
        return {run_id: verb for run_id, verb in self._later.items() if run_id not in signing}

    @property
    def deleted_runs(self) -> list[JSONDict]:
        """For a deletion, the `run_id`, `log_head`, `name`, `status` and `headline` of each run."""
        return list(self._deleted)

    @cached_property
    def episodes(self) -> list[Episode]:
        """An evaluation's planned episodes: by provider, then scenario, then number."""
        evaluation = self._evaluation
        return [episode_of(evaluation.run, cell) for cell in evaluation.rows] if evaluation else []

    @cached_property
    def findings(self) -> list[Finding]:
        """Each other provider of an evaluation against its baseline."""
        return list(findings_within(self._evaluation)) if self._evaluation else []

    def shares_provider(self, other: "Run", name: str) -> bool:
        """Tell whether two evaluations have this provider, with equal code, options and files."""
        headers = [run._evaluation.run.header for run in (self, other) if run._evaluation]
        found = [one for header in headers for one in header.providers if one.name == name]
        if len(found) != 2:
            return False
        # A run lists only the files that it opened.
        ours, theirs = (one.digests for one in found)
        has_same_files = all(ours[key] == theirs[key] for key in ours.keys() & theirs.keys())
        return has_same_files and provider_identity(found[0]) == provider_identity(found[1])

    def recording(self, episode: Episode) -> Recording:
        """Return an episode's calls and steps. A rescored run has the calls it replayed."""
        labels = episode.provider, episode.scenario, episode.number
        return Recording(self._log, self._call_spans.get(labels), self._spans.get(labels))

    @property
    def provenance(self) -> dict[str, str]:
        """Where the run came from, as lines of text by their titles."""
        header, stated = self._header, getattr(self.report, "provenance", None)
        lines = {
            "Command": shlex.join(header.command),
            "Imported from": header.imported.source if header.imported else None,
            **{
                name.replace("_", " ").capitalize(): phrases.value(value)
                for name, value in self._results.items()
            },
            **{
                f"{plugin['kind'].capitalize()} {plugin['name']}": phrases.origin(plugin)
                for plugin in (stated.plugins if stated else ())
            },
            "Host": f"WorldForge Host {header.worldforge_version}, {phrases.machine(header.host)}",
            "Input digest": stated and stated.input_digest,
            "Result digest": stated and stated.result_digest,
        }
        return {title: text for title, text in lines.items() if text}

    @property
    def parent(self) -> str | None:
        """The id of the run that this one resumes, rescores, judges or signs."""
        return self._header.parent.run_id if self._header.parent else None

    @cached_property
    def signatures(self) -> list[Signature]:
        """The signatures of the run, each held against its head by `ssh-keygen`."""
        return [
            Signature(run_id, signed.fingerprint, _problem_of(signed, self._entry.head))
            if isinstance(signed, RunSigned)
            else Signature(run_id, "", str(signed))
            for run_id, signed in self._signed
        ]

    def verify(self) -> tuple[int, int]:
        """Check the chain again, and every blob. Count those that hold, and those left out."""
        with LogReader(self._log) as log:
            attempts = attempts_of(checked_run(log, self._entry.run_id))
            checks = [verify_run(log, attempt.run_id) for attempt in attempts]
        return sum(one.blob_count for one in checks), sum(one.omitted_blob_count for one in checks)


def _later_runs(log: LogReader, entry: RunEntry) -> Iterator[tuple[str, str]]:
    places = [
        "parent",
        "baselines[0]",
        *([f"merged_from[{entry.shard[0]}]"] if entry.shard else ()),
    ]
    for place in places:
        for run_id in log.runs_with(f"$.{place}.run_id", entry.run_id):
            with suppress(BrokenChainError):
                later = log.unchecked_run(run_id)
                later.check_start()
                yield run_id, builds_on(header_of(later, RunHeader))[entry.run_id]


def _signed(run: StoredRun) -> Iterator[tuple[str, RunSigned | BrokenChainError]]:
    for signing in signatures_of(run):
        try:
            yield from ((signing.run_id, event) for event in RunSigned.all_in(signing))
        except BrokenChainError as broken:
            yield signing.run_id, broken


def _problem_of(signed: RunSigned, head: str) -> str | None:
    try:
        signer = openssh.fingerprint_of(f"{head}\n".encode(), signed.signature)
    except WorldForgeError as error:
        return f"it could not be checked: {error}"
    return None if signer == signed.fingerprint else "it is not that key's signature of this head"
