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
from worldforge_host.providers.operations import ACT, OPERATIONS
from worldforge_host.providers.session import Session

_MOST_SEEDS = 1_000_000


class ProviderFlags(NamedTuple):
    providers: Sequence[str] | None
    policies: Sequence[str] | None

    def selections(self, session: Session, default: str | None = None) -> list[Selection]:
        """Return them in the order in which they were typed: the first is the baseline."""
        by_flag = {"--provider": (self.providers, None), "--policy": (self.policies, ACT.name)}
        waiting = {
            flag: session.selections(texts or [], given_as)
            for flag, (texts, given_as) in by_flag.items()
        }
        flags = (argument.partition("=")[0] for argument in sys.argv)
        chosen = [waiting[flag].pop(0) for flag in flags if waiting.get(flag)]
        chosen += [selection for rest in waiting.values() for selection in rest]
        return chosen or session.selections([default] if default else [])


def with_environment(suite: Selection, environment: str | None) -> Selection:
    """Set the suite's option `env`, which is all that `--env` does."""
    if environment is None:
        return suite
    if "env" in suite.options:
        raise WorldForgeError("give the environment once: with --env or as the option env")
    return attrs.evolve(suite, options={**suite.options, "env": environment})


def select_with_samples(
    session: Session,
    providers: Sequence[Selection],
    settings: Sequence[str],
    environment: str | None,
) -> tuple[list[str], SampleSource | None]:
    """Build the providers. With an environment, also return where their inputs come from."""
    names = dict.fromkeys(
        filter(None, (operation.input_suite for operation in OPERATIONS.values()))
    )
    suites = list(map(Selection, names)) if environment else []
    chosen = assign_options([*suites, *providers], settings)
    suites = [with_environment(suite, environment) for suite in chosen[: len(suites)]]
    return session.providers.select(chosen[len(suites) :]), sample_source(session, suites)


def sample_source(session: Session, suites: Sequence[Selection]) -> SampleSource | None:
    if not suites:
        return None
    from worldforge_host.evaluation.suites import draw_samples

    by_name = {suite.name: suite for suite in suites}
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
