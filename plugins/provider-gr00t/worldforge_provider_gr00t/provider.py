"""The provider: its settings, and one request for each call."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from worldforge_host import (
    Action,
    ActionPolicyResult,
    BaseProvider,
    BenchmarkInputs,
    JSONDict,
    ProviderCapabilities,
    ProviderEvent,
    ProviderProfileSpec,
    WorldForgeError,
)

if TYPE_CHECKING:
    from worldforge_provider_gr00t.client import Client
    from worldforge_provider_gr00t.modalities import Modalities

_FLAGS = {"": False, "0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


class Gr00tProvider(BaseProvider):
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
        image_size: int = 224,
        state_widths: dict[str, int] | None = None,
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
        if min([image_size, *(state_widths or {}).values()]) < 1:
            raise WorldForgeError("image_size and each of state_widths must be 1 or more")
        self._tag = embodiment_tag or _variable("GROOT_EMBODIMENT_TAG") or None
        self._retries, self._dialect, self._flat = retries, dialect, flat
        self._example = image_size, state_widths or {}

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
            self.select_actions(info=self.benchmark_inputs().policy_info)
        except RefusedError as error:
            # The example's sizes are guesses, and the benchmark may have inputs that do fit.
            message = f"the first call may be cold; set state_widths and image_size ({error})"
            self._emit_event(ProviderEvent(self.name, "warmup", "refused", message=message))

    def reset(self) -> None:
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
            "modalities": {name: each._asdict() for name, each in modalities.items()},
        }

    def benchmark_inputs(self) -> BenchmarkInputs:
        return BenchmarkInputs(
            policy_info={"observation": self._modalities.example(*self._example)}
        )

    def select_actions(self, *, info: Mapping[str, Any]) -> ActionPolicyResult:
        modalities = self._modalities
        observation = modalities.encode(
            info.get("observation"),
            is_flat=self._flat or modalities.dialect == 1,
            is_strict=bool(self._strict),
        )
        data = {"observation": observation, "options": info.get("options")}
        reply = self._client.request(
            "get_action", observation if modalities.dialect == 1 else data, modalities.dialect
        )
        parts = {key: array.tolist() for key, array in modalities.decode(reply).items()}
        steps = [
            [value for part in step for value in part] for step in zip(*parts.values(), strict=True)
        ]
        return ActionPolicyResult(
            self.name,
            [Action.control(step) for step in steps],
            raw_actions=parts,
            action_horizon=len(steps),
            embodiment_tag=self._tag or info.get("embodiment_tag"),
        )

    def _note_retry(self, endpoint: str, attempt: int, reason: str) -> None:
        operation = "policy" if endpoint == "get_action" else endpoint
        most = self._retries + 1
        self._emit_event(
            ProviderEvent(self.name, operation, "retry", attempt, most, message=reason)
        )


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
