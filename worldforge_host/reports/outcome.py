"""Whether a run succeeded: decided once, for its manifest, its report and its exit code."""

from enum import IntEnum
from typing import Literal, NamedTuple

REGRESSED = "regressed"
IMPROVED = "improved"
INCONCLUSIVE = "inconclusive"
UNCHANGED = "unchanged"
NOT_COMPARABLE = "not_comparable"


class ExitCode(IntEnum):
    """How a command ends."""

    FINISHED = 0
    GATE_REFUSED = 1
    BAD_INPUT = 2
    EVIDENCE_NOT_WHOLE = 3
    INTERRUPTED = 130
    TERMINATED = 143


class Verdict(NamedTuple):
    """What a report opens with. `state` is a class of the style sheet."""

    state: Literal["passed", "failed", "error", "unfinished", "neutral"]
    headline: str
    detail: str


class Outcome(NamedTuple):
    """`status` goes into the manifest. `code_with_check` applies under `--check`, if it is set."""

    status: str
    verdict: Verdict
    code: ExitCode = ExitCode.FINISHED
    code_with_check: ExitCode | None = None

    def exit_code(self, *, check: bool = False, error: ExitCode | None = None) -> ExitCode:
        """`error` is the code of whatever cut the run short, or kept its files from the disk."""
        code = (self.code_with_check if check else None) or self.code
        if code == ExitCode.GATE_REFUSED and error in (None, ExitCode.EVIDENCE_NOT_WHOLE):
            return code
        return error or code


STATE_OF_CHANGE: dict[str, Literal["failed", "passed", "neutral", "unfinished"]] = {
    REGRESSED: "failed",
    IMPROVED: "passed",
    UNCHANGED: "neutral",
    INCONCLUSIVE: "unfinished",
    NOT_COMPARABLE: "unfinished",
}


def verdict_of_change(status: str, detail: str) -> Verdict:
    return Verdict(STATE_OF_CHANGE[status], status.replace("_", " ").capitalize(), detail)
