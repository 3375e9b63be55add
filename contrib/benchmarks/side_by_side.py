"""What the benchmarks share: timing whole processes in turn, and printing a target's verdict."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

WF = str(Path(sys.executable).with_name("wf"))
WORKLOADS = Path(__file__).absolute().with_name("workloads.py")


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    cpu_seconds: float


def parse_arguments(description: str | None, *, rounds: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--peer",
        required=True,
        type=lambda folder: str(Path(folder).absolute() / "bin" / "worldforge"),
        help="a virtual environment that holds worldforge-ai 0.5.0",
    )
    parser.add_argument("--rounds", type=int, default=rounds)
    return parser.parse_args()


def cost_of(command: Sequence[str], folder: Path) -> Cost:
    """Run a command to its end, and return its wall time, peak resident memory and CPU time."""
    # Both sides may cache their bytecode, as they do for a user.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    quiet = subprocess.DEVNULL
    started = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Cost(seconds, megabytes, usage.ru_utime + usage.ru_stime)


def log_size(workspace: Path) -> int:
    """Return the bytes of a workspace's log, with its WAL file."""
    return sum(file.stat().st_size for file in workspace.glob("events.sqlite3*"))


def report_of(arguments: Sequence[object], folder: Path) -> Any:
    """Run `wf`, and return what it prints as JSON."""
    command = [WF, *map(str, arguments), "--format", "json"]
    done = subprocess.run(command, cwd=folder, capture_output=True)
    if done.returncode > 1:
        raise RuntimeError(done.stderr.decode())
    return json.loads(done.stdout)


def median_costs(commands: Sequence[Sequence[str]], folder: Path, rounds: int) -> list[Cost]:
    """Alternate between the commands, so that a busy spell on the machine slows them alike."""
    costs = [[cost_of(command, folder) for command in commands] for _ in range(rounds)]
    return [
        Cost(*map(statistics.median, zip(*column, strict=True)))
        for column in zip(*costs, strict=True)
    ]


def at_most(limit: float, measured: float, what: str) -> bool:
    return _verdict(measured <= limit, f"{what}: {measured:.3g}, at most {limit:g}")


def at_least(limit: float, measured: float, what: str) -> bool:
    return _verdict(measured >= limit, f"{what}: {measured:.3g}, at least {limit:g}")


def _verdict(met: bool, text: str) -> bool:
    print(f"{'met   ' if met else 'MISSED'} {text}", flush=True)
    return met
