"""A walk that is seen and steered in many ways, and a bare loop that says what happened in it."""

import itertools

import gymnasium
import numpy as np
from gymnasium import spaces

from worldforge_host import EvaluationScenario, EvaluationSuite, Metric, evaluate, run_episode

SEEDS = [3, 4, 5, 6]
ACTION_SPACES = {
    "box": spaces.Box(np.float32([-1, -np.inf]), np.float32([1, 2])),
    "discrete": spaces.Discrete(3, start=-1),
    "parts": spaces.Dict(
        arm=spaces.Box(-1, 1, (2,)),
        rest=spaces.Tuple([spaces.MultiDiscrete([3, 2]), spaces.MultiBinary(2)]),
    ),
}


class Walk(gymnasium.Env):
    """It lasts `seed` steps. An even seed terminates with success, and an odd one is truncated."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,))

    def __init__(self, view="state", steering="box", side=20):
        self._view, self._side, self.action_space = view, side, ACTION_SPACES[steering]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._state, self._left, self._wins = self.np_random.normal(size=3), seed, seed % 2 == 0
        return self._seen(), {}

    def step(self, action):
        self._state = 0.8 * self._state + 0.1 * total(action) + self.np_random.normal(size=3)
        self._left -= 1
        wins, is_over = self._wins and not self._left, not self._left
        return self._seen(), self._state[0], wins, is_over and not wins, {"success": wins}

    def _seen(self):
        state = self._state.astype("float32")
        frame = self.np_random.integers(256, size=(self._side, self._side, 3), dtype="uint8")
        return {
            "state": state,
            "integer": int(abs(state[0]) * 5) + 1,
            "image": frame,
            "camera": {"pixels": frame, "joints": state},
            "unusual": {
                "depth": frame[..., 0] / 7,
                "mask": frame[..., :1],
                "say": "é" * self._left,
            },
            "nested": {
                "arm": {"joints": state},
                "pair": (state[:2], self._left),
                "say": "é" * self._left,
            },
            "wide": np.resize(self._state, 200),
            "secret": {"joints": state, "feed": "rtsp://me:hunter2@camera/1"},
            "object": {"joints": state, "handle": object()},
            "ragged": np.resize(state, self._left + 1),
        }[self._view]


def leaves(value, key=""):
    if isinstance(value, tuple):
        value = {f"_index_{index}": part for index, part in enumerate(value)}
    if not isinstance(value, dict):
        return {key: value}
    return {k: v for name, part in value.items() for k, v in leaves(part, f"{key}/{name}").items()}


def total(value):
    """A number that any change of a value would change."""
    parts = (len(one) if isinstance(one, str) else one for _, one in sorted(leaves(value).items()))
    return sum(float(np.sum(part, dtype=float)) for part in parts)


def box(observation):
    return np.float32([np.sin(total(observation)), np.cos(total(observation))])


def discrete(observation):
    return int(total(observation) * 7) % 3 - 1


def parts(observation):
    choice = discrete(observation) + 1
    return {"arm": box(observation), "rest": (np.array([choice, 1]), np.int8([choice % 2, 0]))}


def chunks(observation):
    return box(observation) * np.float32([[1], [0.5], [0.25]])


def told(observation, instruction):
    return box(observation) / np.float32(1 + len(instruction or ""))


class Batched:
    def act_batch(self, observations):
        if isinstance(observations, dict):
            rows = zip(*observations.values(), strict=True)
            observations = [dict(zip(observations, row, strict=True)) for row in rows]
        return np.stack([box(row) for row in observations])


def play(policy=box, view="state", steering="box", *, side=20, options=None, **settings):
    options = {"max_steps": 1000} | (options or {})
    return evaluate(
        env=lambda: Walk(view, steering, side),
        policy=policy,
        options={f"control.{name}": value for name, value in options.items()},
        **{"seeds": SEEDS} | settings,
    )


def play_suite(policy, **scenarios):
    """Each scenario is a view, and the keywords of `run_episode` for a context."""

    def scenario(name, view, keywords):
        def run(context):
            result = run_episode(context, Walk(view), max_steps=99, **keywords(context))
            return context.outcome(metrics=result.metrics)

        return EvaluationScenario(name, "A walk.", ["policy"], run)

    listed = [scenario(name, *given) for name, given in scenarios.items()]
    suite = EvaluationSuite(
        "Walks", listed, suite_id="walks", suite_version="1", metrics=[Metric("return")]
    )
    return evaluate(suite=suite, policy=policy, seeds=SEEDS)


def truth(policy=box, view="state", steering="box", seeds=SEEDS):
    """Return every array of the episodes, with a row for each step."""
    rows = []
    for seed in seeds:
        environment, waiting = Walk(view, steering), []
        observation, _ = environment.reset(seed=seed)
        for step in itertools.count():
            waiting = waiting or (
                list(policy(observation)) if policy is chunks else [policy(observation)]
            )
            row = {"observations": observation, "actions": waiting.pop(0)}
            observation, reward, terminated, truncated, _ = environment.step(row["actions"])
            row |= {"next_observations": observation, "rewards": reward}
            row |= {"terminations": terminated, "truncations": truncated}
            rows.append(leaves(row | {"episode_starts": step == 0}))
            if terminated or truncated:
                break
    return {key[1:]: np.array([row[key] for row in rows]) for key in rows[0]}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_array_equal(found[key], values, key, strict=values.dtype.kind != "U")


def without_final(arrays):
    return {key: values for key, values in arrays.items() if not key.startswith("next_")}


def imitation_errors(dataset, policy, **options):
    """Return each episode's steps and mean absolute error."""
    options = {f"imitation.{name}": value for name, value in options.items()}
    report = evaluate(dataset=dataset, policy=policy, options=options, workspace="imitation")
    return [(one.metrics.get("steps"), one.metrics.get("action_l1")) for one in report.results]


NO_ERRORS = [(seed, 0) for seed in SEEDS]
