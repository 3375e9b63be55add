"""Measure what a child process adds to a call, what observing costs, and a sweep's growth."""

import argparse
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from side_by_side import WF, at_most, cost_of, median_costs, report_of

_PENDULUM = Path(__file__).absolute().with_name("pendulum.py")
_POLICIES = """
import gymnasium, numpy as np

def act(observation):
    return np.zeros(1, np.float32)

class Net:
    def __init__(self, checkpoint: str): ...
    act = staticmethod(act)

def with_frames():
    frames = {name: np.ones((224, 224, 3), np.uint8) for name in ("front", "wrist")}
    return gymnasium.wrappers.TransformObservation(
        gymnasium.make("Pendulum-v1"), lambda state: {"state": state, **frames}, None
    )
"""
# Two whole runs differ by more than 2 % by chance, so this adds up the time spent on observing.
_OBSERVED_RUN = """
import sys, time, timeit
from worldforge_host import evaluate
from worldforge_host.log import journal
from worldforge_host.plugins.inputs import Inputs
from worldforge_host.portable import reads
from worldforge_host.providers import late_inputs

spent, depth, events = 0.0, 0, 0

def timed(function):
    def call(*arguments):
        global spent, depth
        depth, started = depth + 1, time.process_time()
        try:
            return function(*arguments)
        finally:
            depth -= 1
            spent += 0 if depth else time.process_time() - started
    return call

def count(*_):
    global events
    events += 1

def event_seconds():
    return min(timeit.repeat("id(0)", number=100_000, repeat=3)) / 100_000

for owner, names in (
    (journal, "git_state imported_versions local_part"),
    (Inputs, "__init__ add_named at_start update"),
    (reads.Reads, "_note"),
    (reads, "_mapped_files"),
    (late_inputs.LateInputs, "__init__ log"),
):
    for name in names.split():
        setattr(owner, name, timed(getattr(owner, name)))
unhooked = event_seconds()
reads.Reads()
hooked, started = event_seconds(), time.process_time()
sys.addaudithook(count)
evaluate(env="Pendulum-v1", policy=sys.argv[1])
print(spent + events * (hooked - unhooked), time.process_time() - started)
"""


def added_to_a_call(folder: Path, rounds: int) -> Iterator[bool]:
    def milliseconds(env: str, calls: int, *flags: str) -> float:
        command = ["benchmark", "--env", env, "--policy", "p.py:act", "--iterations", calls]
        (result,) = report_of([*command, "--warmup", 100, *flags], folder)["results"]
        return float(result["total_time_ms"]) / calls

    cases = [
        ("a small call", "Pendulum-v1", 10_000, 0.15),
        ("a call with two 224 px frames", "p.py:with_frames", 2_000, 0.6),
    ]
    for what, env, calls, limit in cases:
        added = [
            milliseconds(env, calls, "--timeout", "60") - milliseconds(env, calls)
            for _ in range(rounds)
        ]
        yield at_most(limit, statistics.median(added), f"ms that a child adds to {what}")
    steps = 20_000
    run = [WF, "eval", "--env", "Pendulum-v1", "--policy", "p.py:act", "--episodes"]
    routes = ((), ("--timeout", "60"))
    commands = [[*run, str(1 + more // 200), *route] for route in routes for more in (steps, 0)]
    here, idle, there, idle_there = (one.seconds for one in median_costs(commands, folder, rounds))
    added_ms = (there - idle_there - (here - idle)) * 1000 / steps
    yield at_most(0.15, added_ms, "ms that a child adds to a step of an evaluation")
    print(f"       starting it takes {idle_there - idle:.2f} s")


def observing(folder: Path, rounds: int) -> Iterator[bool]:
    command = [sys.executable, "-c", _OBSERVED_RUN, f"{_PENDULUM}:act"]
    runs = [subprocess.check_output(command, cwd=folder).split() for _ in range(rounds)]
    spent, whole = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
    what = f"% of a Pendulum run that observing takes, {spent * 1000:.0f} ms of {whole:.2f} s"
    yield at_most(2, 100 * spent / whole, what)


def sweeps(folder: Path, most: int) -> Iterator[bool]:
    seconds = []
    for count in (most // 10, most):
        for step in range(count):
            (folder / f"{count}-{step}.pt").write_text(str(step))
        command = [WF, "eval", "--env", "Pendulum-v1", "--policy", "p.py:Net", "--episodes", "1"]
        command += ["--option", "control.max_steps=5", "--checkpoints", f"{count}-{{step}}.pt"]
        command += ["--workspace", str(count)]
        seconds.append([cost_of(command, folder).cpu_seconds for _ in range(2)])
    for what, few, many in zip(("evaluating", "skipping"), *seconds, strict=True):
        times = f"{many:.1f} s over {few:.1f} s"
        yield at_most(12, many / few, f"{what} {most} checkpoints over {most // 10}, {times}")


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--checkpoints", type=int, default=500)
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "p.py").write_text(_POLICIES)
        verdicts = [
            *added_to_a_call(folder, arguments.rounds),
            *observing(folder, arguments.rounds),
            *sweeps(folder, arguments.checkpoints),
        ]
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
