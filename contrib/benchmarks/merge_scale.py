"""Time merging 10 and 100 shards of the same size, and take the peak memory."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from side_by_side import WF, at_most, cost_of, median_costs

EPISODES_PER_SHARD = 5
MAKE_SHARDS = """
import sys, worldforge_host
count, episodes = map(int, sys.argv[1:])
for number in range(count):
    worldforge_host.evaluate(
        env="Pendulum-v1", provider="random", episodes=count * episodes,
        shard=(number, count), workspace=f"{count}/{number}",
    )
"""


def merging(count: int, folder: Path) -> list[str]:
    """Make the shards in another process, whose memory the merge does not inherit."""
    cost_of([sys.executable, "-c", MAKE_SHARDS, str(count), str(EPISODES_PER_SHARD)], folder)
    script = f'rm -rf merged && exec "$0" runs merge {count}/* --workspace merged'
    return ["sh", "-c", script, WF]


def main() -> bool:
    with TemporaryDirectory() as name:
        folder = Path(name)
        few, many = median_costs([merging(10, folder), merging(100, folder)], folder, rounds=3)
    what = f"100 shards over 10, {many.seconds:.2f} s over {few.seconds:.2f} s"
    verdicts = [
        at_most(12, many.seconds / few.seconds, what),
        at_most(200, many.megabytes, "peak memory for 100 shards, in MB"),
    ]
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
