"""Converts the flags that name providers and environments to the library's arguments."""

import sys
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.plugins.selection import Selection, assign_options, with_pythons
from worldforge_host.providers.operations import ACT, OPERATIONS, ROLLOUT
from worldforge_host.providers.session import Session
from worldforge_host.running.setup import ON_A_DATASET, SourceFlags

if TYPE_CHECKING:
    from worldforge_host.providers.benchmark_inputs import SampleSource


class ProviderFlags(NamedTuple):
    providers: Sequence[str] | None
    policies: Sequence[str] | None
    models: Sequence[str] | None
    pythons: Sequence[str] | None = None

    def selections(self, session: Session, default: str | None = None) -> list[Selection]:
        """Return the providers in the order in which they were typed. The first is the baseline."""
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
        chosen = chosen or session.selections([default] if default else [])
        return with_pythons(chosen, self.pythons or ())


def select_with_samples(
    session: Session,
    providers: Sequence[Selection],
    settings: Sequence[str],
    source: SourceFlags,
) -> "tuple[list[str], SampleSource | None]":
    """Build the providers. With an environment or data set, also return their source of inputs."""
    names = dict.fromkeys(
        filter(None, (operation.input_suite for operation in OPERATIONS.values()))
    )
    suites = [Selection(source.suite_like(name)) for name in names] if any(source) else []
    chosen = assign_options([*suites, *providers], settings)
    suites = list(map(source.given_to, chosen[: len(suites)]))
    return session.providers.select(chosen[len(suites) :]), sample_source(session, suites)


def sample_source(session: Session, suites: Sequence[Selection]) -> "SampleSource | None":
    if not suites:
        return None
    from worldforge_host.running.samples import draw_samples

    by_name = {suite.name: suite for suite in suites}
    by_name |= {name: by_name[like] for name, like in ON_A_DATASET.items() if like in by_name}
    return cache(lambda name: draw_samples(session, by_name[name]))


def refuse_check_if_measured(header: EvaluationHeader, *, check: bool) -> None:
    if check and (metrics := header.suite.metrics):
        names = ", ".join(metric.name for metric in metrics)
        raise WorldForgeError(
            f"the suite {header.suite.id!r} measures, and passes or fails nothing, so --check has "
            f'no meaning. Use --require "METRIC OP VALUE", with one of: {names}'
        )
