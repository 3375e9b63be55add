"""Measure batched episodes of a PPO policy against Stable-Baselines3's `evaluate_policy`.

It needs plugins/provider-sb3. Both sides run in this process, as importing torch would otherwise
take most of their time.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import torch
from side_by_side import at_most, log_size
from worldforge_host import evaluate

_ENV, _EPISODES, _BATCH = "Pendulum-v1", 96, 16
_STEPS = _EPISODES * 200


def theirs(model: Any) -> None:
    evaluate_policy(model, make_vec_env(_ENV, _BATCH, seed=0), n_eval_episodes=_EPISODES)


def ours(model: Any, workspace: Path) -> None:
    report = evaluate(
        env=_ENV, policy=model, episodes=_EPISODES, num_envs=_BATCH, workspace=workspace
    )
    report.to_markdown()
    if report.scalars()["error_count"]:
        raise RuntimeError(report.to_markdown())


def cpu_seconds(work: Callable[[], None]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    torch.set_num_threads(1)  # Idle threads spin, which would count as CPU time.
    model = PPO("MlpPolicy", _ENV, seed=0, device="cpu")
    with TemporaryDirectory() as name:
        # Each run gets a new workspace, which holds none of its documents yet.
        workspaces = [Path(name, str(number)) for number in range(rounds + 1)]
        _, *pairs = [  # The first pair also imports modules.
            (cpu_seconds(partial(ours, model, one)), cpu_seconds(partial(theirs, model)))
            for one in workspaces
        ]
        size = statistics.median(map(log_size, workspaces))
    logged, bare = sorted(pairs, key=lambda pair: pair[0] / pair[1])[rounds // 2]
    what = f"{_EPISODES} episodes on {_BATCH} environments, {logged:.2f} s over {bare:.2f} s of CPU"
    verdicts = [
        at_most(1.3, logged / bare, f"{what} (the aim is 0.9)"),
        at_most(150, size / _STEPS, "bytes of log a step (the aim is 100)"),
    ]
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
