"""Finds a benchmark's blocks, and counts their calls without reading each one."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from event_store import StoredRun
from worldforge_host.log.events import PROVIDER_NOTE, BenchmarkFinished, BenchmarkStarted
from worldforge_host.log.headers import BenchmarkHeader
from worldforge_host.log.runs import attempts_of, header_of

_IS_COUNTED = "json_extract(payload, '$.warmup') IS NULL"
# Ctrl-C fails the call that it interrupts, which is not the provider's fault.
_IS_NOT_INTERRUPTED = (
    "(phase = 'success' OR json_extract(payload, '$.error_type') <> 'KeyboardInterrupt')"
)


class CallBlock(NamedTuple):
    """A block's events. `finish` is `None` if the run stopped there.

    `span` and the properties are SQL conditions, for all its events and for some of its calls.
    """

    run: StoredRun
    start: BenchmarkStarted
    finish: BenchmarkFinished | None
    span: str

    @property
    def calls(self) -> str:
        return f"{self.span} AND kind = 'provider.call'"

    @property
    def counted_calls(self) -> str:
        # Parsing each payload is slow, so each condition is added only where it can matter.
        conditions = [self.calls]
        if self.start.warmup:
            conditions.append(_IS_COUNTED)
        if self.finish is None:
            conditions.append(_IS_NOT_INTERRUPTED)
        return " AND ".join(conditions)


def blocks_by_workload(run: StoredRun) -> dict[tuple[str, str], list[CallBlock]]:
    """Return the blocks of each provider and operation that has begun, in the planned order."""
    found: dict[tuple[str, str], list[CallBlock]] = {
        workload: [] for workload in header_of(run, BenchmarkHeader).workload_keys
    }
    for attempt in attempts_of(run):
        finishes = attempt.events_of(BenchmarkFinished.kind)
        for start_row in attempt.events_of(BenchmarkStarted.kind):
            start, finish_row = BenchmarkStarted.from_row(start_row), next(finishes, None)
            finish = BenchmarkFinished.from_row(finish_row) if finish_row else None
            span = f"seq BETWEEN {start_row.seq} AND {(finish_row or attempt.head).seq}"
            block = CallBlock(attempt, start, finish, span)
            found.get((start.provider, start.operation), []).append(block)
    return {workload: blocks for workload, blocks in found.items() if blocks}


def counted_notes(block: CallBlock) -> Iterator[tuple[str, str, float | None]]:
    """Yield the operation, phase and duration of the provider's own events, except warm-up."""
    # A provider's own event for the end of a call must not count as a second call.
    is_no_echo = "NOT (operation = ? AND phase IN ('success', 'failure'))"
    return block.run.select_of(
        PROVIDER_NOTE,
        "operation, phase, duration_ms",
        f"{block.span} AND {_IS_COUNTED} AND {is_no_echo}",
        block.start.operation,
    )


def tallies_of(run: StoredRun) -> dict[tuple[str, str], Counter[str]]:
    """Count each workload's `calls`, `errors`, `retries` and `events`, leaving out the warm-up."""
    return {workload: _tally(blocks) for workload, blocks in blocks_by_workload(run).items()}


def _tally(blocks: list[CallBlock]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for block in blocks:
        if block.finish:
            calls, errors = block.finish.iterations, block.finish.errors
        else:
            columns = "count(*), count(nullif(phase, 'success'))"
            calls, errors = block.run.select(columns, block.counted_calls).fetchone()
        phases = Counter(phase for _, phase, _ in counted_notes(block))
        counts.update(errors=errors or 0, retries=phases["retry"], events=calls or 0)
        counts.update(events=phases.total(), calls=calls or 0)
    return counts
