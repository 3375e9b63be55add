"""Asking a provider for its next actions, through `act` or through `select_actions`."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from hashlib import sha256
from typing import Any

from worldforge_host.core.json_values import JSONDict
from worldforge_host.running.spaces import ActionSpace, BadActionError, Checked
from worldforge_host.suites.scenarios import EvaluationContext

# From an observation and the number of steps so far, to the actions to take next.
Ask = Callable[[Any, int], Sequence[Checked]]

_SEED_STRIDE = 7919


def asking_provider(
    context: EvaluationContext, space: ActionSpace, instruction: str | None, most: int | None
) -> Ask:
    """Return the way to ask the episode's provider. Of a chunk, the first `most` actions count."""
    forge, provider, description = context.forge, context.provider, space.describe()
    # With the environment's own seed, a policy could rebuild the start instead of seeing it.
    first_seed = int.from_bytes(sha256(f"policy:{context.seed}".encode()).digest()[:4])

    def by_act(observation: Any, step: int) -> Sequence[Checked]:
        seed = (first_seed + _SEED_STRIDE * step) % 2**32
        answer = forge.act(
            provider,
            observation,
            instruction=instruction,
            seed=seed,
            action_space=description,
            chunk_steps=most,
        )
        return space.actions_in(answer, most)

    def by_select_actions(observation: Any, step: int) -> Sequence[Checked]:
        seed = (first_seed + _SEED_STRIDE * step) % 2**32
        info: JSONDict = {"observation": observation, "seed": seed, "action_space": description}
        if instruction is not None:
            info["instruction"] = instruction
        chunk = []
        for action in forge.select_actions(provider, info=info).actions[:most]:
            if action.kind != "control" or "values" not in action.parameters:
                raise BadActionError(
                    f"the action must be Action.control(values), not {action.to_json()[:200]}"
                )
            chunk.append(space.check_controls(action.parameters["values"]))
        return chunk

    if "act" not in forge.provider_operations(provider):
        return by_select_actions
    built = forge.session.providers.get(provider)
    is_told = "chunk_steps" in built.keywords.get("act", ())
    if most is not None and not is_told and built.queues_answers_to("act"):
        _warn_of_queue(provider)
    return by_act


@cache
def _warn_of_queue(provider: str) -> None:
    logging.getLogger("worldforge").warning(
        "the suite's chunk_steps has no effect on %s, which keeps its own queue of actions "
        "and whose act() does not name chunk_steps",
        provider,
    )


def asking_function(policy: Callable[[Any], Any], space: ActionSpace, most: int | None) -> Ask:
    """Return the way to ask a suite's own function, which calls the provider as it sees fit."""
    return lambda observation, _: space.actions_in(policy(observation), most)
