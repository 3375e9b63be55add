"""Compare the peak memory of reading a data set, in each format, with one ten times as large.

It needs the extra `datasets` of worldforge-suite-standard, and 400 MB of disk.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from side_by_side import at_most, cost_of

# A child's peak starts at its parent's size, so this process handles no data itself.
_WORKLOADS = [sys.executable, str(Path(__file__).absolute().with_name("dataset_workloads.py"))]
_NAMES = ("plain.npz", "compressed.npz", "lerobot", "minari", "swm.h5")
_EPISODES = (50, 500)


def megabytes_to_read(name: str, episodes: int) -> float:
    with TemporaryDirectory() as folder:
        cost_of([*_WORKLOADS, "write", name, str(episodes)], Path(folder))
        return cost_of([*_WORKLOADS, "read", name], Path(folder)).megabytes


def main() -> bool:
    verdicts = []
    for name in _NAMES:
        small, large = (megabytes_to_read(name, episodes) for episodes in _EPISODES)
        verdicts.append(at_most(1.05, large / small, f"{name}, {large:.1f} MB over {small:.1f} MB"))
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
