"""openpi's protocol: the server sends its metadata, then answers each observation with actions."""

import os
import threading
from typing import Any, Unpack

from worldforge_host import JSONDict, MappingOptions, WorldForgeError
from worldforge_policy_client import NoAnswerError, ServerProvider
from worldforge_provider_openpi.robots import (
    INPUTS,
    LIBERO_CHUNK_STEPS,
    Robot,
    as_request,
    likely_inputs,
)


class OpenPiProvider(ServerProvider):
    """A policy in an openpi server. The README has the options."""

    _arrays_have_bytes_keys = True
    _text_input = "prompt"

    def __init__(
        self,
        *,
        host: str | None = None,
        port: int | None = None,
        api_key: str | None = None,
        robot: Robot | None = None,
        stateless: bool = False,
        timeout_ms: int | None = None,
        model: str | None = None,
        **mapping: Unpack[MappingOptions],
    ) -> None:
        key = (api_key or os.environ.get("OPENPI_API_KEY", "")).strip()
        if not (key.isascii() and key.isprintable()):
            raise WorldForgeError("the API key must be one line of ASCII")
        if robot is not None and robot not in INPUTS:
            raise WorldForgeError(f"robot must be one of {', '.join(INPUTS)}, not {robot!r}")
        mapping.setdefault("resize", "pad")  # As openpi's models were trained.
        super().__init__(
            "openpi",
            host=host,
            port=port,
            api_key=key,
            timeout_ms=timeout_ms,
            stateless=stateless,
            model=model,
            **mapping,
        )
        self._robot = robot
        if robot == "libero" and self._mapping.chunk_steps is None:
            self._mapping.chunk_steps = LIBERO_CHUNK_STEPS
        self._wanted = None if robot is None else INPUTS[robot]
        # Replies carry no number, so threads take turns. The server answers one at a time anyway.
        self._turn = threading.Lock()

    def reset(self) -> None:
        """Connect again if the server has gone. It has no reset of its own, and takes no seed."""
        with self._turn:
            if not self._channel.is_open:
                self._connect(self._deadline())

    def act(
        self,
        observation: Any,
        *,
        instruction: str | None = None,
        action_space: JSONDict | None = None,
    ) -> Any:
        """Send one observation, once, and return the server's chunk of actions."""
        inputs = self._mapping.fit(observation, instruction, self._wanted)
        request, channel = as_request(inputs, self._robot), self._channel
        with self._turn:
            deadline = self._deadline()
            if not channel.was_opened:
                self._connect(deadline)
            channel.send(request, deadline)
            try:
                return self._actions_in(channel.receive(deadline), action_space)
            except NoAnswerError:
                channel.close()  # Or the late answer would pass for the next one.
                raise

    def _greet(self, deadline: float) -> object:
        return self._channel.receive(deadline)

    def _example(self) -> JSONDict:
        wanted = self._wanted or likely_inputs(self._mapping.inputs)
        return {"observation": self._mapping.example(wanted)}
