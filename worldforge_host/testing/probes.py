"""The conformance checks. Each raises `FailedError` with what it observed."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import product
from typing import Any

from worldforge_host.core.descriptions import described
from worldforge_host.core.errors import ProviderError, WorldForgeError, describe
from worldforge_host.core.json_values import JSONDict
from worldforge_host.core.stacks import rows_of, stacked
from worldforge_host.log.headers import Tolerance
from worldforge_host.log.journal import Scope
from worldforge_host.providers.differences import compare_responses
from worldforge_host.providers.operations import ACT, ACT_BATCH
from worldforge_host.providers.provider import Provider
from worldforge_host.providers.recorder import INVALID_RESULT, CallResult, Recorder
from worldforge_host.providers.requests import Operation, Request

_EXACT = Tolerance(0, 0)
# Threads may add up a sum in a different order.
_NEARLY = Tolerance(1e-6, 1e-4)
# A network of half precision rounds differently at each batch size.
_ROUNDED = Tolerance(1e-2, 1e-2)
_THREADS, _ROUNDS = 4, 6
ROWS = 5


class FailedError(Exception):
    pass


class SkippedError(Exception):
    pass


class Probe:
    """One operation of a provider, with a request that it should be able to answer."""

    def __init__(
        self, recorder: Recorder, scope: Scope, provider: Provider, request: Request[Any]
    ) -> None:
        self.provider, self.request, self.operation = provider, request, request.operation
        self.redacted = scope.writer.redactor.text
        self.call: Callable[[Request[Any]], CallResult[Any]] = partial(
            recorder.record, scope, provider
        )
        # The global generators are not reseeded, so a provider that draws from them is detected.
        self._reset = partial(recorder.reset_provider, scope, provider, 0)

    def call_after_reset(self, request: Request[Any]) -> CallResult[Any]:
        try:
            self._reset()
        except ProviderError as error:
            raise FailedError(error) from error
        return self.call(request)

    @cached_property
    def first(self) -> CallResult[Any]:
        return self.call_after_reset(self.request)

    def disagreement(
        self, one: CallResult[Any], other: CallResult[Any], tolerance: Tolerance
    ) -> str | None:
        """Say where the results of two calls first differ, if they do."""
        if one.result is None or other.result is None:
            return None if one.result is other.result else "outcome"
        encode = self.operation.encode
        return _difference(encode(one.result), encode(other.result), tolerance)


def _capabilities(probe: Probe) -> None:
    error = probe.first.error
    if error is not None and not describe(error).startswith(f"ProviderError: {INVALID_RESULT}"):
        raise FailedError(f"the call raised {describe(error)}")


def _results(probe: Probe) -> None:
    if probe.first.error is not None:
        raise FailedError(probe.first.error)
    if fault := probe.operation.inconsistency(probe.first.result):
        raise FailedError(fault)


def _inputs_unchanged(probe: Probe) -> None:
    watched = _Watched(probe.request)
    probe.call_after_reset(watched)
    if change := _difference(watched.before, watched.given(), _EXACT):
        raise FailedError(f"the call changed its argument {change}")


def _determinism(probe: Probe) -> None:
    if not probe.provider.spec.deterministic:
        raise SkippedError("the provider does not claim it")
    for _ in range(3):
        if change := probe.disagreement(probe.first, probe.call_after_reset(probe.request), _EXACT):
            raise FailedError(f"the same request got another {change}")


def _concurrency(probe: Probe) -> None:
    if probe.provider.queues_answers_to(probe.operation.name):
        raise SkippedError("it keeps a queue of actions, so it serves one episode at a time")
    variants = (probe.operation.varied(probe.request.arguments(), n) for n in range(_THREADS))
    requests = [probe.operation.request(**arguments) for arguments in variants]
    alone = [probe.call_after_reset(request) for request in requests]
    # A provider that is random, or that remembers its calls, has no one right answer.
    again = map(probe.call, requests)
    is_repeatable = not any(
        probe.disagreement(*pair, _NEARLY) for pair in zip(alone, again, strict=True)
    )
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)  # Make threads interleave even within a short call.
    try:
        with ThreadPoolExecutor(_THREADS) as pool:
            together = list(pool.map(probe.call, requests * _ROUNDS))
    finally:
        sys.setswitchinterval(interval)
    for expected, call in zip(alone * _ROUNDS, together, strict=True):
        if call.error is not None and expected.error is None:
            raise FailedError(f"beside other calls, one raised {describe(call.error)}")
        if is_repeatable and (change := probe.disagreement(expected, call, _NEARLY)):
            raise FailedError(f"beside other calls, a request got another {change}")
    if not is_repeatable:
        raise SkippedError("no call failed, but answers vary even alone, so none were compared")


def _bad_input(probe: Probe) -> None:
    if (bad := probe.operation.bad_request(probe.request.arguments())) is None:
        raise SkippedError("its inputs come from an environment, and need no checking")
    arguments, what, may_answer = bad
    error = probe.call_after_reset(probe.operation.request(**arguments)).error
    if error is None and not may_answer:
        raise FailedError(f"it answered {what} as if nothing were wrong")
    if error is not None and not isinstance(error, WorldForgeError | ProviderError):
        raise FailedError(f"{what} raised {describe(error)}")
    if error is not None and str(error).startswith(INVALID_RESULT):
        raise FailedError(f"{what} gave an {error}")


def _rows(probe: Probe) -> None:
    together = rows_of(probe.first.result)
    keywords = probe.provider.keywords
    ways: list[Operation[Any]] = [ACT_BATCH]
    if ACT.name in probe.provider.operations and (
        keywords.get(ACT.name, {}).keys() <= keywords.get(ACT_BATCH.name, {}).keys()
    ):
        ways.append(ACT)
    for way, row in product(ways, range(len(together))):
        (alone,) = _answers(probe, way, [row])
        if not (change := _difference(_bare(together[row]), _bare(alone), _ROUNDED)):
            continue
        if _is_random(probe, way, row):
            raise SkippedError("its answers to one observation vary, so none were compared")
        raise FailedError(
            f"row {row} of a batch, and then its observation alone in {way.method}, "
            f"got another {change}"
        )


def _answers(probe: Probe, way: Operation[Any], rows: list[int]) -> list[Any]:
    """Return the answer to each of some rows of the probe's batch. `act` takes only one."""
    arguments = probe.request.arguments()
    observations = rows_of(arguments.pop("observations"))
    for key in arguments.keys() & {"instruction", "seed"}:
        entries = [arguments[key] and arguments[key][row] for row in rows]
        arguments[key] = entries if way is ACT_BATCH else entries[0]
    if way is ACT_BATCH:
        arguments["observations"] = stacked([observations[row] for row in rows])
    else:
        arguments["observation"] = observations[rows[0]]
    call = probe.call_after_reset(probe.provider.request(way, arguments))
    if call.error is not None:
        raise FailedError(
            f"with {len(rows)} of the rows, {way.method} raised {describe(call.error)}"
        )
    return rows_of(call.result) if way is ACT_BATCH else [call.result]


