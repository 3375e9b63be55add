"""Environments as people train in them: each gives the task's own return, or is refused."""

import itertools
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from hypothesis import given, settings, strategies as st

from support.environments import Line, forward
from worldforge_host import WorldForgeError, evaluate
from worldforge_suite_standard.environments import EnvironmentSource

SEEDS = [0, 1]
STEPS = 12


def pendulum(**keywords):
    return gymnasium.make("Pendulum-v1", max_episode_steps=STEPS, **keywords)


def drawn():
    return pendulum(render_mode="rgb_array")


def pixels():
    return wrappers.AddRenderObservation(drawn())


def rest(observation):
    return np.zeros(1, np.float32)


def own_returns(seeds=SEEDS):
    """The rewards of a bare pendulum that is left alone."""
    totals = []
    for seed in seeds:
        (bare := pendulum()).reset(seed=seed)
        totals.append(sum(bare.step(rest(None))[1] for _ in range(STEPS)))
    return totals


def returns(env, policy=rest, seeds=SEEDS, **options):
    options = {f"control.{name}": value for name, value in options.items()}
    report = evaluate(env=env, policy=policy, seeds=seeds, options=options)
    return [result.error or result.metrics["return"] for result in report.results]


def frozen(environment):
    environment = wrappers.NormalizeObservation(environment)
    environment.update_running_mean = False
    return environment


GIVE_THE_OWN_RETURN = {
    "AddRenderObservation": pixels,
    "AddWhiteNoise": lambda: wrappers.AddWhiteNoise(drawn(), 0.1),
    "Autoreset": lambda: wrappers.Autoreset(pendulum()),
    "ClipAction": lambda: wrappers.ClipAction(pendulum()),
    "ClipReward": lambda: wrappers.ClipReward(pendulum(), -0.1, 0.1),
    "DelayObservation": lambda: wrappers.DelayObservation(pendulum(), 2),
    "DiscretizeAction": lambda: wrappers.DiscretizeAction(pendulum(), 3),
    "DiscretizeObservation": lambda: wrappers.DiscretizeObservation(pendulum(), 4),
    "DtypeObservation": lambda: wrappers.DtypeObservation(pendulum(), np.float64),
    "FilterObservation": lambda: wrappers.FilterObservation(
        wrappers.TimeAwareObservation(pendulum(), flatten=False), ["time"]
    ),
    "FlattenObservation": lambda: wrappers.FlattenObservation(pendulum()),
    "FrameStackObservation": lambda: wrappers.FrameStackObservation(pendulum(), 3),
    "GrayscaleObservation": lambda: wrappers.GrayscaleObservation(pixels()),
    "HumanRendering": lambda: wrappers.HumanRendering(drawn()),
    "MaxAndSkipObservation": lambda: wrappers.MaxAndSkipObservation(pendulum(), 5),
    "NormalizeObservation": lambda: frozen(pendulum()),
    "NormalizeReward": lambda: wrappers.NormalizeReward(pendulum()),
    "ObstructView": lambda: wrappers.ObstructView(drawn(), 0.1, 50),
    "OrderEnforcing": lambda: wrappers.OrderEnforcing(pendulum()),
    "PassiveEnvChecker": lambda: wrappers.PassiveEnvChecker(pendulum()),
    "RecordEpisodeStatistics": lambda: wrappers.RecordEpisodeStatistics(pendulum()),
    "RenderCollection": lambda: wrappers.RenderCollection(drawn()),
    "RepeatAction": lambda: wrappers.RepeatAction(pendulum(), 5),
    "RescaleAction": lambda: wrappers.RescaleAction(pendulum(), np.float32(-1), np.float32(1)),
    "RescaleObservation": lambda: wrappers.RescaleObservation(
        pendulum(), np.float32(0), np.float32(1)
    ),
    "ReshapeObservation": lambda: wrappers.ReshapeObservation(pendulum(), (3, 1)),
    "StickyAction": lambda: wrappers.StickyAction(pendulum(), 0.5),
    "TimeAwareObservation": lambda: wrappers.TimeAwareObservation(pendulum()),
    "TimeLimit": lambda: wrappers.TimeLimit(pendulum(), 100),
    "TransformAction": lambda: wrappers.TransformAction(pendulum(), np.negative, None),
    "TransformObservation": lambda: wrappers.TransformObservation(pendulum(), np.negative, None),
    "TransformReward": lambda: wrappers.TransformReward(pendulum(), np.negative),
}
TESTED_WITH_TORCH = {"ArrayConversion", "AtariPreprocessing", "NumpyToTorch", "ResizeObservation"}
# Two are cases of ArrayConversion that need JAX. The third only films, and needs MoviePy.
NOT_RUN = {"JaxToNumpy", "JaxToTorch", "RecordVideo"}


def test_each_of_gymnasiums_wrappers_is_accounted_for():
    assert set(wrappers.__all__) <= {*GIVE_THE_OWN_RETURN, *TESTED_WITH_TORCH, *NOT_RUN, "vector"}


