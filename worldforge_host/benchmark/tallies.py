"""Finds a benchmark's blocks, and counts their calls without reading each one."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from event_store import StoredRun
from worldforge_host.compare.episodes import grouped
from worldforge_host.log.events import PROVIDER_NOTE, BenchmarkFinished, BenchmarkStarted
from worldforge_host.log.headers import BenchmarkHeader
from worldforge_host.log.runs import attempts_of

_IS_COUNTED = "json_extract(payload, '$.warmup') IS NULL"
# Ctrl-C fails the call that it interrupts, which is not the provider's fault.
_IS_NOT_INTERRUPTED = (
    "(phase = 'success' OR json_extract(payload, '$.error_type') <> 'KeyboardInterrupt')"
)


class CallBlock(NamedTuple):
    """The events from `first_seq` to `last_seq`. `finish` is `None` if the run stopped there."""

    run: StoredRun
    start: BenchmarkStarted
    finish: BenchmarkFinished | None
    first_seq: int
    last_seq: int

    @property
    def workload(self) -> tuple[str, str]:
        return self.start.provider, self.start.operation

    @property
    def calls(self) -> str:
        """An SQL condition for all the block's calls."""
        return f"seq BETWEEN {self.first_seq} AND {self.last_seq} AND kind = 'provider.call'"

    @property
    def counted_calls(self) -> str:
        # Parsing each payload is slow, so each condition is added only where it can matter.
        conditions = [self.calls]
        if self.start.warmup:
            conditions.append(_IS_COUNTED)
        if self.finish is None:
            conditions.append(_IS_NOT_INTERRUPTED)
        return " AND ".join(conditions)


def blocks_of(run: StoredRun) -> Iterator[CallBlock]:
    """Yield the blocks of all attempts, in order."""
    for attempt in attempts_of(run):
        finishes = attempt.events_of(BenchmarkFinished.kind)
        for start in attempt.events_of(BenchmarkStarted.kind):
            row = next(finishes, None)
            finish = BenchmarkFinished.from_row(row) if row else None
            last_seq = (row or attempt.head).seq
            yield CallBlock(attempt, BenchmarkStarted.from_row(start), finish, start.seq, last_seq)


def blocks_by_workload(
    run: StoredRun, header: BenchmarkHeader
) -> dict[tuple[str, str], list[CallBlock]]:
    """Return the blocks of each provider and operation that has begun, in the planned order."""
    found = grouped(blocks_of(run), lambda block: block.workload)
    return {workload: found[workload] for workload in header.workload_keys if workload in found}


def counted_notes(block: CallBlock) -> Iterator[tuple[str, str, float | None]]:
    """Yield the operation, phase and duration of the provider's own events, except warm-up."""
    within = f"seq BETWEEN {block.first_seq} AND {block.last_seq} AND {_IS_COUNTED}"
    # A provider's own event for the end of a call must not count as a second call.
    is_no_echo = "NOT (operation = ? AND phase IN ('success', 'failure'))"
    return block.run.select_of(
        PROVIDER_NOTE,
        "operation, phase, duration_ms",
        f"{within} AND {is_no_echo}",
        block.start.operation,
    )


def tally(blocks: list[CallBlock]) -> Counter[str]:
    """Count `calls`, `errors`, `retries` and provider `events`, leaving out the warm-up."""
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
