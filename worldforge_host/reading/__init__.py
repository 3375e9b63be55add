"""Reading a workspace from Python: its runs, their episodes and calls, and comparisons.

Start from `Log`. Nothing here writes, or loads a provider or a suite, and every figure is that of
the reports. docs/viewer.md has an example.
"""

from event_store import OmittedBlobError, UnknownRunError
from worldforge_host.reading.agreements import Agreement
from worldforge_host.reading.comparisons import Comparison, Finding, Pair
from worldforge_host.reading.entries import RunEntry
from worldforge_host.reading.episodes import Episode
from worldforge_host.reading.log import Log
from worldforge_host.reading.recordings import Call, LargeArray, Recording
from worldforge_host.reading.runs import Run, Signature
from worldforge_host.reading.steps import Steps
from worldforge_host.reading.tables import Table, TableRow
from worldforge_host.reports.outcome import Verdict
from worldforge_host.reports.phrases import figure

__all__ = [
    "Agreement",
    "Call",
    "Comparison",
    "Episode",
    "Finding",
    "LargeArray",
    "Log",
    "OmittedBlobError",
    "Pair",
    "Recording",
    "Run",
    "RunEntry",
    "Signature",
    "Steps",
    "Table",
    "TableRow",
    "UnknownRunError",
    "Verdict",
    "figure",
]
