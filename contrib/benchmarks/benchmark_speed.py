"""Measure `wf benchmark`: against worldforge-ai 0.5.0, on known latencies, and on a long run."""

import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from side_by_side import (
    WF,
    WORKLOADS,
    at_least,
    at_most,
    cost_of,
    log_size,
    median_costs,
    parse_arguments,
    report_of,
)

_MILLION = 1_000_000


def on_the_mock(operation: str, calls: int) -> list[str]:
    return ["benchmark", "--provider", "mock", "--operation", operation, "--iterations", str(calls)]


def against_the_peer(peer: str, folder: Path, rounds: int) -> Iterator[bool]:
    median_costs([[WF, *on_the_mock("embed", 1)], [peer, *on_the_mock("embed", 1)]], folder, 1)
    for operation, calls, limit in (("embed", 100_000, 0.6), ("predict", 10_000, 0.15)):
        work = on_the_mock(operation, calls)
        ours, theirs = median_costs([[WF, *work], [peer, *work]], folder, rounds)
        what = f"{calls:,} {operation} calls, {ours.seconds:.2f} s over {theirs.seconds:.2f} s"
        yield at_most(limit, ours.seconds / theirs.seconds, what)
        if operation == "embed":
            what = f"their memory, {ours.megabytes:.0f} MB over {theirs.megabytes:.0f} MB"
            yield at_most(0.4, ours.megabytes / theirs.megabytes, what)


def on_known_latencies(folder: Path, rounds: int) -> Iterator[bool]:
    spinner = ["benchmark", "--provider", f"{WORKLOADS}:Spinner", "--iterations", 2000]
    for result in report_of(spinner, folder)["results"]:
        p50 = result["p50_latency_ms"]
        what = f"a 1 ms {result['operation']} is reported as {p50:.4f} ms, off by (%)"
        yield at_most(2, abs(p50 - 1) * 100, what)

    def throughput(threads: int) -> float:
        sleeper = ["benchmark", "--provider", f"{WORKLOADS}:Sleeper", "--concurrency", threads]
        reports = [report_of([*sleeper, "--iterations", 400], folder) for _ in range(rounds)]
        return statistics.median(float(r["results"][0]["throughput_per_second"]) for r in reports)

    one, eight = throughput(1), throughput(8)
    yield at_least(7, eight / one, f"8 threads, {eight:.0f}/s, over one, {one:.1f}/s")


def on_a_long_run(operation: str, folder: Path) -> Iterator[bool]:
    (short,) = median_costs([[WF, *on_the_mock(operation, _MILLION // 10)]], folder, 3)
    workspace = ["--workspace", f"million-{operation}"]
    long = cost_of([WF, *on_the_mock(operation, _MILLION), *workspace], folder)
    size = log_size(folder / workspace[1])
    replay = cost_of([WF, "replay", "latest", *workspace], folder)
    what = f"1,000,000 {operation} calls, {long.seconds:.1f} s, over 100,000, {short.seconds:.2f} s"
    yield at_most(12, long.seconds / short.seconds, what)
    yield at_most(150, long.megabytes, "their memory (MB)")
    yield at_most(450, size / _MILLION, "bytes of log a call")
    yield at_most(1 / 3, replay.seconds / long.seconds, f"replay, {replay.seconds:.1f} s, over run")
    yield at_most(150, replay.megabytes, "the replay's memory (MB)")


def main() -> bool:
    arguments = parse_arguments(__doc__, rounds=5)
    with TemporaryDirectory() as name:
        folder = Path(name)
        verdicts = [
            *against_the_peer(arguments.peer, folder, arguments.rounds),
            *on_known_latencies(folder, arguments.rounds),
            *on_a_long_run("embed", folder),
        ]
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
