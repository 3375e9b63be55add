"""Count how often intervals, verdicts and calibrated budgets are right."""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import simulated_episodes
import simulated_models
from side_by_side import WF, WORKLOADS, at_least, at_most, report_of

_WORKER = f"{WORKLOADS}:Worker"
_BASELINES = 5


def paired(folder: Path, trials: int) -> Iterator[bool]:
    def is_regressed(steps: int, seed: int) -> bool:
        both = ["--provider", f"old={_WORKER}", "--provider", f"new={_WORKER}"]
        flags = ["--option", f"new.steps={steps}", "--paired", "--seed", seed]
        (verdict,) = report_of(["benchmark", *both, *flags], folder)["paired"]
        return bool(verdict["status"] == "regressed")

    outcomes = [(is_regressed(20_000, seed), is_regressed(22_000, seed)) for seed in range(trials)]
    alarms, found = map(sum, zip(*outcomes, strict=True))
    yield at_most(5, 100 * alarms / trials, f"paired false alarms, {alarms} of {trials} (%)")
    yield at_least(90, 100 * found / trials, f"10 % more work found, {found} of {trials} (%)")


def separate(folder: Path, trials: int, flags: list[str]) -> Iterator[bool]:
    """Run one benchmark again and again. Each run is held against those just before it."""
    reports = [report_of(["benchmark", *flags], folder) for _ in range(trials + _BASELINES)]
    runs = [report["provenance"]["run_id"] for report in reports]
    passed = 0
    for trial in range(trials):
        *baselines, rerun = runs[trial : trial + _BASELINES + 1]
        command = [WF, "calibrate", *baselines, "--output", "budget", "--overwrite"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        gate = ["gate", rerun, "--budget-file", "budget/candidate-budgets.json"]
        passed += report_of(gate, folder)["passed"]
    what = f"{' '.join(flags).replace(str(WORKLOADS), '') or 'defaults'}"
    yield at_least(90, 100 * passed / trials, f"{what}: {passed} of {trials} reruns pass (%)")
    judged = [report_of(["runs", "compare", *pair, "--check"], folder) for pair in pairwise(runs)]
    alarms = sum(each["regression_summary"]["status"] == "regressed" for each in judged)
    print(f"       {what}: {alarms} of {len(judged)} equal runs are called regressed")


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paired-trials", type=int, default=100)
    parser.add_argument("--calibration-trials", type=int, default=50)
    parser.add_argument("--simulations", type=int, default=2000)
    parser.add_argument("--no-timings", action="store_true", help="Only simulate episodes.")
    parser.add_argument("--only-agreement", action="store_true", help="Only simulate models.")
    arguments = parser.parse_args()
    if arguments.only_agreement:
        return all(simulated_models.verdicts(arguments.simulations))
    simulated = [
        *simulated_episodes.verdicts(arguments.simulations),
        *simulated_models.verdicts(arguments.simulations),
    ]
    if arguments.no_timings:
        return all(simulated)
    with TemporaryDirectory() as name:
        folder, trials = Path(name), arguments.calibration_trials
        verdicts = [
            *separate(folder, trials, []),
            *separate(folder, trials, ["--provider", _WORKER, "--iterations", "200"]),
            *paired(folder, arguments.paired_trials),
        ]
    return all([*simulated, *verdicts])


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
