"""Measure `pusht-control`: against a bare gymnasium loop, on two workers, in memory and on disk."""

import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from side_by_side import WF, at_least, at_most, cost_of, log_size, median_costs
from worldforge_host import WorldForge
from worldforge_suite_pusht import RandomProvider, control_suite
from worldforge_suite_pusht.simulator import make_environment

_CONTROL = [WF, "eval", "--suite", "pusht-control", "--provider", "pusht-random"]
_EPISODES, _ROUNDS = 10, 11


def bare_seconds(policy: RandomProvider) -> float:
    environment, started = make_environment("environment_state_agent_pos"), time.perf_counter()
    for episode in range(_EPISODES):
        seen, steps, is_done = environment.reset(seed=episode)[0], 0, False
        while steps < 300 and not is_done:
            info = {"state": seen["agent_pos"], "seed": steps}
            for action in policy.select_actions(info=info).actions[: 300 - steps]:
                seen, _, is_done, _, _ = environment.step(np.array(action.parameters["values"]))
                steps += 1
    return time.perf_counter() - started


def against_a_bare_loop(folder: Path, chunk: int) -> Iterator[bool]:
    policy, suite, ratios = RandomProvider(chunk), control_suite(), []
    with WorldForge(workspace=folder / f"chunk-{chunk}") as forge:
        forge.register(policy)
        for seed in range(_ROUNDS):
            bare, started = bare_seconds(policy), time.perf_counter()
            suite.run_report(policy.name, forge=forge, episodes=_EPISODES, seed=seed)
            ratios.append((time.perf_counter() - started) / bare)
    yield at_most(1.25, statistics.median(ratios), f"logged over bare, chunks of {chunk}")


def on_two_workers(folder: Path) -> Iterator[bool]:
    probe = cost_of([*_CONTROL, "--episodes", "40"], folder)
    episodes = round(40 * 65 / probe.seconds)
    run = [*_CONTROL, "--episodes", str(episodes)]
    one, two = median_costs([run, [*run, "--workers", "2"]], folder, 1)
    what = f"{episodes} episodes, {one.seconds:.1f} s alone over {two.seconds:.1f} s on two workers"
    yield at_least(1.6, one.seconds / two.seconds, what)
    what = f"memory, {one.megabytes:.1f} MB for those over {probe.megabytes:.1f} MB for 40"
    yield at_most(1.1, one.megabytes / probe.megabytes, what)


def on_disk(folder: Path) -> None:
    for observation, record in (("state", "full"), ("pixels", "full"), ("pixels", "digests")):
        flags = ["--option", f"pusht-control.observation={observation}", "--record", record]
        workspace = folder / f"{observation}-{record}"
        cost_of([*_CONTROL, *flags, "--episodes", "10", "--workspace", str(workspace)], folder)
        size = log_size(workspace)
        print(f"       {observation}, --record {record}: {size / 10_000:.0f} kB an episode")


def main() -> bool:
    with TemporaryDirectory() as name:
        folder = Path(name)
        verdicts = [
            # First, while this process is small: a child's peak memory starts at its parent's.
            *on_two_workers(folder),
            *against_a_bare_loop(folder, 8),
            *against_a_bare_loop(folder, 1),
        ]
        on_disk(folder)
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
