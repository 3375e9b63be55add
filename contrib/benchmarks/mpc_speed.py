"""Measure `mpc` with the example's small network: against the same planner, bare, and on disk."""

import runpy
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import gymnasium
import numpy as np

from side_by_side import at_most
from worldforge_host import WorldForge
from worldforge_suite_standard import MpcSuite
from worldforge_suite_standard.world_models.actions import Actions
from worldforge_suite_standard.world_models.cem import Planner, Search

_EXAMPLE = Path(__file__).parents[2] / "examples" / "pendulum"
_SEEDS, _ROUNDS = range(4), 7


def trained(folder: Path) -> tuple[Any, Any]:
    training, models = (runpy.run_path(str(_EXAMPLE / name)) for name in ("train.py", "models.py"))
    generator, weights = np.random.default_rng(0), folder / "weights.npz"
    saved = dict(training["train"](*training["record"](500, 40, generator), generator))
    np.savez(weights, **saved[max(saved)])
    return models["Learned"](weights), models["cost"]


def bare_return(environment: Any, model: Any, cost: Any, seed: int) -> float:
    planner = Planner(Actions(environment.action_space), Search(128, 16, 3, 20), seed)
    observation, total, begun = environment.reset(seed=seed)[0], 0.0, None

    def costs_of(actions: Any) -> Any:
        return cost(model.rollout(observation[None], actions), actions).sum(axis=1, dtype=float)

    for _ in range(200):
        plan = planner.decide(costs_of, begun).plan
        observation, reward, *_ = environment.step(plan[0])
        total, begun = total + reward, plan[1:]
    return total


def against_a_bare_loop(folder: Path, model: Any, cost: Any) -> bool:
    environment, suite, ratios = gymnasium.make("Pendulum-v1"), MpcSuite("Pendulum-v1", cost), []
    with WorldForge(workspace=folder / "timed") as forge:
        forge.register(model)
        for _ in range(_ROUNDS):
            started = time.process_time()
            bare = [bare_return(environment, model, cost, seed) for seed in _SEEDS]
            between = time.process_time()
            report = suite.run_report("Learned", forge=forge, seeds=_SEEDS)
            ratios.append((time.process_time() - between) / (between - started))
            if [result.metrics["return"] for result in report.results] != bare:
                raise RuntimeError("the two loops did not do the same work")
    print(f"       bare: {(between - started) / len(_SEEDS):.2f} s an episode")
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    return at_most(1.3, statistics.median(ratios), f"CPU time, logged over bare ({spread})")


def on_disk(folder: Path, model: Any, cost: Any, record: Literal["full", "digests"]) -> None:
    with WorldForge(workspace=folder / record) as forge:
        forge.register(model)
        MpcSuite("Pendulum-v1", cost).run_report("Learned", forge=forge, episodes=5, record=record)
    size = sum(file.stat().st_size for file in (folder / record).glob("events.sqlite3*"))
    print(f"       --record {record}: {size / 5e6:.2f} MB an episode")


def main() -> bool:
    with TemporaryDirectory() as name:
        folder = Path(name)
        model, cost = trained(folder)
        is_met = against_a_bare_loop(folder, model, cost)
        on_disk(folder, model, cost, "digests")
        on_disk(folder, model, cost, "full")
    return is_met


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