@pytest.mark.slow
@pytest.mark.parametrize("name", GIVE_THE_OWN_RETURN)
def test_gymnasiums_wrapper_gives_the_tasks_own_return(name, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    policy = (lambda _: 1) if name == "DiscretizeAction" else rest
    assert returns(GIVE_THE_OWN_RETURN[name], policy) == pytest.approx(own_returns())


class Bonus(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + 1, *rest


STACKABLE = [
    wrappers.NormalizeReward,
    partial(wrappers.ClipReward, min_reward=-0.1, max_reward=0.1),
    partial(wrappers.RepeatAction, num_repeats=5),
    wrappers.Autoreset,
    frozen,
]


@settings(max_examples=40)
@given(stack=st.lists(st.sampled_from(STACKABLE), max_size=4), place=st.integers(0, 5))
def test_no_order_of_wrappers_and_recorder_changes_the_return(stack, place):
    def make():
        environment = pendulum()
        for depth, wrap in enumerate([*stack, lambda same: same]):
            recorded = wrappers.RecordEpisodeStatistics(environment)
            environment = wrap(recorded if depth == place else environment)
        return environment

    total, ends = 0.0, [False]
    with EnvironmentSource(make, {}).episode(0) as environment:
        environment.reset(seed=0)
        while not any(ends):
            _, reward, *ends, _ = environment.step(rest(None))
            total += reward
    assert [total] == pytest.approx(own_returns([0]))


def cleanrl(is_frozen):
    """The wrappers of CleanRL's PPO for continuous actions, in their order."""
    environment = wrappers.FlattenObservation(pendulum())
    environment = wrappers.ClipAction(wrappers.RecordEpisodeStatistics(environment))
    environment = wrappers.NormalizeObservation(environment)
    environment.obs_rms.var = np.float32([0.5, 0.5, 9])
    environment.update_running_mean = not is_frozen
    environment = wrappers.TransformObservation(environment, lambda seen: seen.clip(-10, 10), None)
    return wrappers.ClipReward(wrappers.NormalizeReward(environment), -10, 10)


def test_cleanrls_stack_is_refused_until_frozen_and_then_gives_its_own_figure():
    with pytest.raises(WorldForgeError, match=r"NormalizeObservation.*update_running_mean = False"):
        returns(lambda: cleanrl(False))
    theirs, environment = [], cleanrl(True)
    for seed in SEEDS:
        observation, info = environment.reset(seed=seed)
        while "episode" not in info:
            observation, *_, info = environment.step(-observation[2:])
        theirs.append(info["episode"]["r"])
    assert returns(lambda: cleanrl(True), lambda seen: -seen[2:]) == theirs
    assert returns(cleanrl(True), lambda seen: -seen[2:]) == theirs


def test_a_users_own_running_statistics_are_refused():
    class Whiten(gymnasium.ObservationWrapper):
        def __init__(self):
            super().__init__(pendulum())
            self.moments = wrappers.utils.RunningMeanStd(shape=(3,))

        def observation(self, observation):
            self.moments.update(observation[None])
            return observation - self.moments.mean

    with pytest.raises(WorldForgeError, match=r"Whiten still updates.*env\.moments\.update = "):
        returns(Whiten)
    for error in (*returns(Whiten()), *returns(Whiten, reuse_env=True)):
        assert "Whiten still updates its statistics" in error


def test_an_unknown_wrappers_rewards_count_only_inside_a_recorder_or_an_id(caplog, monkeypatch):
    own, record = own_returns(), wrappers.RecordEpisodeStatistics
    with_bonus = pytest.approx([total + STEPS for total in own])
    assert returns(lambda: Bonus(record(pendulum()))) == own
    assert returns(lambda: record(Bonus(pendulum()))) == with_bonus
    spec = gymnasium.envs.registration.EnvSpec("Bonus-v0", lambda: Bonus(pendulum()))
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert returns(spec.id) == with_bonus
    assert not caplog.text


@pytest.mark.parametrize(
    "make",
    [
        lambda: wrappers.NormalizeReward(Bonus(pendulum())),
        lambda: Bonus(wrappers.NormalizeReward(pendulum())),
        lambda: wrappers.RecordEpisodeStatistics(Bonus(wrappers.ClipReward(pendulum(), -1, 1))),
    ],
)
def test_a_training_wrapper_does_not_excuse_an_unknown_one(make):
    for result in evaluate(env=make, policy=rest, seeds=SEEDS).results:
        assert "Bonus changes the return" in result.error


def test_an_unknown_wrapper_that_changes_rewards_gives_no_return_without_a_recorder():
    report = evaluate(env=lambda: Bonus(pendulum()), policy=rest, seeds=SEEDS)
    for result, own in zip(report.results, own_returns(), strict=True):
        assert f"Bonus changes the return from {own:g} to {own + STEPS:g}" in result.error
        assert "RecordEpisodeStatistics(env)` before that wrapper" in result.error
        assert "return" not in result.metrics
    assert "The environment or the data set failed in 2 of 2 episodes" in report.to_markdown()
    assert "Worst of" not in report.to_markdown()


class Game(gymnasium.Env):
    """Each of three lives lasts four steps, and each step earns 10."""

    observation_space, action_space = spaces.Box(0, 3, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return np.float32([3]), {}

    def step(self, action):
        self.clock += 1
        lives = 3 - self.clock // 4
        return np.float32([lives]), 10.0, not lives, False, {"lives": lives}


class EndsWithEachLife(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, is_over, *rest = self.env.step(action)
        return observation, reward, is_over or not self.unwrapped.clock % 4, *rest


class GoesOnAfterALife(EndsWithEachLife):
    def reset(self, **keywords):
        if 0 < getattr(self.unwrapped, "clock", 0) < 12:
            return self.env.step(rest(None))[0], {}
        return self.env.reset(**keywords)


@pytest.mark.parametrize("recorder", [wrappers.RecordEpisodeStatistics, lambda same: same])
def test_a_game_is_played_through_all_its_lives_or_gives_no_number(recorder):
    assert returns(lambda: GoesOnAfterALife(recorder(Game())), max_steps=99) == [120, 120]
    for error in returns(lambda: EndsWithEachLife(recorder(Game())), max_steps=99):
        assert "EndsWithEachLife ended the episode before the task was over" in error


def test_rewards_of_a_wrappers_opening_steps_count_without_a_recorder():
    class Opens(gymnasium.Wrapper):
        def reset(self, **keywords):
            self.env.reset(**keywords)
            return self.env.step(rest(None))[0], {}

    assert returns(lambda: Opens(Game()), max_steps=99) == [120, 120]


def test_a_reused_game_that_was_cut_short_is_not_taken_for_a_new_one():
    first, second = returns(GoesOnAfterALife(Game()), max_steps=2)
    assert first == 20
    assert "GoesOnAfterALife went on with the last game" in second


def test_a_wrapper_may_end_an_episode_as_on_success():
    class EndsAtOnce(gymnasium.Wrapper):
        def step(self, action):
            observation, reward, _, *rest = self.env.step(action)
            return observation, reward, True, *rest

    line = Line()
    assert returns(EndsAtOnce(line), forward, max_steps=9) == [1, 1]
    assert len(line.taken) == 1
    assert not {"step", "reset"} & vars(line).keys()


def test_an_episode_ends_where_a_wrapper_restarts_it_in_silence():
    class Endless(gymnasium.Wrapper):
        def step(self, action):
            observation, reward, is_over, _, info = self.env.step(action)
            return self.env.reset()[0] if is_over else observation, reward, False, False, info

    assert returns(lambda: Endless(Game()), max_steps=99) == [120, 120]


class Tiring(Line):
    """Earns less in each episode, and has a wage that its constructor draws."""

    def __init__(self):
        super().__init__()
        self.wage = np.random.random()

    def reset(self, **keywords):
        self.wage /= 2
        return super().reset(**keywords)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, np.array([self.wage]), *rest


def test_nothing_leaks_between_episodes_or_providers_unless_the_environment_is_reused():
    twins = {"one": forward, "two": forward}
    together = returns(Tiring, twins, max_steps=1)
    assert together[:2] == together[2:]
    assert together[1:2] == returns(Tiring, forward, SEEDS[1:], max_steps=1)
    reused = returns(Tiring, twins, max_steps=1, reuse_env=True)
    assert reused == [reused[0] / 2**count for count in range(4)]


def test_one_environment_is_open_at_a_time_and_none_at_the_end():
    events = []

    def make():
        events.append("made")
        (line := Line()).close = partial(events.append, "closed")
        return line

    returns(make, max_steps=1)
    assert events == ["made", "closed"] * (1 + len(SEEDS))


def test_making_an_environment_does_not_reseed_the_policy():
    def make():
        np.random.seed(0)
        return Line()

    assert len(set(returns(make, lambda _: np.random.rand(1), max_steps=1))) == len(SEEDS)


def with_starts(next_start):
    class Unseeded(Line):
        def reset(self, *, seed=None, options=None):
            self.start = float(next_start(self, seed))
            return np.array([self.start]), {}

        def step(self, action):
            return np.zeros(1), self.start, True, False, {}

    return Unseeded


@pytest.mark.parametrize("reuse_env", [False, True])
def test_only_an_environment_whose_start_does_not_repeat_gets_the_warning(caplog, reuse_env):
    # As ManiSkill does, it seeds a generator of its own, and tells Gymnasium nothing.
    follows = with_starts(lambda _, seed: np.random.RandomState(seed).rand())
    returns(follows, max_steps=1, reuse_env=reuse_env)
    assert not caplog.text
    counter = itertools.count()
    returns(with_starts(lambda *_: next(counter)), max_steps=1, reuse_env=reuse_env)
    assert caplog.text.count("ignores its seed") == 1


def test_an_environment_with_its_own_list_of_starts_does_not_play_only_the_first():
    listed = with_starts(lambda line, _: next(vars(line).setdefault("starts", itertools.count())))
    assert returns(listed, max_steps=1) == [0, 1]
