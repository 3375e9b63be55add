"""`Operation`, the definition of one kind of call, and `Request`, one such call's arguments."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from event_store import BlobRef, EventBuffer
from worldforge_host.core.copies import copy_of, plain_copier
from worldforge_host.core.errors import WorldForgeError, describe
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import CallPayload

R = TypeVar("R")
Settings = Mapping[str, int]


class BadRequest(NamedTuple):
    """Arguments that a provider should reject. `what` describes them in a check's result."""

    arguments: JSONDict
    what: str
    may_answer: bool = False


class Operation(ABC, Generic[R]):
    """One kind of call: how it is made, what counts as an answer, and how both are logged.

    Recording, rescore, drift, benchmarks and conformance checks know operations only through this
    class. `arguments` are always a call's keywords in the form in which they are logged.
    """

    name: ClassVar[str]
    # The provider's method, and the flag of `ProviderCapabilities` that declares it.
    method: ClassVar[str]
    capability: ClassVar[str]
    # The fields of `BenchmarkInputs` that `example` is given.
    input_fields: ClassVar[tuple[str, ...]] = ()
    # Whether small requests and responses are embedded in their event. Use it if they seldom
    # repeat.
    is_logged_inline: ClassVar[bool] = False
    # Whether the response's arrays are stored even under `--record digests`.
    keeps_response: ClassVar[bool] = False
    # Arguments that are sent, and logged, only if the provider's method names them.
    keywords: ClassVar[tuple[str, ...]] = ()
    # Integer attributes that the provider may have, with their defaults. Each request is checked
    # against them and logged with them.
    settings: ClassVar[Settings] = {}
    # The operation that a provider must also have for this method to be recognised.
    companion_of: ClassVar[str | None] = None
    # Whether a plain function can serve it. Its inputs come from an environment, with no defaults.
    is_standalone: ClassVar[bool] = False
    # Whether a provider with `queues_actions` may answer from its queue, without running its model.
    may_be_queued: ClassVar[bool] = False
    # The suite whose `sample_requests` gives inputs under `--env`.
    input_suite: ClassVar[str | None] = None

    def request(self, **arguments: Any) -> "Request[R]":
        """Check a call's arguments, as a caller gives them or as the log has them."""
        return Request(self, self.checked(**arguments))

    def request_at_once(self, arguments: JSONDict) -> "Request[R]":
        """Like `request`, for a caller that waits for the answer."""
        return Request(self, self.checked(**arguments), is_sent_at_once=True)

    @abstractmethod
    def checked(self, *_: Any, **arguments: Any) -> JSONDict:
        """Return the arguments in their logged form, or raise `WorldForgeError`."""

    def bind(self, method: Callable[..., object], arguments: JSONDict) -> "partial[object]":
        """Return the call of a provider's method, ready to be timed."""
        return partial(method, **arguments)

    @abstractmethod
    def accept(self, returned: object) -> R:
        """Return a checked copy of what a provider returned, or raise `WorldForgeError`."""

    def answer(self, returned: object, arguments: JSONDict) -> R:
        """Like `accept`, but also check the result against the `arguments`, if logged inline."""
        return self.accept(returned)

    @abstractmethod
    def encode(self, result: R) -> JSONDict:
        """Return the response to log. Equal work must give equal responses."""

    def payload(self, result: R) -> CallPayload:
        """Return the part of a result that differs from call to call, for the event itself."""
        return {}

    @abstractmethod
    def decode(self, response: JSONDict, payload: CallPayload) -> R:
        """Rebuild the result that was logged."""

    @abstractmethod
    def example(self, provider: str, inputs: JSONDict) -> JSONDict:
        """Return the arguments that benchmarks and checks send, from the `input_fields`."""

    def from_sample(self, sample: JSONDict, settings: Settings) -> JSONDict:
        """Return the arguments for one of the samples that the `input_suite` gives."""
        return sample

    def varied(self, arguments: JSONDict, number: int) -> JSONDict:
        """Return a variant of valid arguments, to detect concurrent calls that share state."""
        return dict(scaled(arguments, number))

    def bad_request(self, arguments: JSONDict) -> BadRequest | None:
        """Turn good arguments into ones that a provider should refuse, if there are any."""
        return None

    def inconsistency(self, result: R) -> str | None:
        """Say how a well-formed result contradicts itself, if it does."""
        return None


class Request(Generic[R]):
    """A checked snapshot of a call's arguments. It can be sent any number of times.

    `is_sent_at_once` saves a copy: the caller is blocked, so the arguments cannot change.
    """

    def __init__(
        self, operation: Operation[R], arguments: JSONDict, is_sent_at_once: bool = False
    ) -> None:
        self.operation = operation
        self._stored: tuple[EventBuffer, BlobRef] | None = None
        # An inline operation's arguments hold arrays, so trying `plain_copier` would only cost
        # time.
        self._copy = None if operation.is_logged_inline else plain_copier(arguments)
        try:
            copied: JSONDict = {} if self._copy else copy_of(arguments)
        except Exception as error:
            raise WorldForgeError(f"the arguments cannot be copied: {describe(error)}") from error
        self._snapshot = arguments if is_sent_at_once else copied
        self._spare = copied if is_sent_at_once else None

    def arguments(self) -> JSONDict:
        """Return a fresh copy of the arguments."""
        arguments: JSONDict = self._copy() if self._copy else copy_of(self._snapshot)
        return arguments

    def stored_in(self, writer: EventBuffer) -> BlobRef:
        """Store the request in a run, once, and return its reference."""
        if self._stored is None or self._stored[0] is not writer:
            arguments = self._copy() if self._copy else self._snapshot
            self._stored = (writer, writer.put(arguments, self.operation.is_logged_inline))
        return self._stored[1]

    def accept(self, returned: object) -> R:
        """Return a checked copy of the provider's answer, or raise `WorldForgeError`."""
        return self.operation.answer(returned, self._snapshot)

    def bind(self, target: object) -> "partial[object]":
        """Return the call, with arguments that the provider is free to change."""
        operation, arguments, self._spare = self.operation, self._spare, None
        return operation.bind(getattr(target, operation.method), arguments or self.arguments())


def scaled(value: Any, number: int) -> Any:
    """Shrink all floats a little, which keeps them in any range that they were in."""
    if isinstance(value, dict):
        return {key: scaled(item, number) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(scaled(item, number) for item in value)
    is_float = (
        isinstance(value, float) or getattr(getattr(value, "dtype", None), "kind", None) == "f"
    )
    return value * (1 - number / 16) if is_float else value