def _is_random(probe: Probe, way: Operation[Any], row: int) -> bool:
    """A policy that samples gives copies of one row different answers, in a batch or over time."""
    in_batches = [one for _ in range(_ROUNDS) for one in _answers(probe, ACT_BATCH, [row] * ROWS)]
    alone = [_answers(probe, way, [row])[0] for _ in range(_ROUNDS)]
    return any(
        _difference(_bare(first), _bare(other), _ROUNDED)
        for first, *others in (in_batches, alone)
        for other in others
    )


def _bare(answer: Any) -> JSONDict:
    """A chunk of one action is that action."""
    value = answer.tolist() if hasattr(answer, "tolist") else answer
    return _bare(value[0]) if isinstance(value, list) and len(value) == 1 else {"action": value}


_Checks = dict[str, tuple[Callable[[Probe], None], str]]
CHECKS: _Checks = {
    "capabilities": (
        _capabilities,
        "Implement the method or stop declaring the capability. If the model needs inputs of its "
        "own shape, return them from benchmark_inputs().",
    ),
    "results": (_results, "Return the capability's result type, with finite values that agree."),
    "inputs-unchanged": (
        _inputs_unchanged,
        "Copy an argument (copy.deepcopy) before changing it: callers outside the host share it.",
    ),
    "determinism": (
        _determinism,
        "Seed what is random from the request or in reset(seed), keep times and random ids out of "
        "results, or set deterministic=False in the profile.",
    ),
    "concurrency": (_concurrency, "Keep a call's state in local variables, or hold a lock."),
    "bad-input": (
        _bad_input,
        "Check arguments first, for instance with checked_array, and raise WorldForgeError or "
        "ProviderError with what was expected.",
    ),
}
BATCH_CHECKS: _Checks = CHECKS | {
    "rows": (
        _rows,
        "Compute each row's answer from that row alone, and as act() does. Otherwise returns "
        "change with --num-envs.",
    ),
}


class _Watched(Request[Any]):
    """A request that keeps the argument objects that it passes, to detect mutation."""

    def __init__(self, request: Request[Any]) -> None:
        vars(self).update(vars(request))

    def bind(self, target: object) -> "partial[object]":
        self._bound = super().bind(target)
        self.before = self.given()
        return self._bound

    def given(self) -> JSONDict:
        named = dict(zip(self.arguments(), self._bound.args, strict=False))
        return {name: described(value) for name, value in (named | self._bound.keywords).items()}


def _difference(one: JSONDict, other: JSONDict, tolerance: Tolerance) -> str | None:
    if (first := compare_responses(one, other, tolerance).get("first")) is None:
        return None
    return f"{first['field']}: {first['recorded']!r}, then {first['answered']!r}"
