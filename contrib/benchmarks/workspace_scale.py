"""Time reading commands in a workspace of 1,000 runs and a million events, and in a new one."""

import itertools
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from side_by_side import WF, at_most, median_costs
from worldforge_host import EvaluationSuite, WorldForge, evaluate, run_benchmark

_ROUNDS = 15


def commands_in(workspace: Path, pairs_of_runs: int, calls: int) -> dict[str, list[str]]:
    """Fill a workspace with evaluations and benchmarks, and return the commands to time there."""
    suite = EvaluationSuite.from_builtin("planning")
    with WorldForge(workspace=workspace) as forge:
        run_benchmark("mock", forge=forge, operations=["embed"], iterations=calls)
        runs = [
            (
                suite.run_report("mock", forge=forge).run_id,
                run_benchmark("mock", forge=forge).run_id,
            )
            for _ in range(pairs_of_runs)
        ]
    for step, seed in itertools.product(range(20), range(5)):
        evaluate(
            env="CartPole-v1",
            policy=lambda observation, gain=step + seed / 5: int(gain * observation[2] > 0.1),
            episodes=50,
            name="sweep",
            tags={"step": step, "seed": seed},
            workspace=workspace,
        )
    evaluations, benchmarks = zip(runs[0], runs[-1], strict=True)
    commands = {
        "runs list": ["runs", "list"],
        "compare evaluations": ["runs", "compare", *evaluations],
        "compare benchmarks": ["runs", "compare", *benchmarks, "--mode", "regression"],
        "replay by id": ["replay", evaluations[0]],
        "replay latest": ["replay", "latest"],
        "table of 100 checkpoints": ["table", "sweep", "--by", "step", "--over", "seed"],
    }
    return {name: [WF, *each, "--workspace", str(workspace)] for name, each in commands.items()}


def main() -> bool:
    with TemporaryDirectory() as name:
        folder = Path(name)
        new, full = commands_in(folder / "new", 2, 5), commands_in(folder / "full", 500, 1_000_000)
        verdicts = []
        for what in new:
            small, large = median_costs([new[what], full[what]], folder, _ROUNDS)
            times = f"{what}, {large.seconds:.3f} s over {small.seconds:.3f} s"
            verdicts.append(at_most(2, large.seconds / small.seconds, times))
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
