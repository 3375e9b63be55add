"""`ProviderEvent`: an event as providers emit it and as handlers and observers receive it."""

import math
from typing import Any, ClassVar, Self

import attrs
import orjson

from event_store.redaction import Redactor
from event_store.rows import Row
from event_store.secret_patterns import without_query

_DETAILS = ("attempt", "max_attempts", "method", "target", "status_code", "message", "metadata")
_CORRELATION_IDS = ("request_id", "trace_id", "span_id", "artifact_id", "input_digest")
_LOG_COLUMNS = ("scenario", "episode", "seq", "created_at", "hash")


@attrs.define
class ProviderEvent:
    """A provider's event, such as a retry. The constructor removes secrets and URL queries.

    The store fills `run_id`, `scenario`, `episode`, `seq`, `created_at` and `hash`. On an event
    from the log, a label that does not apply (the provider of `run.started`, say) is empty.
    """

    invalid: ClassVar[type[ValueError]] = ValueError

    provider: str
    operation: str
    phase: str
    attempt: int = 1
    max_attempts: int = 1
    method: str | None = None
    target: str | None = None
    status_code: int | None = None
    duration_ms: float | None = None
    message: str = ""
    metadata: dict[str, Any] = attrs.Factory(dict)
    run_id: str | None = None
    request_id: str | None = None
    trace_id: str | None = None
    span_id: str | None = None
    artifact_id: str | None = None
    input_digest: str | None = None
    kind: str = attrs.field(default="provider.note", kw_only=True)
    payload: dict[str, Any] = attrs.field(factory=dict, kw_only=True)
    scenario: str | None = attrs.field(default=None, init=False)
    episode: int | None = attrs.field(default=None, init=False)
    seq: int | None = attrs.field(default=None, init=False)
    created_at: str | None = attrs.field(default=None, init=False)
    hash: str | None = attrs.field(default=None, init=False)

    def __attrs_post_init__(self) -> None:
        self._check_text()
        self._check_numbers()
        redactor = Redactor()
        self.metadata = self._json_object("metadata", redactor)
        self.payload = self._json_object("payload", redactor)
        self.message = redactor.text(self.message)
        self.phase = self.phase.strip().lower()
        self.method = self.method and self.method.strip().upper()
        if self.target:
            scheme, separator, address = self.target.partition("://")
            cleaned = (
                scheme + separator + without_query(address) if separator else without_query(scheme)
            )
            self.target = redactor.text(cleaned)

    @classmethod
    def from_row(cls, row: Row) -> Self:
        """Build the event that a stored row holds."""
        payload = row.data()
        from_provider = row.kind.startswith("provider.")
        details = (*_DETAILS, *_CORRELATION_IDS) if from_provider else ()
        event = cls(
            row.provider or "",
            row.operation or "",
            row.phase or "",
            duration_ms=row.duration_ms,
            run_id=row.run_id,
            kind=row.kind,
            **{name: payload[name] for name in details if name in payload},
        )
        event.payload = payload
        for name in _LOG_COLUMNS:
            setattr(event, name, getattr(row, name))
        return event

    def details(self) -> dict[str, Any]:
        """Return a row's payload: the non-default fields that have no column of their own."""
        values = {name: getattr(self, name) for name in (*_DETAILS, *_CORRELATION_IDS)}
        if self.max_attempts == 1:
            del values["attempt"], values["max_attempts"]
        if self.payload:
            values["data"] = self.payload
        return {name: value for name, value in values.items() if value}

    def to_dict(self) -> dict[str, Any]:
        """Return the event as JSON values, without the ids and log columns that are not set."""
        always = ("provider", "operation", "phase", "duration_ms", *_DETAILS)
        if_set = ("run_id", *_CORRELATION_IDS, *_LOG_COLUMNS)
        values = {name: getattr(self, name) for name in always}
        values |= {name: getattr(self, name) for name in if_set if getattr(self, name) is not None}
        if self.seq is not None or self.payload:
            values |= {"kind": self.kind, "payload": self.payload}
        return values

    def _require(self, holds: bool, name: str, rule: str) -> None:
        if not holds:
            raise self.invalid(f"ProviderEvent {name} must be {rule}")

    def _check_text(self) -> None:
        may_be_blank = not self.kind.startswith("provider.")
        for name in ("provider", "operation", "phase"):
            value = getattr(self, name)
            holds = isinstance(value, str) and (may_be_blank or bool(value.strip()))
            self._require(holds, name, "text that is not blank")
        self._require(isinstance(self.message, str), "message", "text")
        for name in ("method", "target", "run_id", *_CORRELATION_IDS):
            self._require(isinstance(getattr(self, name), str | None), name, "text or None")

    def _check_numbers(self) -> None:
        self._require(_within(self.max_attempts, 1, 2**31), "max_attempts", "an integer >= 1")
        self._require(_within(self.attempt, 1, self.max_attempts), "attempt", "1 to max_attempts")
        if self.status_code is not None:
            self._require(_within(self.status_code, 100, 599), "status_code", "100 to 599")
        if self.duration_ms is not None:
            duration: object = self.duration_ms
            is_number = hasattr(duration, "__float__") and not isinstance(duration, bool)
            holds = is_number and 0 <= self.duration_ms < math.inf
            self._require(holds, "duration_ms", "a finite number >= 0")
            self.duration_ms = float(self.duration_ms)

    def _json_object(self, name: str, redactor: Redactor) -> dict[str, Any]:
        value = getattr(self, name)
        self._require(isinstance(value, dict), name, "a dict")
        try:
            cleaned: dict[str, Any] = redactor.value(value)
            orjson.dumps([[cleaned]])  # As deep as it will be in a row's payload.
        except (TypeError, RecursionError) as error:
            raise self.invalid(f"ProviderEvent {name} must be JSON-native: {error}") from None
        return cleaned


def _within(value: object, lowest: int, highest: int) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and lowest <= value <= highest
