"""From the flags that name providers, environments and seeds to what the library takes."""

import re
import sys
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import attrs

from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.plugins.selection import Selection, assign_options
from worldforge_host.providers.benchmark_inputs import SampleSource
from worldforge_host.providers.operations import ACT, OPERATIONS, ROLLOUT
from worldforge_host.providers.session import Session

_MOST_SEEDS = 1_000_000
# The suite that does on recorded episodes what another does in an environment.
_ON_A_DATASET = {"control": "imitation"}


class ProviderFlags(NamedTuple):
    providers: Sequence[str] | None
    policies: Sequence[str] | None
    models: Sequence[str] | None

    def selections(self, session: Session, default: str | None = None) -> list[Selection]:
        """Return them in the order in which they were typed: the first is the baseline."""
        by_flag = {
            "--provider": (self.providers, None),
            "--policy": (self.policies, ACT.name),
            "--model": (self.models, ROLLOUT.name),
        }
        waiting = {
            flag: session.selections(texts or [], given_as)
            for flag, (texts, given_as) in by_flag.items()
        }
        flags = (argument.partition("=")[0] for argument in sys.argv)
        chosen = [waiting[flag].pop(0) for flag in flags if waiting.get(flag)]
        chosen += [selection for rest in waiting.values() for selection in rest]
        return chosen or session.selections([default] if default else [])


class SourceFlags(NamedTuple):
    """`--env` and `--dataset`, which only set a suite's options of those names."""

    env: str | None
    dataset: str | None

    def given_to(self, suite: Selection) -> Selection:
        given = {name: value for name, value in self._asdict().items() if value is not None}
        for name in given.keys() & suite.options.keys():
            what = "environment" if name == "env" else "data set"
            raise WorldForgeError(f"give the {what} once: with --{name} or as the option {name}")
        return attrs.evolve(suite, options={**suite.options, **given})

    def suite_like(self, name: str) -> str:
        """Return a standard suite's name, or that of its like for a data set."""
        return _ON_A_DATASET.get(name, name) if self.dataset else name


def select_with_samples(
    session: Session,
    providers: Sequence[Selection],
    settings: Sequence[str],
    source: SourceFlags,
) -> tuple[list[str], SampleSource | None]:
    """Build the providers. With an environment or data set, also return their source of inputs."""
    names = dict.fromkeys(
        filter(None, (operation.input_suite for operation in OPERATIONS.values()))
    )
    suites = [Selection(source.suite_like(name)) for name in names] if any(source) else []
    chosen = assign_options([*suites, *providers], settings)
    suites = list(map(source.given_to, chosen[: len(suites)]))
    return session.providers.select(chosen[len(suites) :]), sample_source(session, suites)


def sample_source(session: Session, suites: Sequence[Selection]) -> SampleSource | None:
    if not suites:
        return None
    from worldforge_host.evaluation.suites import draw_samples

    by_name = {suite.name: suite for suite in suites}
    by_name |= {name: by_name[like] for name, like in _ON_A_DATASET.items() if like in by_name}
    return cache(lambda name: draw_samples(session, by_name[name]))


def parse_seeds(text: str) -> list[int]:
    """Read ranges and lists, such as `0-49,1000`. A range includes both of its ends."""
    seeds: list[int] = []
    for part in text.split(","):
        found = re.fullmatch(r"\s*([0-9]{1,18})\s*(?:[-\u2013]\s*([0-9]{1,18})\s*)?", part)
        if not found or int(found[2] or found[1]) < int(found[1]):
            checks.refuse("--seeds", "numbers and rising ranges, such as 0-49,1000", text)
        span = range(int(found[1]), int(found[2] or found[1]) + 1)
        if len(seeds) + len(span) > _MOST_SEEDS:
            raise WorldForgeError(f"--seeds gives more than the limit of {_MOST_SEEDS:,} seeds")
        seeds += span
    return seeds


def refuse_check_if_measured(header: EvaluationHeader, *, check: bool) -> None:
    if check and (metrics := header.suite.metrics):
        names = ", ".join(metric.name for metric in metrics)
        raise WorldForgeError(
            f"the suite {header.suite.id!r} measures, and passes or fails nothing, so --check has "
            f'no meaning. Use --require "METRIC OP VALUE", with one of: {names}'
        )
