"""The errors of the event log. A provider never causes them."""


class LogError(Exception):
    """The log could not be used: the disk is full, the folder is not writable, and the like."""


class UnreadableLogError(LogError):
    """There is no log at the path, or it is in a format that this version does not know."""


class UnknownRunError(LogError):
    """A name matches no run, or more than one."""


class LogChangedError(LogError):
    """A log that had to be read without locks was written meanwhile. Reading again may succeed."""


class DamagedLogError(LogError):
    """The log file is corrupt: it was edited, or its storage failed."""


class BrokenChainError(DamagedLogError):
    """A stored event or blob differs from the one that was appended."""

    def __init__(self, run_id: str, seq: int, reason: str) -> None:
        super().__init__(run_id, seq, reason)
        self.run_id = run_id
        self.seq = seq
        self.reason = reason

    def __str__(self) -> str:
        return f"run {self.run_id} is broken at event {self.seq}: {self.reason}"


class OmittedBlobError(LogError):
    """A run was copied here without one of its blobs."""


class RunIsAliveError(LogError):
    """A process is still working on the run."""
