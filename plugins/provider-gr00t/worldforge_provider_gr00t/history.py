"""An episode's latest observations, of which a model may want several."""

from collections import deque
from typing import Any

import numpy as np

from worldforge_host import JSONDict, WorldForgeError
from worldforge_provider_gr00t.modalities import Modalities


class History:
    """As in GR00T's own evaluation, the first observation stands in for those before it."""

    def __init__(self, modalities: Modalities) -> None:
        self._offsets = {
            f"{name}.{key}": modality.delta_indices
            for name, modality in (("video", modalities.video), ("state", modalities.state))
            for key in modality.keys
        }
        offsets = [offset for each in self._offsets.values() for offset in each]
        if (latest := max(offsets, default=0)) > 0:
            raise WorldForgeError(
                f"the model's delta_indices hold {latest}, a step that has not yet been observed"
            )
        self.reaches_back = min(offsets, default=0) < 0
        self._steps: deque[dict[str, Any]] = deque(maxlen=1 - min(offsets, default=0))

    def add(self, inputs: dict[str, Any]) -> None:
        """Keep copies, as an environment may write its next observation into the same arrays."""
        kept = {key: _as_step(key, inputs[key]) for key in self._offsets}
        self._steps.append(inputs | kept)

    def stacked(self) -> JSONDict:
        """Return the latest inputs, each array with an axis of the steps that the model wants."""
        now = len(self._steps) - 1
        return self._steps[now] | {
            key: np.stack([self._steps[max(now + offset, 0)][key] for offset in offsets])
            for key, offsets in self._offsets.items()
        }


def _as_step(key: str, value: Any) -> Any:
    return np.array(value) if key.startswith("video.") else np.array(value, np.float32).ravel()
