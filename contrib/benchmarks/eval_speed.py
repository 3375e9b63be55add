"""Time `wf eval` against worldforge-ai 0.5.0, and against itself on a suite ten times as large."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from side_by_side import WF, WORKLOADS, at_most, median_costs, parse_arguments

_MANY = f"{WORKLOADS}:many"


def main() -> bool:
    arguments = parse_arguments(__doc__, rounds=21)
    planning = ["eval", "--suite", "planning", "--provider", "mock"]
    pair = [[WF, *planning], [arguments.peer, *planning]]
    sizes = [
        [WF, "eval", "--suite", _MANY, "--option", f"many.scenarios={count}"]
        for count in (1_000, 10_000)
    ]
    with TemporaryDirectory() as name:
        folder = Path(name)
        median_costs(pair, folder, 1)  # Creates the workspace, and fills the caches of both.
        ours, peer = median_costs(pair, folder, arguments.rounds)
        small, large = median_costs(sizes, folder, 3)
    versus = f"planning on mock, {ours.seconds:.3f} s over 0.5.0's {peer.seconds:.3f} s"
    growth = f"10,000 scenarios, {large.seconds:.2f} s, over 1,000, {small.seconds:.2f} s"
    return all(
        [
            at_most(1.5, ours.seconds / peer.seconds, versus),
            at_most(12, large.seconds / small.seconds, growth),
        ]
    )


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
