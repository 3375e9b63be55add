"""The `wf rerun` commands that reports print."""

import itertools
import shlex
from collections.abc import Sequence

from event_store import HOST_PATH
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.runs import RunInfo

_WORKSPACE_FLAGS = ("--workspace", "--workspace-dir", "--run-workspace")


def rerun_command(run: RunInfo[EvaluationHeader], providers: Sequence[str], *flags: str) -> str:
    """Return the command that runs some of a run's providers again, with these flags."""
    names = run.header.provider_names
    only = [name for name in names if name in providers] if set(names) - set(providers) else []
    words = ["wf", "rerun", run.run_id, *flags, *(word for one in only for word in ("--only", one))]
    typed = [part for word in run.header.command for part in _parts(word)]
    for flag, folder in itertools.pairwise(typed):
        if flag in _WORKSPACE_FLAGS:
            words += ["--workspace", "DIR" if HOST_PATH in folder else folder]
    return shlex.join(words)


def _parts(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--") else [word]
