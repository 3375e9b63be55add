"""All providers get one test set, and nothing but their answers changes their metrics."""

import itertools
import re
import shlex
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from support import world_models as models
from support.commands import cut_short, wf
from support.logs import payloads
from support.model_runs import run
from worldforge_host import WorldForgeError
from worldforge_suite_standard import CopyModel, ImitationSuite, MpcSuite, PredictionSuite
from worldforge_suite_standard.datasets import Dataset
from worldforge_suite_standard.world_models.scoring import Comparison, declared_metrics, scored

JSON = ("--format", "json")
SEARCH = {"samples": 4, "elites": 2, "rounds": 1, "horizon": 2, "max_steps": 3}
seeded = settings(max_examples=25, deadline=None, derandomize=True)


def recorded(episodes=4, steps=30, **changes):
    chance = np.random.default_rng(0)
    observations, actions = (chance.normal(size=(episodes, steps + n, 1)) for n in (1, 0))
    np.savez("data.npz", **{"observations": observations, "actions": actions} | changes)
    return "data.npz"


def copying(context=1, stride=1):
    def rollout(observations, actions):
        shape = (len(actions), actions.shape[1] // stride, *observations.shape[1:])
        return np.broadcast_to(observations[-1], shape)

    return SimpleNamespace(rollout=rollout, context=context, stride=stride)


def logged(key):
    return [outcome.get(key) for outcome in payloads("scenario.outcome")]


@pytest.mark.parametrize("source", ["env", "dataset"])
@pytest.mark.parametrize("seed", range(3))
def test_a_models_context_changes_neither_its_starts_nor_its_metrics(forge, source, seed):
    given = {"env": "CartPole-v1"} if source == "env" else {"dataset": recorded()}
    suite = PredictionSuite(**given, horizons="1,2", branches=2, max_start=4)
    contexts = np.random.default_rng(seed).choice(range(1, 7), 3, replace=False).tolist()
    report = run(suite, forge, 3, **{f"m{context}": copying(context) for context in contexts})
    metrics = [result.metrics for result in report.results]
    assert metrics == metrics[:3] * 3
    assert logged("start") == logged("start")[:3] * 3
    assert len(set(logged("start"))) == 3
    assert logged("conditions") == [{"prediction.context": max(contexts), "stride": 1}] * 9


def test_the_context_counts_environment_steps_and_the_stride_is_a_condition(forge):
    run(PredictionSuite(dataset=recorded(), horizons=2), forge, a=copying(2), b=copying(3, 4))
    assert logged("conditions") == [{"prediction.context": 9, "stride": s} for s in (1, 4)]


def test_a_model_that_needs_more_history_than_the_option_gives_is_refused(forge):
    with pytest.raises(WorldForgeError, match=r"'long' needs a history of 5 steps, .* gives 4"):
        run(PredictionSuite(dataset=recorded(), context=4), forge, long=copying(3, 2))


@pytest.mark.slow
def test_workers_resume_rescore_and_a_rerun_keep_the_starts():
    Path("m.py").write_text(
        "class Short:\n"
        "    def rollout(self, observations, actions): return observations[-1] + actions\n"
        "class Long(Short): context = 16\n"
    )
    command = ("eval", "--dataset", recorded(), "--episodes", 3, "--model", "m.py:Short")
    both = (*command, "--model", "m.py:Long")
    results = wf(*both, *JSON).json["results"]
    rerun = re.search("`wf (rerun [^`]*?--only Short)`", wf("replay", "latest").text)[1]
    assert wf("rescore", "latest", *JSON).json["results"] == results
    assert wf(*both, "--workers", 1, *JSON).json["results"] == results
    cut_short(*both, last_seq=6)
    assert wf("resume", "latest", *JSON).json["results"] == results
    alone = wf(*command, "--option", "prediction.context=16", *JSON).json
    assert alone["results"] == results[:3]
    (again,) = wf(*shlex.split(rerun), *JSON).json["results"]
    assert again["metrics"] in [result["metrics"] for result in results[:3]]


@seeded
@given(st.lists(st.integers(1, 14), min_size=1, max_size=6), st.integers(0, 99))
def test_windows_come_once_each_and_episodes_take_turns(lengths, first):
    steps = min(3, max(lengths))
    reader = SimpleNamespace(
        format="zeros",
        provenance={},
        packages=[],
        action_counts=lambda numbers, steps: steps,
        steps=lambda *_: np.array(lengths),
        files=lambda *_: [],
        read=lambda number, key, start, stop: np.zeros(stop - start),
        instruction=lambda *_: None,
    )
    reader.read_actions = reader.read
    origin = SimpleNamespace(name="zeros", revision=None, manifest=lambda: {"files": {}})
    dataset = Dataset(
        reader, origin, range(len(lengths)), "observations", "actions", are_chosen=False
    )
    counts = {number: max(length - steps + 1, 0) for number, length in enumerate(lengths)}
    total = sum(counts.values())
    drawn = [dataset.window(steps, seed)[:2] for seed in range(total)]
    later = [dataset.window(steps, first + seed)[:2] for seed in range(total)]
    every = [(number, start) for number, count in counts.items() for start in range(count)]
    assert sorted(drawn) == sorted(later) == every
    for size in range(1, total + 1):
        taken = Counter(number for number, _ in drawn[:size])
        assert all(taken[n] >= min(counts[n], max(taken.values()) - 1) for n in counts)


def test_few_windows_are_used_once_each_and_more_are_refused(forge):
    suite = PredictionSuite(dataset=recorded(episodes=2, steps=13))
    run(suite, forge, short=copying(), long=copying(3))
    starts = [
        result.metrics["start"]
        for result in suite.run_report(["short", "long"], forge=forge).results
    ]
    places = [(start["dataset_episode"], start["step"]) for start in starts]
    assert sorted(places[:4]) == sorted(places[4:]) == [(0, 2), (0, 3), (1, 2), (1, 3)]
    assert logged("unit")[2:] == [str(number) for number, _ in places]
    with pytest.raises(WorldForgeError, match="has only 4 to run"):
        suite.run_report(["short", "long"], forge=forge, episodes=5)


@seeded
@given(st.integers(0, 2**32), st.permutations("abc"), st.permutations("xyz"))
def test_neither_the_order_nor_the_names_of_keys_change_the_metrics(seed, order, names):
    chance, sizes = np.random.default_rng(seed), {"a": 1, "b": 3, "c": 7}
    parts = [
        {key: chance.normal(size=(*shape, size)) * 10**size for key, size in sizes.items()}
        for shape in ((4, 2), (4, 2), ())
    ]

    def metrics(renamed):
        compared = Comparison(*({renamed[key]: part[key] for key in renamed} for part in parts))
        declared = [metric.name for metric in declared_metrics(compared.last, [2, 1], False)]
        return scored(compared.true, compared, compared, [2, 1]), declared

    first, declared = metrics({key: key for key in sizes})
    assert metrics({key: key for key in order}) == (first, declared)
    renamed, declared = metrics(dict(zip(order, names, strict=True)))
    assert all(renamed[name] == value for name, value in first.items() if "/" not in name)
    assert declared[0] == "mse@2"
    pooled = sum(size * first[f"{key}/mse@2"] for key, size in sizes.items()) / 11
    assert first["mse@2"] == pytest.approx(pooled)


def test_errors_are_none_from_a_divergence_on_and_left_out_past_the_episodes_end():
    true, last = np.ones((2, 3, 8, 8, 3), "u1"), np.zeros((8, 8, 3), "u1")
    compared = Comparison.of(true * np.reshape([2, np.nan, 2], (3, 1, 1, 1)), true, last)
    found = scored(true, compared, compared, [4, 3, 2, 1])
    own = ("mse", "psnr", "ssim", "latent_mse")
    assert None not in [found[f"{name}@1"] for name in own]
    assert {found[f"{name}@{horizon}"] for name in own for horizon in (2, 3)} == {None}
    assert (found["copy_mse@3"], found["latent_copy_mse@3"], found["diverged"]) == (1, 1, 1)
    assert not [name for name in found if name.endswith("@4")]


def test_a_bad_window_is_not_the_models_fault(forge):
    observations = np.zeros((1, 12, 1))
    observations[0, 0] = np.nan
    suite = PredictionSuite(dataset=recorded(1, 11, observations=observations))
    run(suite, forge, 2, m=CopyModel())
    assert set(logged("error_source")) == {None, "environment"}


@pytest.mark.parametrize("key", ["observations", "actions"])
def test_a_bad_recording_is_not_the_policys_fault(forge, key):
    rows = np.zeros((2, 5, 1))
    rows[1, 2] = np.nan
    suite = ImitationSuite(recorded(2, 4, **{key: rows[:, : 4 + (key == "observations")]}))
    forge.register(SimpleNamespace(name="echo", act=lambda observation: observation))
    forge.register(SimpleNamespace(name="broken", act=lambda observation: [np.nan]))
    suite.run_report(["echo", "broken"], forge=forge)
    assert logged("error_source")[:3] == [None, "environment", "provider"]
    assert logged("unit") == ["0", "1"] * 2
    assert len(set(logged("start"))) == 2


def pendulum_seen_as(change):
    return lambda: gymnasium.wrappers.TransformObservation(
        gymnasium.make("Pendulum-v1"), change, None
    )


def test_a_nan_from_the_environment_is_not_the_planned_models_fault(forge):
    suite = MpcSuite(pendulum_seen_as(lambda seen: seen * np.nan), models.swing_cost, **SEARCH)
    run(suite, forge, m=models.exact)
    assert logged("error_source") == ["environment"]


@pytest.mark.parametrize("drift", [0, 1])
def test_the_starts_of_mpc_show_an_environment_that_does_not_repeat(forge, drift):
    calls = itertools.count()
    make = pendulum_seen_as(lambda seen: seen + drift * next(calls))
    run(MpcSuite(make, models.swing_cost, **SEARCH), forge, a=models.exact, b=models.exact)
    assert len(set(logged("start"))) == 1 + drift
