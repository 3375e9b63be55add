"""`ProviderEvent`, and the plugins that get one for each committed event."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self

import attrs
import orjson

from event_store import Redactor, Row
from event_store.secret_patterns import without_query
from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError, describe
from worldforge_host.core.json_values import JSONDict
from worldforge_host.portable.waiting import OverdueError, wait_for

PATIENCE_SECONDS = 5.0

_log = logging.getLogger("worldforge")

_DETAILS = ("attempt", "max_attempts", "method", "target", "status_code", "message", "metadata")
_CORRELATION_IDS = ("request_id", "trace_id", "span_id", "artifact_id", "input_digest")
_LOG_COLUMNS = ("scenario", "episode", "seq", "created_at", "hash")
_RULES: dict[str, checks.Check[Any]] = {
    **dict.fromkeys(
        ("method", "target", "run_id", *_CORRELATION_IDS), checks.optional(checks.any_text)
    ),
    "message": checks.any_text,
    "max_attempts": checks.positive_count,
    "status_code": checks.optional(checks.count_up_to(599, least=100)),
    "duration_ms": checks.optional(checks.non_negative),
}


@attrs.define
class ProviderEvent:
    """A provider's event, such as a retry. The constructor removes secrets and URL queries.

    An invalid field raises `WorldForgeError`. The log fills `run_id`, `scenario`, `episode`, `seq`,
    `created_at` and `hash`. On an event from the log, a label that does not apply (the provider of
    `run.started`, say) is empty.
    """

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
        self._check()
        redactor = Redactor()
        self.metadata = _json_object(self.metadata, "ProviderEvent metadata", redactor)
        self.payload = _json_object(self.payload, "ProviderEvent payload", redactor)
        self.message = redactor.text(self.message)
        self.phase = self.phase.strip().lower()
        self.method = self.method and self.method.strip().upper()
        if self.target:
            scheme = self.target[: self.target.index("://") + 3] if "://" in self.target else ""
            self.target = redactor.text(scheme + without_query(self.target.removeprefix(scheme)))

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

    def _check(self) -> None:
        label = checks.text if self.kind.startswith("provider.") else checks.any_text
        for name in ("provider", "operation", "phase"):
            label(getattr(self, name), f"ProviderEvent {name}")
        rules = _RULES | {"attempt": checks.count_up_to(self.max_attempts)}
        for name, check in rules.items():
            setattr(self, name, check(getattr(self, name), f"ProviderEvent {name}"))


def _json_object(value: object, name: str, redactor: Redactor) -> JSONDict:
    try:
        cleaned: JSONDict = redactor.value(checks.instance(dict)(value, name))
        orjson.dumps([[cleaned]])  # As deep as it will be in a row's payload.
    except (TypeError, RecursionError) as error:
        raise WorldForgeError(f"{name} must be JSON-native: {error}") from None
    return cleaned


EventHandler = Callable[[ProviderEvent], None]


class Observers:
    """Passes committed events to observers. One that raises or hangs is dropped with a warning."""

    def __init__(self, observers: Iterable[tuple[str, Callable[[ProviderEvent], object]]]) -> None:
        self._observers = list(observers)

    def __call__(self, rows: list[Row]) -> None:
        for observer in list(self._observers):
            plugin, notify = observer
            try:
                for row in rows:
                    event = ProviderEvent.from_row(row)
                    wait_for(partial(notify, event), PATIENCE_SECONDS)
            except (Exception, SystemExit) as error:
                reason = "it hangs" if isinstance(error, OverdueError) else describe(error)
                _log.warning("the plugin %s gets no more events from this run: %s", plugin, reason)
                self._observers.remove(observer)
