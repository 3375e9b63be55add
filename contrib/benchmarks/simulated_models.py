"""The part of verdict_quality.py on `wf agreement`: world models of a known quality."""

from collections.abc import Callable, Iterator

import numpy as np

from side_by_side import at_least, at_most
from simulated_episodes import Draw, Floats, returns, successes
from worldforge_host.compare.episodes import EpisodeRow
from worldforge_host.log.origins import MetricRecord
from worldforge_host.sim_to_real.prediction_powered import Combined, combine
from worldforge_host.sim_to_real.projection import (
    AGREES,
    DISAGREES,
    AgreementResult,
    project_agreement,
)
from worldforge_host.sim_to_real.sources import Source

# Gives the imagined value of each start from its real value.
Model = Callable[[Floats], Floats]

_REAL, _EXTRA = 20, 1000
_RETURN, _SUCCESS = MetricRecord("return"), MetricRecord("success", low=0, high=1)
_random = np.random.default_rng(1)


def mixed(draw: Draw, share: float) -> Model:
    """A model that is right, but for a share of starts in which it draws an unrelated value."""
    return lambda real: np.where(_random.random(len(real)) < share, draw(len(real)), real)


def models_of_returns() -> dict[str, Model]:
    def good(real: Floats) -> Floats:
        return mixed(returns, 0.05)(real) + _random.normal(0, 10, len(real))

    return {
        "good": good,
        "biased": lambda real: 0.6 * real + _random.normal(50, 40, len(real)),
        "useless": mixed(returns, 1),
        # It diverges in most of the hard starts, so the rest of its episodes look too good.
        "diverging": lambda real: np.where(
            (real < -200) & (_random.random(len(real)) < 0.7), np.nan, good(real)
        ),
    }


def models_of_successes(rate: float) -> dict[str, Model]:
    return {
        "good": mixed(successes(rate), 0.1),
        "biased": mixed(np.ones, 0.4),
        "useless": mixed(successes(0.5), 1),
    }


def estimates(draw: Draw, model: Model, metric: MetricRecord, trials: int) -> Iterator[Combined]:
    for _ in range(trials):
        real = draw(_REAL + _EXTRA)
        imagined = model(real).tolist()
        found = combine(real[:_REAL].tolist(), imagined[:_REAL], imagined[_REAL:], metric)
        if isinstance(found, Combined):
            yield found


def combined_estimates(trials: int) -> Iterator[bool]:
    """A trial that gives no interval counts as a miss."""
    cases: dict[str, tuple[Draw, float, MetricRecord, dict[str, Model]]]
    cases = {"returns": (returns, float(returns(2_000_000).mean()), _RETURN, models_of_returns())}
    for rate in (0.1, 0.5, 0.9):
        cases[f"a rate of {rate}"] = successes(rate), rate, _SUCCESS, models_of_successes(rate)
    for what, (draw, truth, metric, models) in cases.items():
        for quality, model in models.items():
            found = list(estimates(draw, model, metric, trials))
            held = sum(
                low <= truth <= high for low, high in filter(None, (f.interval for f in found))
            )
            case = f"{what}, {quality} model (%)"
            yield at_least(93, 100 * held / trials, f"combined coverage, {case}")
            saved = 100 * sum(one.saved for one in found) / trials
            if metric is _RETURN and quality == "good":
                yield at_least(50, saved, f"real episodes saved, {case}")
            else:
                print(f"       real episodes saved, {case}: {saved:.3g}")


def judged(metric: MetricRecord, *tables: list[Floats]) -> AgreementResult:
    """Each table has the values of each policy. The first table is the real one."""
    real, *models = (
        Source(
            str(place),
            "",
            {
                (str(policy), str(start)): EpisodeRow(
                    str(policy), "", start, state="measured", metrics={metric.name: value}
                )
                for policy, values in enumerate(table)
                for start, value in enumerate(values.tolist())
            },
        )
        for place, table in enumerate(tables)
    )
    return project_agreement(metric, real, models)


def rankings(trials: int) -> Iterator[bool]:
    """Two models have each policy's true mean, and a third gives all policies the same mean."""
    wrong = {"a true model disagrees": 0, "a blind model agrees": 0, "one of two equals is best": 0}
    for _ in range(trials):
        tables = [[successes(rate)(_REAL) for rate in (0.3, 0.5, 0.6, 0.8)] for _ in range(3)]
        found = judged(_SUCCESS, *tables, [successes(0.5)(_REAL) for _ in range(4)])
        *equals, blind = found.models
        leader = found._replace(models=equals).leader()
        wrong["a true model disagrees"] += equals[0].status == DISAGREES
        wrong["a blind model agrees"] += blind.status == AGREES
        wrong["one of two equals is best"] += bool(leader and not leader[1])
    for what, count in wrong.items():
        yield at_most(5, 100 * count / trials, f"{what} (%)")


def verdicts(trials: int) -> list[bool]:
    return [*combined_estimates(trials), *rankings(trials)]
