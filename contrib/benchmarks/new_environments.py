"""Measure the CPU time that a new environment for each episode adds to a run."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import pendulum
from side_by_side import at_most
from worldforge_host import evaluate

_EPISODES = 50


def stand(observation: Any) -> Any:
    """A hopper that does nothing falls after about 140 steps."""
    return np.zeros(3, np.float32)


def cpu_seconds(env: str, policy: Callable[[Any], Any], reuses: bool) -> float:
    with TemporaryDirectory() as workspace:
        options, started = {"control.reuse_env": reuses}, time.process_time()
        evaluate(env=env, policy=policy, episodes=_EPISODES, options=options, workspace=workspace)
        return time.process_time() - started


def overhead(env: str, policy: Callable[[Any], Any], rounds: int) -> float:
    """Return the median over rounds, in per cent. The imports come first, and do not count."""
    cpu_seconds(env, policy, reuses=True)
    pairs = [
        {reuses: cpu_seconds(env, policy, reuses) for reuses in (turn % 2 == 0, turn % 2 == 1)}
        for turn in range(rounds)
    ]
    extra = statistics.median(pair[False] - pair[True] for pair in pairs) * 1000 / _EPISODES
    share = statistics.median(100 * (pair[False] / pair[True] - 1) for pair in pairs)
    print(f"       {env}: {extra:.2f} ms an episode, {share:.1f} % of the run", flush=True)
    return share


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    rounds = parser.parse_args().rounds
    met = at_most(5, overhead("Pendulum-v1", pendulum.act, rounds), "per cent added on Pendulum")
    overhead("Hopper-v5", stand, rounds)
    return met


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
