"""Whole episodes, against stable-worldmodel's own environment and evaluation loop."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pymunk
import pytest
from gym_pusht.envs import PushTEnv
from hypothesis import given, settings, strategies as st
from stable_worldmodel.envs.pusht.env import PushT
from stable_worldmodel.wm.utils import load_pretrained

import torch
from support import swm_pusht
from support.swm_pusht import SCALER, STATISTICS, TRANSFORM, Perfect, places_in
from support.tiny_lewm import config_of, saved_model
from worldforge_host import WorldForgeError
from worldforge_provider_leworldmodel import LeWorldModelProvider
from worldforge_provider_leworldmodel.environments import from_pixels, goal
from worldforge_provider_leworldmodel.moves import Moves
from worldforge_provider_leworldmodel.settings import Conventions
from worldforge_suite_pusht import control_suite, ranking_suite
from worldforge_suite_standard import ControlSuite, MpcSuite, PredictionSuite

SIZE = 32
SEARCH = {"samples": 24, "elites": 4, "rounds": 3, "horizon": 2}
TABLE = [[0, 0], [512, 512]]
SMALL = {"resolution": SIZE, "max_episode_steps": 40}


@pytest.fixture(autouse=True)
def beside_gym_pusht(monkeypatch):
    """gym-pusht keeps pymunk at 6. The library's PushT uses 7's method only to count contacts."""
    monkeypatch.setattr(pymunk.Space, "on_collision", lambda *_, **__: None, raising=False)


@pytest.fixture
def steps(monkeypatch):
    """Note each of gym-pusht's steps, and show `Perfect` each frame that it draws."""
    taken, step, get_obs = [], PushTEnv.step, PushTEnv.get_obs

    def stepping(table, target):
        before = [*table.agent.position, *table.block.position, table.block.angle]
        returned = step(table, target)
        taken.append(SimpleNamespace(before=before, target=target, places=places_in(table)))
        return returned

    def drawing(table):
        seen = get_obs(table)
        if "pixels" in table.obs_type:
            Perfect.see(seen if table.obs_type == "pixels" else seen["pixels"], table)
        return seen

    monkeypatch.setattr(PushTEnv, "step", stepping)
    monkeypatch.setattr(PushTEnv, "get_obs", drawing)
    return taken


class Noting(LeWorldModelProvider):
    def __init__(self, **options):
        super().__init__(**options)
        self.infos, self.plans = [], []

    def select_actions(self, *, info):
        self.infos.append(info)
        self.plans.append(super().select_actions(info=info))
        return self.plans[-1]


def perfect(image_size=96, **options):
    Path("perfect").mkdir(exist_ok=True)
    config = {"_target_": "support.swm_pusht.Perfect", "image_size": image_size}
    Path("perfect/config.json").write_text(json.dumps(config))
    torch.save({}, "perfect/weights.pt")
    return Noting(checkpoint="perfect", trust_checkpoint=True, **options)


def results_of(suite, provider, forge, **how):
    forge.register(provider)
    results = suite.run_report(provider.name, forge=forge, **how).results
    assert [result.error for result in results if result.error] == []
    return results


@pytest.fixture
def folder():
    return saved_model(config=config_of(image_size=SIZE))


@settings(max_examples=15)
@given(st.integers(0, 2**32))
def test_moves_send_the_librarys_pusher_where_targets_send_gym_pushts(seed):
    first, *targets = np.random.default_rng(seed).uniform(0, 512, (9, 2))
    ours, theirs = PushTEnv(), PushT()
    ours.reset(seed=seed)
    info = ours.step(first)[-1]
    theirs.reset(seed=0)
    theirs.agent.position, theirs.agent.velocity = ours.agent.position, ours.agent.velocity
    task = {"state": info["pos_agent"], "velocity": info["vel_agent"], "action_bounds": TABLE}
    moves = Moves(task, Conventions(None, 100, "auto", 5, None))
    standard = moves.toward(torch.tensor(np.array([targets])))
    for target, move in zip(targets, SCALER.inverse_transform(standard[0].double()), strict=True):
        assert theirs.step(move)[-1]["pos_agent"] == pytest.approx(
            ours.step(target)[-1]["pos_agent"], abs=1e-3
        )
    assert moves.targets(standard)[0].numpy() == pytest.approx(np.array(targets), abs=1e-3)


def test_a_perfect_model_passes_every_episode_of_the_ranking(forge, steps):
    results = results_of(ranking_suite("pixels"), perfect(), forge)
    assert [result.passed for result in results] == [True] * 10
    assert min(result.metrics["rank_correlation"] for result in results) > 0.9


def test_it_fails_episodes_if_a_move_starts_at_the_last_target(forge, steps):
    provider = perfect(controller="instant", **STATISTICS)
    results = results_of(ranking_suite("pixels", candidates=24), provider, forge, episodes=3)
    assert sum(result.passed for result in results) <= 1


