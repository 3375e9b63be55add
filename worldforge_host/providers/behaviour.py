"""Checks that a provider is the model of an earlier run, by sending a few of its requests again.

Files can change unseen, behind native code or a server. These calls are part of no run.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from event_store import EventBuffer, LogError, Row, StoredRun
from worldforge_host.core.errors import ProviderError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import PROVIDER_CALL, Difference, ScenarioStarted
from worldforge_host.log.headers import EvaluationHeader, Tolerance
from worldforge_host.log.identity import placement_of
from worldforge_host.log.journal import Invocation, Scope
from worldforge_host.log.origins import ProviderRecord
from worldforge_host.log.runs import attempts_of, header_of, header_type_of
from worldforge_host.log.seeds import reset_seed
from worldforge_host.portable.generators import preserving_rng_state, seed_or_shift
from worldforge_host.providers.differences import compare_responses
from worldforge_host.providers.operations import OPERATIONS
from worldforge_host.providers.session import Session

_MOST_REQUESTS = 5
# The number of threads changes a network's last digits, and another device a few more.
_ON_ONE_DEVICE = Tolerance(1e-5, 1e-4, ["*metadata"])
_ACROSS_DEVICES = Tolerance(1e-2, 1e-2, ["*metadata"])


class Exchange(NamedTuple):
    operation: str
    request: JSONDict
    response: JSONDict


class Sample(NamedTuple):
    """A provider's first calls in a run. `seed` is that of the reset before them, if any."""

    provider: str
    seed: int | None
    exchanges: list[Exchange]
    tolerance: Tolerance


class Behaviour(NamedTuple):
    """How the answers have changed, or else why they prove nothing. Both are None if they agree."""

    change: str | None = None
    doubt: str | None = None

    def caveat(self, provider: str) -> str:
        return f"Only digests show that {provider} is the same model as before, as {self.doubt}"


def events_of(run: StoredRun, provider: str, *kinds: str) -> str:
    """Return SQL for a provider's calls and its episodes' `kinds`. It takes the provider's name."""
    header, listed = header_of(run, header_type_of(run)), ", ".join(map(repr, kinds))
    if isinstance(header, EvaluationHeader) and header.imagined_by == provider:
        # A simulator takes part in the episodes of every policy.
        return f"(kind IN ({listed}) OR kind = 'provider.call' AND provider = ?)"
    return f"kind IN ({listed}, 'provider.call') AND provider = ?"


def sample_of(run: StoredRun, then: ProviderRecord, now: ProviderRecord) -> Sample:
    """Return a provider's first calls in a run. Later calls depend on its state."""
    is_moved = placement_of(then)["device"] != placement_of(now)["device"]
    seed, exchanges = None, list[Exchange]()
    kinds = events_of(run, then.name, "scenario.started", "scenario.outcome")
    for attempt in attempts_of(run):
        for row in attempt.events(kinds, then.name):
            if row.kind == ScenarioStarted.kind:
                if seed is None:
                    header = header_of(run, EvaluationHeader)
                    seed = reset_seed(header, then.name, row.scenario or "", row.episode or 0)
            elif len(exchanges) < _MOST_REQUESTS and (exchange := _exchange_in(attempt, row)):
                exchanges.append(exchange)
            else:
                break
        if exchanges or seed is not None:
            break
    return Sample(now.name, seed, exchanges, _ACROSS_DEVICES if is_moved else _ON_ONE_DEVICE)


def _exchange_in(run: StoredRun, row: Row) -> Exchange | None:
    """Return an event's request and response, if it is a successful call that was logged whole."""
    names = ("request", "response")
    if (
        row.kind == PROVIDER_CALL
        and row.phase == "success"
        and not any(map(row.is_redacted, names))
    ):
        with suppress(LogError):
            request, response = (run.document(row, name, exactly=True) for name in names)
            return Exchange(row.operation or "", request, response)
    return None


def check_behaviour(session: Session, sample: Sample) -> Behaviour:
    if not sample.exchanges:
        return Behaviour(doubt="the log has no request that can be sent again")
    # A benchmark may have reset the provider between its calls, or made them on several threads.
    if sample.seed is None and session.providers.get(sample.provider).has_memory:
        sample = sample._replace(exchanges=sample.exchanges[:1])
    with preserving_rng_state(), session.recorder.evaluating(Invocation(["wf"])):
        answers = _answers(session, sample)
        difference = _first_difference([one.response for one in sample.exchanges], answers, sample)
        if difference is None:
            return Behaviour()
        if _first_difference(answers, _answers(session, sample, shifts_generators=True), sample):
            return Behaviour(doubt="it answers one request in several ways")
    return Behaviour(
        change="it answers a recorded request differently: {field} was {recorded}, and is now "
        "{answered}".format_map(difference)
    )


def _answers(
    session: Session, sample: Sample, *, shifts_generators: bool = False
) -> list[JSONDict]:
    recorder, provider = session.recorder, session.providers.get(sample.provider)
    scope = Scope(EventBuffer("", session.journal.redactor, keeps_arrays=False))
    with suppress(Exception):  # The calls will show whether that matters.
        if sample.seed is None:
            recorder.warm_up(provider)
            recorder.reset_provider(scope, provider, 0)
        else:
            recorder.reset(scope, provider, sample.seed)
    # In the run, an environment may have drawn from the same generators as the provider.
    if shifts_generators:
        seed_or_shift(None)
        with suppress(ProviderError):
            provider.instance.seed_generators(None)
    answers = []
    for name, request, _ in sample.exchanges:
        operation = OPERATIONS[name]
        call = recorder.record(scope, provider, provider.request(operation, request))
        failure = {"(outcome)": type(call.error).__name__}
        answers.append(failure if call.result is None else operation.encode(call.result))
    return answers


def _first_difference(
    old: Sequence[JSONDict], new: Sequence[JSONDict], sample: Sample
) -> Difference | None:
    for before, now in zip(old, new, strict=True):
        if "(outcome)" in now and "(outcome)" not in before:
            return {"field": "the outcome", "recorded": "success", "answered": now["(outcome)"]}
        if difference := compare_responses(before, now, sample.tolerance).get("first"):
            return difference
    return None
