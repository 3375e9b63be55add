"""`Session`: all that a runner needs to call providers and to log what happens."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import attrs

from worldforge_host.core import checks
from worldforge_host.core.json_values import JSONDict
from worldforge_host.core.workspace import Workspace
from worldforge_host.log.converter import from_stored, to_stored
from worldforge_host.log.headers import RunHeader
from worldforge_host.log.journal import Journal
from worldforge_host.log.observers import EventHandler
from worldforge_host.log.runs import Location
from worldforge_host.plugins.catalog import Catalog
from worldforge_host.plugins.selection import Selection, with_claims
from worldforge_host.portable.time_limits import TimeLimits
from worldforge_host.providers.operations import OPERATIONS
from worldforge_host.providers.recorder import Recorder
from worldforge_host.providers.registry import ProviderRegistry
from worldforge_host.providers.requests import Operation, R, Request

H = TypeVar("H", bound=RunHeader)


class Session:
    """A workspace with its journal, the installed plugins, the providers, and the recorder.

    `WorldForge` is its public face. `timeout` bounds each provider call, and `load_timeout` the
    building and the warm-up of each provider, in seconds.
    """

    def __init__(
        self,
        workspace: Location | None = None,
        *,
        state_dir: Location | None = None,
        timeout: float | None = None,
        load_timeout: float | None = None,
        event_handler: EventHandler | None = None,
        third_party: bool | None = None,
    ) -> None:
        self.workspace = Workspace(Workspace.locate(workspace).root.absolute())
        self.state_dir = Path(state_dir or self.workspace.root / "worlds").expanduser().absolute()
        self.catalog = catalog = Catalog(third_party=third_party)
        self.journal = Journal(self.workspace, OPERATIONS, lambda: catalog.observers)
        seconds = checks.optional(checks.positive)
        self.limits = TimeLimits(seconds(timeout, "timeout"), seconds(load_timeout, "load_timeout"))
        self.providers = ProviderRegistry(catalog, self.journal.redactor, self.limits)
        self.recorder = Recorder(self.journal, self.limits.call, event_handler)

    def close(self) -> None:
        self.providers.close()

    def call(self, provider: object, request: Request[R]) -> R:
        """Send a request to a provider, given by name or as an object, and log the call."""
        return self.recorder.call(self.providers.resolve(provider), request)

    def call_standalone(self, provider: object, operation: Operation[R], arguments: JSONDict) -> R:
        """Like `call`, for an operation that a plain function can serve."""
        found = self.providers.resolve(provider, operation.name)
        return self.recorder.call(found, found.request(operation, arguments, is_sent_at_once=True))

    def selections(self, providers: Sequence[str], given_as: str | None = None) -> list[Selection]:
        """Read the command line's `[ALIAS=]NAME` of each provider."""
        registered = self.catalog.names("provider")
        parsed = (Selection.parse(text, registered) for text in providers)
        return with_claims([attrs.evolve(one, given_as=given_as) for one in parsed], self.catalog)

    def as_stored(self, header: H) -> H:
        """Return a header as the log would give it back, to compare it with a stored one."""
        stored = from_stored(self.journal.redactor.value(to_stored(header)), type(header))
        for origin, live in zip(stored.origins, header.origins, strict=True):
            origin.local.update(live.local)
        return stored
