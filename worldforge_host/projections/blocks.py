"""A benchmark's blocks, and the tallies that can be had without reading their calls."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from event_store import Row, StoredRun
from worldforge_host.model import kinds
from worldforge_host.projections.runs import attempts_of

_IS_COUNTED = "json_extract(payload, '$.warmup') IS NULL"
# Ctrl-C fails the call that it lands in, which is no fault of the provider's.
_IS_NOT_INTERRUPTED = (
    "(phase = 'success' OR json_extract(payload, '$.error_type') <> 'KeyboardInterrupt')"
)


class Block(NamedTuple):
    """The events after `start` and up to `last_seq`. With no `finish`, the run stopped in it."""

    run: StoredRun
    start: Row
    finish: Row | None
    last_seq: int

    @property
    def workload(self) -> tuple[str, str]:
        return self.start.provider or "", self.start.operation or ""

    @property
    def calls(self) -> str:
        """An SQL condition for all the block's calls."""
        return f"seq BETWEEN {self.start.seq} AND {self.last_seq} AND kind = 'provider.call'"

    @property
    def counted_calls(self) -> str:
        # Parsing each payload is slow, so each condition is added only where it can matter.
        conditions = [self.calls]
        if self.start.data()["warmup"]:
            conditions.append(_IS_COUNTED)
        if self.finish is None:
            conditions.append(_IS_NOT_INTERRUPTED)
        return " AND ".join(conditions)


def blocks_of(run: StoredRun) -> list[Block]:
    """Return those of all attempts, in order."""
    blocks = []
    for attempt in attempts_of(run):
        finishes = attempt.events_of(kinds.BENCHMARK_FINISHED)
        for start in attempt.events_of(kinds.BENCHMARK_STARTED):
            finish = next(finishes, None)
            blocks.append(Block(attempt, start, finish, (finish or attempt.head).seq))
    return blocks


def counted_notes(block: Block) -> Iterator[tuple[str, str, float | None]]:
    """Yield operation, phase and duration of the notes that add to what the calls say."""
    within = f"seq BETWEEN {block.start.seq} AND {block.last_seq} AND {_IS_COUNTED}"
    # A provider's own word that the call ended is not a second call.
    is_no_echo = "NOT (operation = ? AND phase IN ('success', 'failure'))"
    return block.run.select_of(
        kinds.PROVIDER_NOTE,
        "operation, phase, duration_ms",
        f"{within} AND {is_no_echo}",
        block.start.operation,
    )


def tally(blocks: list[Block]) -> Counter[str]:
    """Count the counted `calls`, and their `errors`, `retries` and provider `events`."""
    counts: Counter[str] = Counter()
    for block in blocks:
        if block.finish:
            calls, errors = map(block.finish.data().get, ("iterations", "errors"))
        else:
            columns = "count(*), count(nullif(phase, 'success'))"
            calls, errors = block.run.select(columns, block.counted_calls).fetchone()
        phases = Counter(phase for _, phase, _ in counted_notes(block))
        counts.update(errors=errors or 0, retries=phases["retry"], events=calls or 0)
        counts.update(events=phases.total(), calls=calls or 0)
    return counts
