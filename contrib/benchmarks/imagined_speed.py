"""Measure imagined episodes against the same NumPy loop with no log.

Both sides run in this process, with the policy, network and judge of examples/pendulum. Run its
train.py first.
"""

import argparse
import math
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium
import numpy as np

from side_by_side import at_most
from worldforge_host import evaluate, load_reference

_ENV, _EPISODES, _BATCH, _STEPS = "Pendulum-v1", 1000, 100, 200
_EXAMPLE = Path(__file__).parents[2] / "examples/pendulum"
POLICY = load_reference(f"{_EXAMPLE}/policies.py:SwingUp")()
MODEL = load_reference(f"{_EXAMPLE}/models.py:Learned")()
JUDGE = load_reference(f"{_EXAMPLE}/models.py:judge")


def bare() -> float:
    environment, returns = gymnasium.make(_ENV), np.zeros(_EPISODES)
    for first in range(0, _EPISODES, _BATCH):
        seen = np.array([environment.reset(seed=first + row)[0] for row in range(_BATCH)])
        for _ in range(_STEPS):
            actions = POLICY.act_batch(seen)
            after = MODEL.rollout_batch(seen[:, None], actions[:, None, None])[:, 0, 0]
            returns[first : first + _BATCH] += list(map(JUDGE, seen, actions, after))
            seen = after
    return float(returns.mean())


def logged(workspace: Path) -> float:
    report = evaluate(
        env=_ENV,
        policy=POLICY,
        model=MODEL,
        options={"imagined.judge": JUDGE},
        seeds=range(_EPISODES),
        num_envs=_BATCH,
        workspace=workspace,
    )
    report.to_markdown()
    return report.scalars()["imagined/Learned/return"]


def timed(work: Callable[[], float]) -> tuple[float, float]:
    started = time.process_time()
    mean = work()
    return time.process_time() - started, mean


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = []
    with TemporaryDirectory() as name:
        for number in range(parser.parse_args().rounds):
            (ours, mean), (theirs, true) = (
                timed(partial(logged, Path(name, str(number)))),
                timed(bare),
            )
            if not math.isclose(mean, true, rel_tol=1e-6):
                raise RuntimeError(f"the mean return is {mean}, and {true} in the bare loop")
            rounds.append((ours, theirs))
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    what = (
        f"{_EPISODES:,} episodes on {_BATCH} environments, {ours:.2f} s over {theirs:.2f} s of CPU"
    )
    return at_most(2, ours / theirs, what)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
