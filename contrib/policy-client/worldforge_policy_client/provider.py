"""What is the same for every provider whose model runs in a server."""

import time
from collections.abc import Mapping
from typing import Any, ClassVar, Unpack

from numpy.typing import NDArray

from worldforge_host import (
    BaseProvider,
    BenchmarkInputs,
    InputMapping,
    JSONDict,
    MappingOptions,
    ProviderCapabilities,
    ProviderEvent,
    ProviderProfileSpec,
    WorldForgeError,
    seconds_left,
)
from worldforge_policy_client import chunks, wire
from worldforge_policy_client.address import Address
from worldforge_policy_client.channel import Channel, RefusedError

_DEFAULT_WAIT_SECONDS = 300  # A first inference may compile the model.
_LONGEST_WAIT_MS = 2**31 - 1
# Giving up just before the host does lets the error name the address.
_MARGIN_SHARE, _WIDEST_MARGIN_SECONDS = 0.1, 0.25


class ServerProvider(BaseProvider):
    """A subclass speaks one protocol: it has `_greet`, `_example`, `reset` and `act`."""

    _arrays_have_bytes_keys: ClassVar[bool]
    _text_input: ClassVar[str]

    def __init__(
        self,
        name: str,
        *,
        host: str | None,
        port: int | None,
        api_key: str | None = None,
        timeout_ms: int | None,
        stateless: bool,
        model: str | None,
        **mapping: Unpack[MappingOptions],
    ) -> None:
        profile = ProviderProfileSpec(
            description=f"A client of a policy server that speaks {name}'s protocol.",
            package=f"worldforge-provider-{name}",
            supported_modalities=("video", "state", "language"),
            default_model=model,
            is_local=False,
        )
        super().__init__(name, capabilities=ProviderCapabilities(policy=True), profile=profile)
        if timeout_ms is not None and not 1 <= timeout_ms <= _LONGEST_WAIT_MS:
            raise WorldForgeError(f"timeout_ms must be from 1 to {_LONGEST_WAIT_MS}")
        self.configuration_hint = f"--option {name}.host=HOST"
        # No server says whether its connections share a model's memory, and many do.
        self.shares_state = not stateless
        self._mapping = InputMapping(self._text_input, **mapping)
        self._needs_chunks = self._mapping.chunk_steps is not None
        self._timeout_ms = timeout_ms
        self._address = Address.parse(host, port) if host else None
        self._configured_channel = self._address and Channel(
            name, self._address, bytes_keys=self._arrays_have_bytes_keys, api_key=api_key
        )
        self._first_metadata: JSONDict | None = None

    def configured(self) -> bool:
        """Tell whether there is a `host`. None is ever assumed."""
        return self._address is not None

    def runtime_manifest(self) -> JSONDict:
        """Return the server's address, and all that it says of itself."""
        return super().runtime_manifest() | {
            "server": str(self._address),
            "server_metadata": self._metadata(),
            "revision": self.default_model,
            "device": "the server's",
        }

    def benchmark_inputs(self) -> BenchmarkInputs:
        """Return an observation that fits the server, as far as it and the options tell."""
        return BenchmarkInputs(policy_info=self._example())

    def warmup(self) -> None:
        """Ask for actions once: a model's first inference is far slower than the rest."""
        try:
            self.act(**self._example())
        except RefusedError as error:
            # The example is a guess, and the benchmark may have inputs that do fit.
            message = f"the first call may be cold ({error})"
            self._emit_event(ProviderEvent(self.name, "warmup", "refused", message=message))

    def act(self, observation: Any, *, instruction: str | None = None) -> Any:
        """Return a chunk of actions."""
        raise NotImplementedError

    def _greet(self, deadline: float) -> object:
        """Begin a new connection as the protocol wants, and return the server's metadata."""
        raise NotImplementedError

    def _example(self) -> JSONDict:
        """Return arguments for `act`."""
        raise NotImplementedError

    @property
    def _channel(self) -> Channel:
        if self._configured_channel is None:
            raise WorldForgeError(f"{self.name} needs {self.configuration_hint}")
        return self._configured_channel

    def _deadline(self) -> float:
        waits = [self._timeout_ms / 1000] if self._timeout_ms else []
        if (allowed := seconds_left()) is not None:
            waits.append(allowed - min(allowed * _MARGIN_SHARE, _WIDEST_MARGIN_SECONDS))
        return time.monotonic() + min(waits, default=_DEFAULT_WAIT_SECONDS)

    def _metadata(self) -> JSONDict:
        if self._first_metadata is None:
            self._connect(self._deadline())
        assert self._first_metadata is not None
        return self._first_metadata

    def _connect(self, deadline: float) -> None:
        channel = self._channel
        channel.open(deadline)
        try:
            metadata = wire.as_json(self._greet(deadline), channel.without_key)
        except ValueError as error:
            raise channel.fault(f"sent metadata that cannot be read: {error}") from None
        except BaseException:
            channel.close()
            raise
        first = self._first_metadata = (
            metadata if self._first_metadata is None else self._first_metadata
        )
        if changed := [key for key in first | metadata if first.get(key) != metadata.get(key)]:
            raise channel.fault(
                f"is not the one that the run began with: its {changed[0]!r} went from "
                f"{first.get(changed[0])!r} to {metadata.get(changed[0])!r}"
            )

    def _actions_in(
        self, reply: Mapping[Any, Any], space: Mapping[str, Any] | None
    ) -> NDArray[Any]:
        try:
            actions = chunks.numbers_in(reply)
        except ValueError as error:
            raise self._channel.fault(f"sent a reply that cannot be used: {error}") from None
        if self._needs_chunks and chunks.is_one_action(actions, space):
            raise WorldForgeError(
                f"chunk_steps can have no effect, as the server at {self._address} answers with "
                "one action at a time. Leave it out, and set the length of a chunk on the server"
            )
        used: NDArray[Any] = self._mapping.used(chunks.as_chunk(actions, space))
        return used
