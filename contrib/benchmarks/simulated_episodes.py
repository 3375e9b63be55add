"""The part of verdict_quality.py that needs no clock: episodes drawn from a known truth."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from side_by_side import at_least, at_most
from simulated_runs import Draws, evaluation_of, gate, table_leader
from worldforge_host.compare.estimates import (
    Estimate,
    interquartile_mean,
    stratified_estimate,
)
from worldforge_host.compare.verdicts import Judgement
from worldforge_host.log.origins import MetricRecord
from worldforge_host.running.race import BettingTest

Floats = NDArray[np.float64]
# Draws so many values, or so many rows of a baseline's value and a candidate's.
Draw = Callable[[int], Floats]

_RETURN, _SUCCESS = MetricRecord("return"), MetricRecord("success", low=0, high=1)
_ERROR = MetricRecord("error", False, low=0)
_random = np.random.default_rng(0)


def returns(size: int) -> Floats:
    """Like a trained agent's on Pendulum: each swing that it needs costs some 120."""
    swings = _random.choice(5, size, p=[0.13, 0.47, 0.27, 0.10, 0.03])
    return -(120 * swings + _random.gamma(2, 3, size))


def squared_errors(size: int) -> Floats:
    return _random.normal(size=size) ** 2


def successes(rate: float) -> Draw:
    return lambda size: (_random.random(size) < rate).astype(float)


def paired(draw: Draw, shared: float = 0.7) -> Draw:
    """Two equal providers, which have the same luck in a share of their starts."""

    def pairs(size: int) -> Floats:
        first = draw(size)
        return np.stack([first, np.where(_random.random(size) < shared, first, draw(size))], axis=1)

    return pairs


def rates(first: float, second: float) -> Draw:
    return lambda size: (paired(_random.random)(size) < [first, second]).astype(float)


def one_more_swing(size: int) -> Floats:
    """The candidate needs another swing in a fifth of its starts, which costs 24 on average."""
    pairs = paired(returns, 1)(size)
    pairs[:, 1] += _random.normal(0, 5, size) - 120 * (_random.random(size) < 0.2)
    return pairs


def judged(draw: Draw, metric: MetricRecord, episodes: int, scenarios: int = 1) -> Judgement:
    """Judge two runs as `wf runs compare --check` does."""
    old, new = np.stack([draw(episodes) for _ in range(scenarios)]).transpose(2, 0, 1)
    return gate(old, new, metric)


def coverage(trials: int) -> Iterator[bool]:
    population = returns(1_000_000)
    middle, iqm = float(population.mean()), interquartile_mean(population.tolist())
    tasks = np.linspace(0, 1, 10)[:, None]
    tasks_iqm = interquartile_mean((tasks + _random.normal(0, 0.3, (10, 100_000))).ravel().tolist())
    cases: dict[str, tuple[float, Callable[[], Estimate | Judgement]]] = {
        "mean of 20 returns": (middle, lambda: stratified_estimate([returns(20).tolist()])),
        "IQM of 20 returns": (iqm, lambda: stratified_estimate([returns(20).tolist()], "iqm")),
        "mean of 1,000 returns": (middle, lambda: stratified_estimate([returns(1000).tolist()])),
        "mean of 20 squared errors": (
            1,
            lambda: stratified_estimate([squared_errors(20).tolist()], low=0),
        ),
        "rate of 0.9 in 20": (
            0.9,
            lambda: stratified_estimate([successes(0.9)(20).tolist()], low=0, high=1),
        ),
        "IQM of 5 seeds by 10 tasks": (
            tasks_iqm,
            lambda: stratified_estimate((tasks + _random.normal(0, 0.3, (10, 5))).tolist(), "iqm"),
        ),
        "difference of 20 returns": (0, lambda: judged(paired(returns, 0), _RETURN, 20)),
        "skewed difference of 20 returns": (-24, lambda: judged(one_more_swing, _RETURN, 20)),
        "difference of rates in 20": (0.2, lambda: judged(rates(0.5, 0.7), _SUCCESS, 20)),
    }
    for what, (truth, estimated) in cases.items():
        intervals = filter(None, (estimated().interval for _ in range(trials)))
        held = sum(low <= truth <= high for low, high in intervals)
        yield at_least(93, 100 * held / trials, f"coverage, {what} (%)")


def false_alarms(trials: int) -> Iterator[bool]:
    cases = {
        "5 returns": (paired(returns, 0), _RETURN, 5, 1),
        "20 returns": (paired(returns), _RETURN, 20, 1),
        "20 squared errors": (paired(squared_errors, 0), _ERROR, 20, 1),
        "50 successes": (paired(successes(0.5), 0), _SUCCESS, 50, 1),
        "10 scenarios of 20 returns": (paired(returns, 0), _RETURN, 20, 10),
        "50 scenarios of 20 successes": (paired(successes(0.5), 0), _SUCCESS, 20, 50),
    }
    for what, case in cases.items():
        statuses = [judged(*case).status for _ in range(trials)]
        for status in ("regressed", "improved"):
            yield at_most(5, 100 * statuses.count(status) / trials, f"falsely {status}, {what} (%)")
    worse = [judged(rates(0.9, 0.855), _SUCCESS, 200).status for _ in range(trials)]
    share = 100 * worse.count("unchanged") / trials
    yield at_most(5, share, "falsely unchanged, a rate that fell by the margin, 200 pairs (%)")


