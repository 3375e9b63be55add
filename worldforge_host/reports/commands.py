"""The `wf rerun` commands that reports print."""

import itertools
import shlex
from collections.abc import Iterator, Sequence

from event_store import HOST_PATH
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.origins import Origin
from worldforge_host.log.runs import RunInfo

_WORKSPACE_FLAGS = ("--workspace", "--workspace-dir", "--run-workspace")


def rerun_command(run: RunInfo[EvaluationHeader], providers: Sequence[str], *flags: str) -> str:
    """Return the command that runs some of a run's providers again, with these flags."""
    header = run.header
    left_out = set(header.provider_names) - set(providers)
    words = ["wf", "rerun", run.run_id, *flags]
    for name in header.provider_names:
        words += ["--only", name] if left_out and name in providers else []

    if header.merged_from:  # Shards come from other workspaces, so they load no code by themselves.
        suite = header.suite
        address = suite.plugin or str(suite.target).rpartition(":")[2]
        words += _given_again(suite, "--suite=", address)
        for one in header.built_providers:
            if one.name not in left_out:
                words += _given_again(one, f"--provider={one.name}=", one.name)

    typed = [part for word in header.command for part in _parts(word)]
    for flag, folder in itertools.pairwise(typed):
        if flag in _WORKSPACE_FLAGS:
            words += ["--workspace", "DIR" if HOST_PATH in folder else folder]
    return shlex.join(words)


def _given_again(origin: Origin, flag: str, address: str) -> Iterator[str]:
    """Yield the flags for a user's file, and for each option that could name another."""
    if origin.source_digest and origin.target and not origin.plugin:
        yield flag + origin.target.replace(HOST_PATH, "FILE.py")
    for key, value in origin.options.items():
        if isinstance(value, str) and key not in origin.redacted_options:
            yield f"--option={address}.{key}={value}"


def _parts(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--") else [word]
