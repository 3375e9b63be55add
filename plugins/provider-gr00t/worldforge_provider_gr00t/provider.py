"""The provider: its settings, and one request for each chunk of actions."""

import os
from collections import deque
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Unpack

from worldforge_host import (
    Action,
    ActionPolicyResult,
    BaseProvider,
    BenchmarkInputs,
    InputMapping,
    JSONDict,
    MappingOptions,
    ProviderCapabilities,
    ProviderEvent,
    ProviderProfileSpec,
    WorldForgeError,
)

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from worldforge_provider_gr00t.client import Client
    from worldforge_provider_gr00t.history import History
    from worldforge_provider_gr00t.modalities import Modalities

_EXAMPLE_SIZE = (224, 224)
_CHANGES = ("inputs", "instruction", "orientation", "resize")
_FLAGS = {"": False, "0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


class Gr00tProvider(BaseProvider):
    """A GR00T policy in a server of its own. The package's README has the options."""

    queues_actions = True
    required_packages: ClassVar = {"zmq": "pyzmq", "msgpack": "msgpack"}
    configuration_hint = "GROOT_POLICY_HOST, or --option gr00t.host=HOST"

    def __init__(
        self,
        *,
        host: str | None = None,
        port: int | None = None,
        api_token: str | None = None,
        timeout_ms: int | None = None,
        retries: int = 1,
        dialect: Literal[1, 2, 3] | None = None,
        flat: bool = False,
        strict: bool | None = None,
        embodiment_tag: str | None = None,
        model: str | None = None,
        state_widths: dict[str, int] | None = None,
        stateless: bool = False,
        **mapping: Unpack[MappingOptions],
    ) -> None:
        profile = ProviderProfileSpec(
            description="A client of a GR00T policy server.",
            package="worldforge-provider-gr00t",
            supported_modalities=("video", "state", "language"),
            default_model=model,
        )
        super().__init__("gr00t", capabilities=ProviderCapabilities(policy=True), profile=profile)
        self._host = host or _variable("GROOT_POLICY_HOST")
        self._port = _whole(port, "port", "GROOT_POLICY_PORT", 65535) or 5555
        self._timeout_ms = _whole(timeout_ms, "timeout_ms", "GROOT_POLICY_TIMEOUT_MS", 2**31 - 1)
        self._token = api_token or _variable("GROOT_POLICY_API_TOKEN") or None
        self._strict = (
            _FLAGS.get(_variable("GROOT_POLICY_STRICT").lower()) if strict is None else strict
        )
        if self._strict is None:
            raise WorldForgeError("GROOT_POLICY_STRICT must be true or false")
        if retries < 0:
            raise WorldForgeError("retries must be 0 or more")
        self._state_widths = state_widths or {}
        if min(self._state_widths.values(), default=1) < 1:
            raise WorldForgeError("each of state_widths must be 1 or more")
        self._tag = embodiment_tag or _variable("GROOT_EMBODIMENT_TAG") or None
        self._retries, self._dialect, self._flat = retries, dialect, flat
        self.shares_state = not stateless
        self._mapping = InputMapping(**mapping)
        self._changes = [name for name in _CHANGES if mapping.get(name) not in (None, "upright")]
        self._history: History | None = None
        self._queue: deque[NDArray[Any]] = deque()

    def configured(self) -> bool:
        return bool(self._host)

    @cached_property
    def _client(self) -> "Client":
        from worldforge_provider_gr00t.client import Client, Connection

        if not self._host:
            raise WorldForgeError(f"gr00t needs {self.configuration_hint}")
        connection = Connection(
            self._host, self._port, self._timeout_ms, self._retries, self._token
        )
        return Client(connection, self._note_retry)

    @cached_property
    def _modalities(self) -> "Modalities":
        from worldforge_provider_gr00t.modalities import Modalities

        detected = Modalities.of(self._client.request("get_modality_config"))
        return detected._replace(dialect=self._dialect or detected.dialect)

    def warmup(self) -> None:
        """Ask for actions once: a model's first inference is far slower than the rest."""
        from worldforge_provider_gr00t.client import RefusedError

        try:
            self._ask(self.benchmark_inputs().policy_info["observation"])
        except RefusedError as error:
            # The example's sizes are guesses, and the benchmark may have inputs that do fit.
            message = f"the first call may be cold; set state_widths and image_size ({error})"
            self._emit_event(ProviderEvent(self.name, "warmup", "refused", message=message))

    def reset(self) -> None:
        """Forget the episode's observations and actions, and have the server do the same."""
        self._history = None
        self._queue.clear()
        if self._modalities.dialect > 1:
            self._client.request("reset", {"options": None})

    def runtime_manifest(self) -> JSONDict:
        modalities = self._modalities._asdict()
        return super().runtime_manifest() | {
            "server": f"{self._host}:{self._port}",
            "dialect": modalities.pop("dialect"),
            "revision": self.default_model,
            "device": "the server's",
            "embodiment_tag": self._tag,
            "modalities": {
                name: each._asdict() | {"steps": each.steps} for name, each in modalities.items()
            },
        }

    def benchmark_inputs(self) -> BenchmarkInputs:
        size = self._mapping.image_size or _EXAMPLE_SIZE
        example = self._modalities.example(size, self._state_widths)
        return BenchmarkInputs(policy_info={"observation": example})

    def act(
        self, observation: Any, *, instruction: str | None = None, chunk_steps: int | None = None
    ) -> "NDArray[Any]":
        """Return a chunk, or its next action if the model wants earlier observations too."""
        from worldforge_provider_gr00t.history import History

        modalities = self._modalities
        if modalities.has_time_axis(observation):
            self._refuse_changes()
            texts = (
                {} if instruction is None else dict.fromkeys(modalities.language.keys, instruction)
            )
            return self._chunk(self._ask({**texts, **observation}))
        history = self._history = self._history or History(modalities)
        wanted = modalities.inputs(self._state_widths)
        history.add(self._mapping.fit(observation, instruction, wanted))
        if not history.reaches_back:
            return self._chunk(self._ask(history.stacked()))
        # A chunk would hide the steps within it from the history.
        if not self._queue:
            self._queue.extend(self._chunk(self._ask(history.stacked()))[:chunk_steps])
        return self._queue.popleft()

    def select_actions(self, *, info: Mapping[str, Any]) -> ActionPolicyResult:
        """Return a chunk for `info["observation"]`, which is in the model's own terms."""
        self._refuse_changes()
        parts = self._ask(info.get("observation"), info.get("options"))
        steps = self._chunk(parts).tolist()
        return ActionPolicyResult(
            self.name,
            [Action.control(step) for step in steps],
            raw_actions={key: array.tolist() for key, array in parts.items()},
            action_horizon=len(steps),
            embodiment_tag=self._tag or info.get("embodiment_tag"),
        )

    def _ask(self, observation: Any, options: Any = None) -> "dict[str, NDArray[Any]]":
        modalities = self._modalities
        encoded = modalities.encode(
            observation, is_flat=self._flat or modalities.dialect == 1, is_strict=bool(self._strict)
        )
        data = encoded if modalities.dialect == 1 else {"observation": encoded, "options": options}
        return modalities.decode(self._client.request("get_action", data, modalities.dialect))

    def _chunk(self, parts: "dict[str, NDArray[Any]]") -> "NDArray[Any]":
        import numpy as np

        return self._mapping.used(np.hstack(list(parts.values())))

    def _refuse_changes(self) -> None:
        if self._changes:
            raise WorldForgeError(
                f"the option {self._changes[0]} can have no effect on an observation that is "
                "already in the model's terms. Leave it out, or name an environment with --env"
            )

    def _note_retry(self, endpoint: str, attempt: int, reason: str) -> None:
        most = self._retries + 1
        self._emit_event(ProviderEvent(self.name, endpoint, "retry", attempt, most, message=reason))


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _whole(given: int | None, option: str, variable: str, most: int) -> int | None:
    text = _variable(variable) if given is None else str(given)
    if not text:
        return None
    if not text.isdecimal() or not 1 <= int(text) <= most:
        name = variable if given is None else option
        raise WorldForgeError(f"{name} must be a whole number from 1 to {most}, not {text!r}")
    return int(text)
