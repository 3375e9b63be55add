"""The operations of a learned world model: `rollout`, and `encode` for one that predicts latents.

A value here is an array, or a dict of such values. Shapes are checked at every call, because a
wrong one would broadcast into a plausible error. Numbers are not: a rollout may diverge.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict, type_name
from worldforge_host.core.stacks import row_of, stacked
from worldforge_host.log.events import CallPayload
from worldforge_host.providers.requests import Operation, Settings


class RolloutResult(NamedTuple):
    """A world model's prediction for K action sequences over H steps. Unpredicted parts are None.

    `observation` and `latent` are arrays, or dicts of them, that begin with the axes (K, H).
    `reward` and the booleans `terminated` are (K, H). `samples` are S draws of the observation,
    (S, K, H, ...). If the model returns no `observation` beside them, it is their mean.
    """

    observation: Any = None
    reward: Any = None
    latent: Any = None
    samples: Any = None
    terminated: Any = None


_PARTS = set(RolloutResult._fields)


class RolloutSpec(NamedTuple):
    """A world model's `context` (observations it reads) and `stride` (actions per predicted step).

    The context's observations are `stride` steps apart, like the predicted ones.
    """

    context: int = 1
    stride: int = 1


class Rollout(Operation[RolloutResult]):
    """A world model's prediction from recent observations, for each of several action sequences."""

    name = method = capability = "rollout"
    input_fields = ("rollout_info",)
    keywords = ("past_actions", "instruction", "seed")
    settings = RolloutSpec()._asdict()
    is_standalone = is_logged_inline = True
    input_suite = "prediction"

    def checked(
        self, observations: object, actions: object, context: int, stride: int, **keywords: object
    ) -> JSONDict:
        for name, leaf in _leaves(observations, "observations"):
            if (shape := _shape(leaf, name))[:1] != (context,):
                raise WorldForgeError(
                    f"{name} must begin with an axis of {context}, the model's context, "
                    f"not have the shape {shape}"
                )
        shape = _shape(actions, "actions")
        if len(shape) < 2 or 0 in shape or shape[1] % stride:
            raise WorldForgeError(
                f"actions must have the shape (sequences, steps, ...), with steps a multiple of "
                f"the model's stride, {stride}, not {shape}"
            )
        sizes = {"context": context, "stride": stride}
        return {"observations": observations, "actions": actions, **sizes, **keywords}

    def bind(self, method: Callable[..., object], arguments: JSONDict) -> "partial[object]":
        named = {key: arguments[key] for key in self.keywords if key in arguments}
        return partial(method, arguments["observations"], arguments["actions"], **named)

    def accept(self, returned: object) -> RolloutResult:
        assert isinstance(returned, Mapping)
        parts = {key: _predicted(part, key) for key, part in returned.items() if part is not None}
        if not parts.keys() & {"observation", "latent", "samples"}:
            raise WorldForgeError("it must hold an observation or a latent, or samples")
        return RolloutResult(**parts)

    def answer(self, returned: object, arguments: JSONDict) -> RolloutResult:
        observations = arguments["observations"]
        if isinstance(returned, RolloutResult):
            returned = returned._asdict()
        is_labelled = _is_labelled(returned, observations)
        if not is_labelled:
            _refuse_unknown_keys(returned, observations)
        result = self.accept(returned if is_labelled else {"observation": returned})
        observations, leading = self._expected(arguments)
        if result.observation is not None:
            _require_like(result.observation, observations, leading, "observation")
        if result.latent is not None:
            _require_leading(result.latent, leading, "latent")
        if result.samples is not None:
            _require_samples(result.samples, observations, leading)
            if result.observation is None:
                result = result._replace(observation=_mapped(_mean_draw, result.samples))
        if result.reward is not None:
            result = result._replace(reward=_per_step(result.reward, leading, "reward"))
        if result.terminated is not None:
            result = result._replace(terminated=_end_flags(result.terminated, leading))
        return result

    def _expected(self, arguments: JSONDict) -> tuple[Any, tuple[int, ...]]:
        """Return one start's observations, and the axes that each part of an answer begins with."""
        sequences, steps = arguments["actions"].shape[:2]
        return arguments["observations"], (sequences, steps // arguments["stride"])

    def encode(self, result: RolloutResult) -> JSONDict:
        return {key: part for key, part in result._asdict().items() if part is not None}

    def decode(self, response: JSONDict, payload: CallPayload) -> RolloutResult:
        return self.accept(response)

    def example(self, provider: str, inputs: JSONDict) -> JSONDict:
        info = _given(inputs, "observations", "actions")
        texts = {key: info[key] for key in ("instruction", "seed") if key in info}
        arrays = ("observations", "actions", "past_actions")
        return texts | {key: _as_input(info[key], key) for key in arrays if key in info}

    def from_sample(self, sample: JSONDict, settings: Settings) -> JSONDict:
        """Resize a sample, which has a context and a stride of 1, by repeating its values."""
        context, stride = RolloutSpec(**settings)
        actions = sample["actions"]
        return sample | {
            "observations": _mapped(lambda leaf: leaf.repeat(context, 0), sample["observations"]),
            "actions": actions.repeat(stride, 1),
            "past_actions": actions[0, :1].repeat((context - 1) * stride, 0),
        }


class RolloutBatch(Rollout):
    """`rollout` from several starts. Each argument, and the answer, has a first axis of starts."""

    name = method = "rollout_batch"
    companion_of = "rollout"

    def checked(
        self, observations: object, actions: object, context: int, stride: int, **keywords: object
    ) -> JSONDict:
        _count({"observations": observations, "actions": actions})
        first = super().checked(row_of(observations, 0), row_of(actions, 0), context, stride)
        return first | {"observations": observations, "actions": actions, **keywords}

    def _expected(self, arguments: JSONDict) -> tuple[Any, tuple[int, ...]]:
        starts, sequences, steps = arguments["actions"].shape[:3]
        leading = (starts, sequences, steps // arguments["stride"])
        return row_of(arguments["observations"], 0), leading

    def example(self, provider: str, inputs: JSONDict) -> JSONDict:
        return _as_batch(super().example(provider, inputs))

    def from_sample(self, sample: JSONDict, settings: Settings) -> JSONDict:
        return _as_batch(super().from_sample(sample, settings))


def _as_batch(arguments: JSONDict) -> JSONDict:
    return {
        key: [value] if key in ("instruction", "seed") else stacked([value])
        for key, value in arguments.items()
    }


class Encode(Operation[Any]):
    """A latent for each of several observations, in the space in which `rollout` predicts."""

    name = method = "encode"
    capability = companion_of = "rollout"
    input_fields = ("rollout_info",)
    is_standalone = is_logged_inline = True
    input_suite = "prediction"

    def checked(self, observations: object) -> JSONDict:
        _count(observations)
        return {"observations": observations}

    def bind(self, method: Callable[..., object], arguments: JSONDict) -> "partial[object]":
        return partial(method, arguments["observations"])

    def accept(self, returned: object) -> Any:
        return _predicted(returned, "latent")

    def answer(self, returned: object, arguments: JSONDict) -> Any:
        latent = self.accept(returned)
        _require_leading(latent, (_count(arguments["observations"]),), "latent")
        return latent

    def encode(self, result: Any) -> JSONDict:
        return {"latent": result}

    def decode(self, response: JSONDict, payload: CallPayload) -> Any:
        return self.accept(response["latent"])

    def example(self, provider: str, inputs: JSONDict) -> JSONDict:
        observations = _given(inputs, "observations")["observations"]
        return {"observations": _as_input(observations, "observations")}

    def from_sample(self, sample: JSONDict, settings: Settings) -> JSONDict:
        return {"observations": sample["observations"]}


def _is_labelled(returned: object, observations: object) -> bool:
    """Tell a dict of the parts of a `RolloutResult` from a predicted dict observation.

    Goal environments have a key `observation` of their own.
    """
    if not isinstance(returned, Mapping) or not returned.keys() <= _PARTS:
        return False
    if not isinstance(observations, Mapping) or returned.keys() != observations.keys():
        return True
    return any(
        isinstance(returned[key], Mapping) and not isinstance(observations[key], Mapping)
        for key in returned
    )


def _refuse_unknown_keys(returned: object, observations: object) -> None:
    """Name the stray key of a dict that cannot be a predicted observation."""
    own = observations.keys() if isinstance(observations, Mapping) else set()
    if isinstance(returned, Mapping) and (not own or returned.keys() & _PARTS - own):
        for key in returned:
            if key not in _PARTS | own:
                raise WorldForgeError(
                    f"it has the unknown key {key!r}. Return only observation, latent, reward, "
                    "samples and terminated"
                )


def _predicted(value: Any, name: str) -> Any:
    # With two action sequences, (mean, deviation) would pass for their two predictions.
    if isinstance(value, tuple):
        raise WorldForgeError(
            f"{name} must be an array or a dict of arrays, not a tuple. Return only the "
            "prediction, or from rollout() a dict with observation, latent and reward"
        )
    return _numbers(value, name)


def _numbers(value: Any, name: str) -> Any:
    """Copy into NumPy arrays. A list may hold arrays or tensors, such as one for each sequence."""
    import numpy as np

    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return value.copy()
    if isinstance(value, Mapping) and value:
        return {key: _numbers(item, f"{name}[{key!r}]") for key, item in value.items()}
    from worldforge_host.core.arrays import as_array

    try:
        is_list = isinstance(value, list | tuple)
        array = np.array([_numbers(item, name) for item in value] if is_list else as_array(value))
    except (TypeError, ValueError, RuntimeError, WorldForgeError):
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise WorldForgeError(
            f"{name} must be a regular array or tensor of numbers, or a dict of those, "
            f"not {type_name(value)}"
        )
    return array


def _per_step(value: Any, leading: tuple[int, ...], name: str) -> Any:
    if getattr(value, "shape", None) not in (leading, (*leading, 1)):
        raise WorldForgeError(f"{name} must be {leading}, not {_form(value)}")
    return value.reshape(leading)


def _end_flags(value: Any, leading: tuple[int, ...]) -> Any:
    flags = _per_step(value, leading, "terminated")
    # As a boolean, a probability of 0.01 would end every episode.
    if ((flags != 0) & (flags != 1)).any():
        raise WorldForgeError("terminated must hold booleans. Compare a probability with 0.5")
    return flags.astype(bool)


def _require_samples(samples: Any, given: Any, leading: tuple[int, ...]) -> None:
    name, first = next(_leaves(samples, "samples"))
    if first.shape[1 : 1 + len(leading)] != leading or len(first) < 2:
        raise WorldForgeError(
            f"{name} must be (S, {', '.join(map(str, leading))}, ...), with S of 2 or more "
            f"draws, not {first.shape}"
        )
    _require_like(samples, given, (len(first), *leading), "samples")


def _mean_draw(draws: Any) -> Any:
    import numpy as np

    with np.errstate(invalid="ignore", over="ignore"):  # A rollout may diverge.
        return draws.mean(axis=0)


def _require_like(predicted: Any, given: Any, leading: tuple[int, ...], name: str) -> None:
    if isinstance(given, Mapping):
        if not isinstance(predicted, Mapping) or predicted.keys() != given.keys():
            raise WorldForgeError(f"{name} must be {_form(given)}, not {_form(predicted)}")
        for key, item in given.items():
            _require_like(predicted[key], item, leading, f"{name}[{key!r}]")
    elif getattr(predicted, "shape", None) != (wanted := (*leading, *given.shape[1:])):
        raise WorldForgeError(
            f"{name} must be {wanted}, for {leading[-2]} action sequences of {leading[-1]} "
            f"predicted steps, not {_form(predicted)}"
        )


def _require_leading(value: Any, leading: tuple[int, ...], name: str) -> None:
    for inner, leaf in _leaves(value, name):
        if leaf.shape[: len(leading)] != leading or not leaf.size:
            wanted = ", ".join(map(str, leading))
            raise WorldForgeError(f"{inner} must be ({wanted}, ...), not {leaf.shape}")


def _count(observations: object) -> int:
    counts = {_shape(leaf, name)[:1] for name, leaf in _leaves(observations, "observations")}
    if len(counts) != 1 or counts & {(), (0,)}:
        raise WorldForgeError("observations must be stacked on a first axis of one length")
    return counts.pop()[0]


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(item, f"{name}[{key!r}]")
    else:
        yield name, value


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _mapped(change, item) for key, item in value.items()}
    return change(value)


def _shape(value: Any, name: str) -> tuple[int, ...]:
    if not hasattr(value, "shape"):
        checks.refuse(name, "an array or a tensor", value)
    return tuple(value.shape)


def _form(value: Any) -> str:
    return f"a dict with the keys {list(value)}" if isinstance(value, Mapping) else str(value.shape)


def _given(inputs: JSONDict, *keys: str) -> JSONDict:
    info: JSONDict = inputs["rollout_info"]
    if missing := [key for key in keys if key not in info]:
        raise WorldForgeError(f"rollout_info needs the key {missing[0]!r}")
    return info


def _as_input(value: Any, name: str) -> Any:
    """Convert lists from an input file to arrays. Arrays and tensors stay as they are."""
    return _mapped(lambda leaf: leaf if hasattr(leaf, "shape") else _numbers(leaf, name), value)
