"""vla-eval's protocol: numbered messages, which a server works through in order."""

import itertools
import time
from functools import cached_property
from typing import Any, Unpack

from worldforge_host import (
    JSONDict,
    MappingOptions,
    ModelInput,
    ProviderError,
    ProviderEvent,
)
from worldforge_policy_client import NoAnswerError, ServerProvider
from worldforge_provider_vla_eval import libero
from worldforge_provider_vla_eval.observations import (
    BENCHMARK_CAMERAS,
    as_payload,
    check_camera_names,
    extras_of,
    has_order,
    in_order,
    inputs_of,
    with_camera_names,
)

_PROTOCOL_VERSION = 1
_HELLO = {"harness_version": "worldforge-provider-vla-eval", "protocol_version": _PROTOCOL_VERSION}


class VlaEvalProvider(ServerProvider):
    """A policy in a vla-eval model server. The README has the options."""

    _arrays_have_bytes_keys = False
    _text_input = "task_description"
    # A server with a `chunk_size` hands out a chunk action by action, and does not say so.
    queues_actions = True

    def __init__(
        self,
        *,
        host: str | None = None,
        port: int | None = None,
        task: dict[str, Any] | None = None,
        cameras: list[str] | None = None,
        stateless: bool = False,
        timeout_ms: int | None = None,
        model: str | None = None,
        **mapping: Unpack[MappingOptions],
    ) -> None:
        super().__init__(
            "vla-eval",
            host=host,
            port=port,
            timeout_ms=timeout_ms,
            stateless=stateless,
            model=model,
            **mapping,
        )
        self._task, self._cameras = task or {}, cameras
        self._numbers = itertools.count(1)
        self._is_in_episode = False
        self._is_answer_overdue = False

    def reset(self, seed: int | None = None) -> None:
        """End any episode on the server, and start one."""
        self._start_episode(seed, self._deadline())

    def act(
        self,
        observation: Any,
        *,
        instruction: str | None = None,
        action_space: JSONDict | None = None,
    ) -> Any:
        """Send one observation, once, and return the server's next actions as a chunk."""
        deadline = self._deadline()
        if is_libero := libero.is_libero(observation):
            libero.check_control(self._wishes, action_space)
            observation = libero.observation_for(observation)
        payload = self._payload(observation, instruction)
        if self._is_answer_overdue or not (self._is_in_episode and self._channel.was_opened):
            self._start_episode(None, deadline)
        reply = self._answer(self._send("observation", payload, deadline), "action", deadline)
        chunk = self._actions_in(reply, action_space)
        return libero.with_binary_gripper(chunk) if is_libero else chunk

    def _payload(self, observation: Any, instruction: str | None) -> JSONDict:
        described, named = self._inputs_for(observation), self._mapping.inputs
        extras = extras_of(described, named) if described else []
        inputs = self._mapping.fit(observation, instruction, described and described + extras)
        beside = {one.name: inputs.pop(one.name) for one in extras if one.name in inputs}
        payload = as_payload(inputs, () if described else named, is_guess=not (described or named))
        if self._cameras is not None or not has_order(described):
            payload["images"] = in_order(payload["images"], self._cameras)
        names = list(payload["images"])
        check_camera_names(self._metadata(), names, are_chosen=not has_order(described))
        return payload | beside

    def _inputs_for(self, observation: Any) -> list[ModelInput] | None:
        described, named = self._described, self._mapping.inputs
        if libero.is_libero(observation) and (described or not named):
            described = described or libero.usual_inputs(observation)
            described = libero.with_states(described, self._wishes, named)
        return described and with_camera_names(described, observation, named)

    @property
    def _wishes(self) -> JSONDict:
        return self._metadata().get("observation_params") or {}

    @cached_property
    def _described(self) -> list[ModelInput] | None:
        hello = self._metadata()
        try:
            return inputs_of(hello, self._mapping.inputs)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise self._channel.fault(f"describes its inputs wrongly: {error!r}") from None

    def _example(self) -> JSONDict:
        described = self._inputs_for(dict.fromkeys(BENCHMARK_CAMERAS.values()))
        wanted = described and described + extras_of(described, self._mapping.inputs)
        return {"observation": self._mapping.example(wanted)}

    def _greet(self, deadline: float) -> object:
        self._is_in_episode = self._is_answer_overdue = False
        hello = self._answer(self._send("hello", _HELLO, deadline), "hello", deadline)
        # A server accepts any version of ours, so the check falls to us.
        if (version := hello.get("protocol_version")) != _PROTOCOL_VERSION:
            raise self._channel.fault(
                f"speaks version {version!r} of the protocol, and only {_PROTOCOL_VERSION} is known"
            )
        return hello

    def _start_episode(self, seed: int | None, deadline: float) -> None:
        if self._is_answer_overdue and self._channel.is_open:
            self._let_finish(deadline)
        if not self._channel.is_open:
            self._connect(deadline)
        if self._is_in_episode:
            self._is_in_episode = False
            self._send("episode_end", {}, deadline)
        task = ({} if seed is None else {"seed": seed}) | self._task
        start = self._send("episode_start", {"task": task}, deadline)
        # A start is not acknowledged. The answer to a hello shows that it is done, without error.
        self._answer(self._send("hello", _HELLO, deadline), "hello", deadline, since=start)
        self._is_in_episode = True

    def _let_finish(self, deadline: float) -> None:
        """Give an overdue inference half of the time to end, as it may yet change the model."""
        halfway = (time.monotonic() + deadline) / 2
        try:
            self._answer(self._send("hello", _HELLO, halfway), "hello", halfway)
        except ProviderError as error:
            self._channel.close()
            message = f"an earlier request may still be running in this episode ({error})"
            self._emit_event(ProviderEvent(self.name, "reset", "reconnect", message=message))

    def _send(self, kind: str, payload: JSONDict, deadline: float) -> int:
        number = next(self._numbers)
        message = {"type": kind, "payload": payload, "seq": number, "timestamp": time.time()}
        self._channel.send(message, deadline)
        return number

    def _answer(
        self, number: int, kind: str, deadline: float, since: int | None = None
    ) -> dict[Any, Any]:
        """Wait for the answer to a message. Those from `since` on count if they are errors."""
        channel, first = self._channel, since or number
        while True:
            try:
                message = channel.receive(deadline)
            except NoAnswerError:
                self._is_answer_overdue = True
                raise
            seq, payload = message.get("seq"), message.get("payload")
            if type(seq) is not int or not isinstance(payload, dict) or not 0 <= seq <= number:
                raise channel.fault(f"sent a message that answers no request (seq {seq!r})")
            if message.get("type") == "error" and seq >= first:
                raise channel.refusal(str(payload.get("error")))
            if seq == number:
                break
            if time.monotonic() > deadline:
                raise channel.fault("sent only answers to earlier requests")
        self._is_answer_overdue = False
        if message.get("type") != kind:
            raise channel.fault(f"answered with {message.get('type')!r} in place of {kind!r}")
        return payload
