"""Which episodes of two sides belong together, and whether the sides can be compared at all."""

from collections.abc import Sequence

from worldforge_host.compare.episodes import Value
from worldforge_host.core.json_values import canonical_json

# The baseline's episode, and the candidate's.
Pair = tuple[Value, Value]


def pairs_of(old: Sequence[Value], new: Sequence[Value]) -> list[Pair]:
    """Pair episodes by seed. If each side has seeds that the other lacks, they are two samples."""
    has_seeds = all(value.row.seed is not None for value in (*old, *new))
    before, after = (
        {v.row.trial if has_seeds else (v.row.scenario, v.row.number): v for v in side}
        for side in (old, new)
    )
    shared = sorted(before.keys() & after.keys())
    if len(shared) < min(len(before), len(after)):
        return []
    return [(before[trial], after[trial]) for trial in shared]


def obstacle_to_comparing(
    old: Sequence[Value], new: Sequence[Value], pairs: Sequence[Pair]
) -> str | None:
    """Say why two sides did not do the same work, if they did not."""
    if not all(value.row.is_finished for value in (*old, *new)):
        return "not all episodes have finished"

    tasks = [{value.row.scenario for value in side} for side in (old, new)]
    if unshared := sorted(tasks[0] ^ tasks[1]):
        return f"only one side has the task {unshared[0]}"

    for name in sorted({name for value in (*old, *new) for name in value.row.conditions}):
        before, after = (
            sorted(
                {canonical_json(v.row.conditions[name]) for v in side if name in v.row.conditions}
            )
            for side in (old, new)
        )
        if before and after and before != after:
            advice = f". Give both the same --option {name}=VALUE" if "." in name else ""
            return f"their {name} differs: {', '.join(after)} against {', '.join(before)}{advice}"

    if count := sum(starts_differ(old.row.start, new.row.start) for old, new in pairs):
        return (
            f"their starts differ for {count:,} of {len(pairs):,} seeds. Make the start depend on "
            "the seed alone or, if starts are independent draws, give --unpaired"
        )
    return None


def starts_differ(*starts: str | None) -> bool:
    """Tell whether the known starts differ. Old logs and early failures record no start."""
    return len(set(starts) - {None}) > 1
