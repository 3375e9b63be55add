"""Measure the cost of logging steps that all differ: small ones, and ones with two frames."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from side_by_side import WF, Cost, at_most, cost_of, log_size, median_costs

_PENDULUM = Path(__file__).absolute().with_name("pendulum.py")
_CAMERAS = _PENDULUM.with_name("cameras.py")
_EPISODES, _STEPS = 1000, 200_000
_CALLS = 2000


def on_pendulum(episodes: int) -> list[str]:
    policy = ["--policy", f"{_PENDULUM}:act"]
    return [WF, "eval", "--env", "Pendulum-v1", *policy, "--seeds", f"0-{episodes - 1}"]


def one_episode(steps: int) -> list[str]:
    return [*on_pendulum(1), "--option", f'control.env_kwargs={{"max_episode_steps": {steps}}}']


def small_steps(folder: Path, rounds: int) -> Iterator[bool]:
    cost_of(on_pendulum(2), folder)  # Fills the bytecode caches.
    bare_loop = [sys.executable, str(_PENDULUM), str(_EPISODES)]
    commands = [bare_loop, [*on_pendulum(_EPISODES), "--workspace", "long"]]
    bare, logged, short = median_costs([*commands, on_pendulum(_EPISODES // 10)], folder, rounds)
    what = f"{_STEPS:,} steps, {logged.cpu_seconds:.1f} s over {bare.cpu_seconds:.1f} s bare"
    yield at_most(3, logged.cpu_seconds / bare.cpu_seconds, what)
    print(f"       by the clock, {logged.seconds:.1f} s over {bare.seconds:.1f} s")
    yield at_most(600, log_size(folder / "long") / (_STEPS * rounds), "bytes of log a step")
    what = f"their time over {short.cpu_seconds:.1f} s for a tenth of them"
    yield at_most(12, logged.cpu_seconds / short.cpu_seconds, what)
    # Episodes have a result each, so steps are added to one episode to see whether they are kept.
    few, many = (cost_of(one_episode(steps), folder) for steps in (_STEPS // 10, _STEPS))
    what = f"memory of one episode, {many.megabytes:.0f} MB over {few.megabytes:.0f} MB for a tenth"
    yield at_most(1.1, many.megabytes / few.megabytes, what)


def with_frames(wf: str, calls: int, folder: Path) -> Cost:
    """Return the cost of a run in a new workspace, which holds none of its frames yet."""
    suite = ["--suite", f"{_CAMERAS}:cameras", "--option", f"cameras.calls={calls}"]
    with TemporaryDirectory(dir=folder) as workspace:
        command = [wf, "eval", *suite, "--provider", f"{_CAMERAS}:Still", "--workspace", workspace]
        return cost_of(command, folder)


def large_steps(earlier: str, folder: Path, rounds: int) -> Iterator[bool]:
    def milliseconds(wf: str) -> Cost:
        many, one = (with_frames(wf, calls, folder) for calls in (_CALLS + 1, 1))
        return Cost(*((more - less) * 1000 / _CALLS for more, less in zip(many, one, strict=True)))

    pairs = [(milliseconds(WF), milliseconds(earlier)) for _ in range(rounds)]
    ours, theirs = sorted(pairs, key=lambda pair: pair[0].seconds / pair[1].seconds)[rounds // 2]
    what = f"a call with two 224 px frames, {ours.seconds:.2f} ms over {theirs.seconds:.2f} ms"
    yield at_most(0.4, ours.seconds / theirs.seconds, what)
    print(f"       in CPU time, {ours.cpu_seconds:.2f} ms over {theirs.cpu_seconds:.2f} ms")


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--earlier",
        required=True,
        type=lambda folder: str(Path(folder).absolute() / "bin" / "wf"),
        help="a virtual environment that holds worldforge-host 0.6.0",
    )
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        verdicts = [
            *small_steps(folder, arguments.rounds),
            *large_steps(arguments.earlier, folder, arguments.rounds),
        ]
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
