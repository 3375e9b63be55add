"""The state of the git repository that a run is started in."""

import re
from contextlib import suppress
from pathlib import Path

from worldforge_host.log.headers import GitState

_LONGEST_DIFF = 1_000_000
_PATIENCE_SECONDS = 10


def git_state() -> tuple[GitState | None, str]:
    """Return the commit, and the uncommitted changes to tracked files as a diff."""
    here = Path.cwd()
    if not any((folder / ".git").exists() for folder in (here, *here.parents)):
        return None, ""
    status = _git("status", "--porcelain=v2", "--branch", "--untracked-files=no")
    if not (commit := re.search(r"(?m)^# branch\.oid (\w+)$", status)):
        return None, ""
    is_dirty = bool(re.search(r"(?m)^[^#]", status))
    diff = _git("diff", "--no-color", "--no-ext-diff", "--no-textconv", "HEAD") if is_dirty else ""
    return {"commit": commit[1], "dirty": is_dirty}, diff if len(diff) <= _LONGEST_DIFF else ""


def _git(*arguments: str) -> str:
    import subprocess

    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(command, capture_output=True, check=True, timeout=_PATIENCE_SECONDS)
        return done.stdout.decode(errors="replace")
    return ""
