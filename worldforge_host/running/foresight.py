"""Asks a run's world model what the next actions of a wave's episodes lead to."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs

from worldforge_host.core.errors import EnvironmentFailedError, ProviderError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.core.stacks import row_of, stacked
from worldforge_host.portable.generators import preserving_rng_state
from worldforge_host.providers.operations import ROLLOUT, ROLLOUT_BATCH
from worldforge_host.providers.requests import Operation
from worldforge_host.providers.rollouts import RolloutResult
from worldforge_host.running.policies import Slot

# Takes the places of some episodes in the wave, and the arguments of `rollout_batch` for those.
Predict = Callable[[Sequence[int], JSONDict], RolloutResult]
Foresee = Callable[[Sequence[Any], Sequence[Sequence[Any]], Predict], None]


def rollout_for(wave: Sequence[Slot], rows: Sequence[int], arguments: JSONDict) -> RolloutResult:
    """Ask the model with its own random state, so that the policy draws as in a real episode."""
    if (own := wave[0].scope.simulator_state) is None:
        return _rollout(wave, rows, arguments)
    with preserving_rng_state(), own:
        result = _rollout(wave, rows, arguments)
    if not own.has_drawn:  # Swapping the states costs several steps.
        for slot in wave:
            slot.scope.simulator_state = None
    return result


def _rollout(wave: Sequence[Slot], rows: Sequence[int], arguments: JSONDict) -> RolloutResult:
    """Make one call of `rollout_batch`, or else one of `rollout` for each row."""
    slots, context = [wave[row] for row in rows], wave[0].context
    offered = context.forge.provider_operations(str(context.simulator))
    if wave[0].scope.batched_provider and ROLLOUT_BATCH.name in offered:
        episodes = [slot.scope.episode for slot in slots]
        return _call(wave, ROLLOUT_BATCH, arguments, episode=None, episodes=episodes)
    results = [
        _call(wave, ROLLOUT, row_of(arguments, place), episode=slot.scope.episode)
        for place, slot in enumerate(slots)
    ]
    return RolloutResult(**stacked(list(map(ROLLOUT.encode, results))))


def _call(
    wave: Sequence[Slot], operation: Operation[RolloutResult], arguments: JSONDict, **labels: Any
) -> RolloutResult:
    session, name = wave[0].context.forge.session, str(wave[0].context.simulator)
    # A scope of its own, so that the policy's call stays the one that the steps cite.
    model, scope = session.providers.get(name), attrs.evolve(wave[0].scope, **labels)
    try:
        request = model.request(operation, arguments, is_sent_at_once=True)
        return session.recorder.call(model, request, scope)
    except Exception as error:
        for slot in wave:
            slot.scope.fault = slot.scope.fault or scope.fault
        if isinstance(error, ProviderError) or error is scope.last_provider_error:
            raise EnvironmentFailedError(f"the world model {name!r} failed: {error}") from error
        raise
