"""Inputs for benchmarks and checks, drawn from a suite's environment or data set."""

from contextlib import closing
from typing import Any, cast

from worldforge_host.plugins.selection import Selection
from worldforge_host.providers.benchmark_inputs import Samples
from worldforge_host.providers.session import Session
from worldforge_host.running.runner import describe_suite
from worldforge_host.suites.suite import definition_of, load_suite

_SAMPLE_COUNT = 64


def draw_samples(session: Session, selection: Selection) -> Samples:
    """Have a suite step its environment, for inputs as a real run would send them."""
    with closing(load_suite(session.catalog, selection)) as suite:
        requests = cast("Any", suite).sample_requests(_SAMPLE_COUNT)
        return Samples(describe_suite(definition_of(suite), session.journal), requests)
