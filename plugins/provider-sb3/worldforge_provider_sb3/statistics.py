"""`VecNormalize`'s statistics, and what a model shows of having been trained with some."""

import copy
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecNormalize

from worldforge_host import WorldForgeError
from worldforge_provider_sb3.pickles import unpickle


def by_key(value: Any) -> Mapping[str | None, Any]:
    """Return the parts of an observation or of its space. A bare one has the key `None`."""
    return dict(value.items()) if isinstance(value, Mapping | spaces.Dict) else {None: value}


class Scale(NamedTuple):
    """The normalisation of one part of an observation."""

    mean: NDArray[Any]
    deviation: NDArray[Any]
    limit: float

    def __call__(self, rows: NDArray[Any]) -> NDArray[Any]:
        scaled: NDArray[Any] = (rows - self.mean) / self.deviation
        return scaled.clip(-self.limit, self.limit).astype(np.float32)


class Statistics:
    """A frozen copy of how a `VecNormalize` scales observations. Rewards are never scaled."""

    def __init__(self, wrapper: Any) -> None:
        moments = by_key(wrapper.obs_rms) if wrapper.norm_obs else {}
        self.scales = {
            key: Scale(one.mean.copy(), np.sqrt(one.var + wrapper.epsilon), wrapper.clip_obs)
            for key, one in moments.items()
        }
        # A wrapper starts at a count of 1e-4, and each observation adds 1.
        self.count = min((one.count for one in moments.values()), default=math.inf)
        self.last_raw = by_key(copy.deepcopy(vars(wrapper).get("old_obs")))

    @classmethod
    def read(cls, file: Path) -> "Statistics":
        """Load what `VecNormalize.save` wrote."""
        if not file.is_file():
            raise WorldForgeError(f"there is no file {file}")
        if type(wrapper := unpickle(file.read_bytes())) is not VecNormalize:
            raise WorldForgeError(f"{file} holds a {type(wrapper).__name__}, not a VecNormalize")
        return cls(wrapper)


class TrainingTrace:
    """The last observations of training, which a model keeps, and saves in its zip."""

    def __init__(self, attributes: Mapping[str, Any]) -> None:
        self._seen = copy.deepcopy(attributes.get("_last_obs"))
        self._raw = copy.deepcopy(attributes.get("_last_original_obs"))
        self._space = attributes["observation_space"]
        self._is_off_policy = "buffer_size" in attributes
        # The first reset gives an observation in each environment too.
        self._count = attributes.get("num_timesteps", 0) + (attributes.get("n_envs") or 0)

    def had_vecnormalize(self) -> bool | None:
        """Tell whether training ran under `VecNormalize`, or return `None` if nothing shows it."""
        if self._raw is None:
            return None if self._seen is None else False
        if not self._is_off_policy:
            return True
        if self._seen is None:
            return None
        # Off-policy algorithms always keep a raw observation, so only the values can tell.
        seen, raw = by_key(self._seen), by_key(self._raw)
        for key, space in by_key(self._space).items():
            has_left_bounds = _is_within(raw[key], space) and not _is_within(seen[key], space)
            if has_left_bounds or seen[key].dtype != raw[key].dtype:
                return True
        return None

    def is_as_old_as(self, statistics: Statistics) -> bool:
        """Tell whether the statistics have seen as many observations as the model."""
        return bool(abs(statistics.count - self._count) < 1)

    def ended_with(self, statistics: Statistics) -> bool:
        """Tell whether the statistics turn their own last observation into the model's."""
        seen = by_key(self._seen)
        if self._seen is None or seen.keys() != statistics.last_raw.keys():
            return False
        for key in statistics.scales or seen:
            if np.ndim(raw := statistics.last_raw[key]) != seen[key].ndim:
                return False
            scaled = statistics.scales[key](raw) if statistics.scales else raw
            # In a stack of frames, the newest comes last.
            newest = seen[key][tuple(slice(-size, None) for size in scaled.shape)]
            if not np.array_equal(newest, scaled):
                return False
        return True


def _is_within(rows: NDArray[Any], space: Any) -> bool:
    if not isinstance(space, spaces.Box) or rows.shape[1:] != space.shape:
        return False
    low, high = space.low, space.high
    # `VecFrameStack` puts its bounds in another order than its values, and pads with zeros.
    if low.ndim != 1 or _may_be_stacked(np.stack([low, high])):
        low, high = low.min(initial=0), high.max(initial=0)
    return bool(((low <= rows) & (rows <= high)).all())


def _may_be_stacked(bounds: NDArray[Any]) -> bool:
    """A stack of n frames repeats each bound n times in a row."""
    changes = np.flatnonzero((bounds[:, 1:] != bounds[:, :-1]).any(axis=0)) + 1
    return math.gcd(bounds.shape[1], *changes) > 1
