"""What the commands that start a run share: the run is announced, and reported however it ends."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from event_store import LogError
from worldforge_host.api.replays import replay_run
from worldforge_host.api.stored_runs import Replay
from worldforge_host.cli import console
from worldforge_host.cli.exit_codes import ExitCode
from worldforge_host.cli.progress import progress_bar
from worldforge_host.model.workspace import Workspace
from worldforge_host.recording.journal import Invocation


class Ending(NamedTuple):
    """`mishap` is the exit code of whatever cut the run short, or kept its files from the disk."""

    replay: Replay
    mishap: ExitCode | None


def run_and_report(
    start: Callable[[Invocation], object],
    workspace: Path,
    report_format: str,
    *,
    write_directory: bool,
) -> Ending:
    run_ids: list[str] = []

    def announce(run_id: str) -> None:
        run_ids.append(run_id)
        console.say(f"run {run_id}")

    mishap = None
    try:
        with progress_bar() as advance:
            start(Invocation(console.command_line(), announce, advance))
    except (KeyboardInterrupt, LogError, ConnectionError) as error:
        if not run_ids:
            raise
        interrupted = isinstance(error, KeyboardInterrupt)
        console.say("interrupted" if interrupted else f"error: {error}")
        mishap = ExitCode.INTERRUPTED if interrupted else ExitCode.EVIDENCE_NOT_WHOLE
    replay = replay_run(run_ids[0], workspace)
    print_report(replay, report_format)
    try:
        replay.keep_in(Workspace(workspace))
        if write_directory:
            replay.write_directory(Workspace(workspace).run_directory(run_ids[0]))
    except OSError as error:
        console.say(f"error: cannot write the run's files: {error}")
        mishap = mishap or ExitCode.EVIDENCE_NOT_WHOLE
    return Ending(replay, mishap)


def print_report(replay: Replay, report_format: str) -> None:
    console.result(replay.printed(report_format))
    warn_if_incomplete(replay)


def warn_if_incomplete(replay: Replay) -> None:
    if not replay.run.is_complete:
        console.say(f"run {replay.run.run_id} is incomplete: {replay.run.why_incomplete}")
