"""Asks a policy for the next actions of a wave's episodes, by whichever method it has."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any

import attrs
import numpy as np

from worldforge_host.core.errors import CannotBatchError, CannotRunError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.core.stacks import rows_of, stacked
from worldforge_host.log.journal import Scope
from worldforge_host.providers.operations import ACT, ACT_BATCH, POLICY
from worldforge_host.providers.requests import Operation
from worldforge_host.running.spaces import ActionSpace, BadActionError, Checked
from worldforge_host.suites.scenarios import EvaluationContext

_SEED_STRIDE = 7919


@attrs.define(eq=False, on_setattr=attrs.setters.NO_OP)
class Slot:
    """The policy's side of one episode in a wave. `seen` is its observation for step `step`."""

    context: EvaluationContext
    scope: Scope
    space: ActionSpace
    instruction: str | None
    chunk_steps: int | None
    function: Callable[[Any], Any] | None
    seen: Any = None
    step: int = 0
    _first_seed: int = attrs.field(init=False)

    @_first_seed.default
    def _derive_first_seed(self) -> int:
        # With the environment's own seed, a policy could rebuild the start instead of seeing it.
        return int.from_bytes(sha256(f"policy:{self.context.seed}".encode()).digest()[:4])

    @property
    def seed(self) -> int:
        return (self._first_seed + _SEED_STRIDE * self.step) % 2**32


class PolicyCaller:
    """Gets actions from the suite's own `policy` function, which may call the provider.

    Subclasses call a provider's method directly. Calls are logged in `scope`.
    """

    def __init__(self, slots: Sequence[Slot]) -> None:
        self.scope = slots[0].scope

    def ask(self, playing: Sequence[Slot]) -> Sequence[Any]:
        """Return an answer for each slot."""
        self.scope.last_call = None
        return [slot.function(slot.seen) for slot in playing if slot.function]

    def actions_in(self, answer: Any, slot: Slot, most: int | None) -> Sequence[Checked]:
        return slot.space.actions_in(answer, most)


class _ByCall(PolicyCaller):
    """Finds the provider, its keywords and the log once, for all the steps of a wave."""

    operation: Operation[Any]

    def __init__(self, slots: Sequence[Slot]) -> None:
        super().__init__(slots)
        first, name = slots[0], self.operation.name
        session = first.context.forge.session
        self._recorder = session.recorder
        self._provider = provider = session.providers.get(first.context.provider)
        self._named = provider.keywords.get(name, {})
        self._shared = _shared_keywords(first)
        is_told = "chunk_steps" in self._named
        if first.chunk_steps and not is_told and provider.queues_answers_to(name):
            raise CannotRunError(
                f"the suite's chunk_steps would have no effect on {provider.name!r}, which keeps "
                f"its own queue of actions. Leave it out, or let {name}() name chunk_steps"
            )

    def _keywords(self, instruction: object, seed: object) -> JSONDict:
        offered = {"instruction": instruction, "seed": seed, **self._shared}
        return self._provider.keywords_among(self.operation, offered)

    def _call(self, arguments: JSONDict) -> Any:
        request = self.operation.request_at_once(arguments)
        return self._recorder.call(self._provider, request, self.scope)


class _ByAct(_ByCall):
    operation = ACT

    def __init__(self, slots: Sequence[Slot]) -> None:
        super().__init__(slots)
        self._act = self._recorder.bind_act(self.scope, self._provider)

    def ask(self, playing: Sequence[Slot]) -> Sequence[Any]:
        (slot,) = playing
        if not self._named:
            return (self._act(slot.seen),)
        keywords = self._keywords(slot.instruction, slot.seed)
        return (self._call({"observation": slot.seen, **keywords}),)


class _ByActBatch(_ByCall):
    operation = ACT_BATCH

    def __init__(self, slots: Sequence[Slot]) -> None:
        super().__init__(slots)
        self.scope = attrs.evolve(self.scope, episode=None, batched_provider=None)
        # A provider with a memory finds each episode in the same row throughout.
        self._fixed_rows = slots if self._provider.has_memory else None
        differing = {
            name
            for slot in slots[1:]
            for name, value in _shared_keywords(slot).items()
            if value != self._shared[name]
        }
        for name in differing.intersection(self._named):
            raise CannotBatchError(f"the episodes of a wave differ in their {name}")
        self._has_one_space, self._is_checked = "action_space" not in differing, False

    def ask(self, playing: Sequence[Slot]) -> Sequence[Any]:
        slots = self._fixed_rows or playing
        arguments = {"observations": stacked([slot.seen for slot in slots])}
        if self._named:
            instructions, seeds = [slot.instruction for slot in slots], [one.seed for one in slots]
            arguments |= self._keywords(instructions, seeds)
        self.scope.episodes = [slot.scope.episode or 0 for slot in slots]
        stack = self._call(arguments)
        self._is_checked = self._has_one_space and slots[0].space.holds_each_row(stack)
        answers = rows_of(stack)
        if len(slots) == len(playing):
            return answers
        by_slot = dict(zip(slots, answers, strict=True))
        return [by_slot[slot] for slot in playing]

    def actions_in(self, answer: Any, slot: Slot, most: int | None) -> Sequence[Checked]:
        is_ready = self._is_checked and type(answer) is np.ndarray  # A scalar's row is no array.
        return ((answer, False),) if is_ready else super().actions_in(answer, slot, most)


class _BySelectActions(_ByCall):
    operation = POLICY

    def ask(self, playing: Sequence[Slot]) -> Sequence[Any]:
        (slot,) = playing
        space = self._shared["action_space"]
        info: JSONDict = {"observation": slot.seen, "seed": slot.seed, "action_space": space}
        if slot.instruction is not None:
            info["instruction"] = slot.instruction
        return (self._call({"info": info}),)

    def actions_in(self, answer: Any, slot: Slot, most: int | None) -> Sequence[Checked]:
        chunk = []
        for action in answer.actions[:most]:
            if action.kind != "control" or "values" not in action.parameters:
                raise BadActionError(
                    f"the action must be Action.control(values), not {action.to_json()[:200]}"
                )
            chunk.append(slot.space.check_controls(action.parameters["values"]))
        return chunk


def caller_for(slots: Sequence[Slot]) -> PolicyCaller:
    """Prefer `act` for one environment, then `act_batch`, and then `select_actions`."""
    first = slots[0]
    if first.scope.batched_provider:
        if any(slot.function for slot in slots):
            raise CannotBatchError("the suite asks a function of its own, one episode at a time")
        return _ByActBatch(slots)
    if first.function:
        return PolicyCaller(slots)
    offered = first.context.forge.provider_operations(first.context.provider)
    kind = next((one for one in (_ByAct, _ByActBatch) if one.operation.name in offered), None)
    return (kind or _BySelectActions)(slots)


def _shared_keywords(slot: Slot) -> JSONDict:
    return {"action_space": slot.space.describe(), "chunk_steps": slot.chunk_steps}