def has_winner(draws: Draws, metric: MetricRecord, units: int = 0, unpaired: bool = False) -> bool:
    """Tell whether a run's report calls any provider better or worse than another."""
    evaluation = evaluation_of(draws, metric, units, unpaired)
    against = evaluation.leader[1] if evaluation.leader else {}
    judgements = [*evaluation.comparisons.values(), *against.values()]
    return any(one.status in ("improved", "regressed") for one in judgements)


def windows(recorded: int) -> Draws:
    """The errors of two equal models on 50 windows. Half the variance is between recordings."""
    own = _random.normal(size=(2, 1, recorded))[..., np.arange(50) % recorded]
    return 10 + own + _random.normal(size=(2, 1, 50))


def independent(draw: Draw, providers: int, episodes: int) -> Draws:
    return draw(providers * episodes).reshape(providers, 1, episodes)


def recorded_winner(recorded: int) -> bool:
    return has_winner(windows(recorded), _ERROR, recorded)


def false_winners(trials: int) -> Iterator[bool]:
    half = successes(0.5)
    cases: dict[str, Callable[[], bool]] = {
        **{f"{n} recorded episodes": partial(recorded_winner, n) for n in (2, 5, 20)},
        "2 providers, 50 successes": lambda: has_winner(independent(half, 2, 50), _SUCCESS),
        "20 providers, 50 successes": lambda: has_winner(independent(half, 20, 50), _SUCCESS),
        "20 providers, 10 returns": lambda: has_winner(independent(returns, 20, 10), _RETURN),
        "unpaired, 20 returns": lambda: has_winner(independent(returns, 2, 20), _RETURN, 0, True),
        "unpaired, 50 successes": lambda: has_winner(independent(half, 2, 50), _SUCCESS, 0, True),
        "best of 100 checkpoints": lambda: table_leader(independent(half, 100, 20), _SUCCESS),
    }
    # A true rate of 5 % exceeds this limit in one benchmark of 40.
    limit = round(5 + 196 * (0.05 * 0.95 / trials) ** 0.5, 1)
    for what, case in cases.items():
        share = 100 * sum(case() for _ in range(trials)) / trials
        yield at_most(limit, share, f"equal providers get a winner, {what} (%)")


def dropped(draw: Draw, drop: float) -> Draw:
    return lambda size: draw(size) - [0, drop]


def false_passes(trials: int) -> Iterator[bool]:
    drop = 0.1 * -float(returns(100_000).mean())
    for episodes in (10, 50, 200):
        cases = {
            "0.9 to 0.81": (rates(0.9, 0.81), _SUCCESS),
            "1.0 to 0.9": (rates(1.0, 0.9), _SUCCESS),
            "returns": (dropped(paired(returns), drop), _RETURN),
        }
        for what, (draw, metric) in cases.items():
            passed = sum(judged(draw, metric, episodes).rules_out_drop for _ in range(trials))
            name = f"a drop of twice the margin passes, {what}, {episodes} episodes (%)"
            yield at_most(5, 100 * passed / trials, name)


def power(trials: int) -> Iterator[bool]:
    def is_found(episodes: int) -> bool:
        draws = rates(0.5, 0.7)(episodes).T[:, None]
        return evaluation_of(draws, _SUCCESS).comparisons["1"].status == "improved"

    counts = range(40, 200, 5)
    enough = next(n for n in counts if sum(is_found(n) for _ in range(trials)) >= 0.8 * trials)
    yield at_most(70, enough, "episodes that tell 0.7 from 0.5 four times in five")


def race(draw: Draw) -> tuple[int | None, int]:
    test = BettingTest()
    for pairs, (first, second) in enumerate(draw(200).tolist(), 1):
        test.add(second - first)
        if test.leader is not None:
            return test.leader, pairs
    return None, 200


def races(trials: int) -> Iterator[bool]:
    for shared in (0, 0.7):
        won = sum(race(paired(successes(0.5), shared))[0] is not None for _ in range(trials))
        yield at_most(5, 100 * won / trials, f"equal rates get a winner, {shared} shared (%)")
    winners, pairs = zip(*(race(rates(0.5, 0.7)) for _ in range(trials)), strict=True)
    found = f"{100 * winners.count(1) / trials:.1f} % find the better"
    yield at_most(70, sum(pairs) / trials, f"pairs to tell 0.7 from 0.5; {found}")


def verdicts(trials: int) -> Iterator[bool]:
    yield from coverage(trials)
    yield from false_alarms(trials)
    yield from false_winners(trials)
    yield from false_passes(trials)
    yield from power(trials)
    yield from races(trials)
