"""Shared by the commands that judge stored runs: the verdict goes into the log."""

from collections.abc import Sequence
from typing import Any

from event_store import LogError
from worldforge_host.cli import console
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.workspace import Workspace
from worldforge_host.evidence.sources import FoundRun
from worldforge_host.evidence.verdicts import log_verdict
from worldforge_host.log.events import GateVerdict
from worldforge_host.reports.outcome import ExitCode

_PHASES = {ExitCode.FINISHED: "passed", ExitCode.GATE_REFUSED: "failed"}


def logged(
    gate: str, code: ExitCode, judged: Sequence[FoundRun], workspace: str | None, **verdict: Any
) -> ExitCode:
    """Return the gate's exit code. A gate whose verdict cannot be logged does not pass."""
    own = judged[-1].workspace if judged and workspace is None else None
    event = GateVerdict(phase=_PHASES.get(code, "inconclusive"), **verdict)
    try:
        log_verdict(gate, event, judged, own or Workspace.locate(workspace), console.command_line())
    except (LogError, WorldForgeError) as error:
        console.say(f"error: the verdict could not be logged: {error}")
        return code or ExitCode.EVIDENCE_NOT_WHOLE
    return code
