"""How a command ends."""

from enum import IntEnum


class ExitCode(IntEnum):
    FINISHED = 0
    GATE_REFUSED = 1
    BAD_INPUT = 2
    EVIDENCE_NOT_WHOLE = 3
    INTERRUPTED = 130