@pytest.mark.parametrize(("mean", "spread"), [(0, 2.4), (1, 0.2)], ids=["block", "edge"])
def test_a_plan_is_executed_as_it_was_costed(forge, steps, monkeypatch, mean, spread):
    """Wide moves hit the block, and those with a high mean run into the table's edge."""
    monkeypatch.setattr(SCALER, "mean_", np.full(2, mean))
    monkeypatch.setattr(SCALER, "scale_", np.full(2, spread))
    provider = perfect(**SEARCH, move_mean=[mean], move_std=[spread])
    results_of(control_suite("pixels", max_steps=40), provider, forge, episodes=1)
    wanted = Perfect().encode({"pixels": TRANSFORM(provider.infos[0]["goal_frame"])[None, None]})
    reached = [np.linalg.norm(step.places - wanted["emb"].numpy()) for step in steps[9::10]]
    costed = [plan.metadata["cost"] ** 0.5 for plan in provider.plans]
    assert reached == pytest.approx(costed, abs=0.01)
    assert len(costed) == 4
    assert max(np.hypot(*info["velocity"]) for info in provider.infos) > 10
    if mean:
        assert max(max(step.target) for step in steps) == pytest.approx(512)
    else:
        assert np.abs(steps[-1].places - steps[0].places)[2:].max() > 10


def test_pusht_control_acts_as_the_librarys_loop(forge, steps, folder):
    provider = Noting(checkpoint=folder, **SEARCH)
    results_of(control_suite("pixels", 40, frame_size=SIZE), provider, forge, episodes=1)
    states = {"state": steps[0].before, "goal_state": [300, 200, 256, 256, np.pi / 4]}
    theirs = swm_pusht.evaluate(
        load_pretrained(folder, cache_dir="models"),
        [info["seed"] for info in provider.infos],
        **SEARCH,
        steps=40,
        size=SIZE,
        seed=0,
        options={name: np.array([*state, 0, 0]) for name, state in states.items()},
    )
    places = np.array([steps[0].before[:2], *theirs.states[:-1, :2]])
    targets = np.array([step.target for step in steps])
    assert targets == pytest.approx(places + 100 * theirs.actions, abs=1e-3)


@pytest.mark.parametrize("seed", [1, 2])
def test_control_acts_as_the_librarys_loop(forge, folder, seed):
    provider = Noting(checkpoint=folder, **SEARCH, **STATISTICS)
    suite = ControlSuite(from_pixels, env_kwargs=SMALL)
    (result,) = results_of(suite, provider, forge, seeds=[seed])
    theirs = swm_pusht.evaluate(
        load_pretrained(folder, cache_dir="models"),
        [info["seed"] for info in provider.infos],
        **SEARCH,
        steps=40,
        size=SIZE,
        seed=seed,
    )
    ours = [action.parameters["values"] for plan in provider.plans for action in plan.actions]
    assert np.array(ours) == pytest.approx(theirs.actions, abs=1e-6)
    assert result.metrics["return"] == pytest.approx(theirs.rewards.sum())
    assert (result.metrics["steps"], result.metrics["success"]) == (40, 0)


@pytest.fixture
def frames(monkeypatch):
    """Show `Perfect` each frame that the library's PushT draws."""
    render = PushT.render

    def drawing(table):
        Perfect.see(frame := render(table), table)
        return frame

    monkeypatch.setattr(PushT, "render", drawing)


def test_a_perfect_model_has_no_error_in_prediction(forge, frames):
    suite = PredictionSuite(
        from_pixels, env_kwargs={"resolution": 96}, horizons=[1, 2], branches=3, max_start=3
    )
    for result in results_of(suite, perfect(**STATISTICS), forge, episodes=2):
        assert result.metrics["action_match@2"] == 1
        assert result.metrics["latent_mse@2"] < 1e-4 < result.metrics["latent_copy_mse@2"]


def test_a_perfect_model_reaches_a_goal_in_mpc(forge, frames):
    states = {"state": [100, 100, 300, 300, 0, 0, 0], "goal_state": [100, 330, 300, 300, 0, 0, 0]}
    suite = MpcSuite(
        from_pixels,
        goal=goal,
        env_kwargs={"resolution": 96, "max_episode_steps": 30},
        reset_options=states,
        **SEARCH,
    )
    (result,) = results_of(suite, perfect(**STATISTICS), forge, episodes=1)
    assert result.metrics["success"] == 1


def test_the_librarys_pusht_names_the_pymunk_that_it_needs(monkeypatch):
    monkeypatch.delattr(pymunk.Space, "on_collision")
    with pytest.raises(WorldForgeError, match="swm/PushT-v1 needs pymunk 7"):
        from_pixels()
