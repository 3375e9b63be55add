"""Loading a checkpoint's pre- and post-processor, and refusing those that would do nothing."""

import threading
from collections.abc import Callable
from typing import Any

from lerobot.configs.types import FeatureType, NormalizationMode
from lerobot.policies.factory import make_pre_post_processors
from lerobot.processor import NormalizerProcessorStep, UnnormalizerProcessorStep

from worldforge_host import Checkpoint, JSONDict, ProviderError
from worldforge_provider_lerobot.files import POSTPROCESSOR, PREPROCESSOR, steps_of

_MOVER = "device_processor"


def load_processors(checkpoint: Checkpoint, config: Any) -> tuple[Any, Any]:
    before, after = make_pre_post_processors(
        config,
        pretrained_path=str(checkpoint.folder),
        preprocessor_overrides=_moving_to(config.device, steps_of(checkpoint, PREPROCESSOR)),
        postprocessor_overrides=_moving_to("cpu", steps_of(checkpoint, POSTPROCESSOR)),
    )
    for step in (*after.steps, *before.steps):
        if names := _left_unscaled(step):
            raise ProviderError(
                f"the processors of {checkpoint.name} hold no statistics for {', '.join(names)}, "
                "so its actions would not be in real units. Save them again from "
                "`make_pre_post_processors(config, dataset_stats=...)`"
            )
    return _taking_turns(before), _taking_turns(after)


def _taking_turns(processor: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A step keeps its input on itself, so two threads at once would swap their observations."""
    lock = threading.Lock()

    def process(value: Any) -> Any:
        with lock:
            return processor(value)

    return process


def _moving_to(device: str, steps: list[JSONDict]) -> JSONDict:
    # LeRobot refuses an override for a step that is not there.
    is_moved = any(step.get("registry_name") == _MOVER for step in steps)
    return {_MOVER: {"device": device}} if is_moved else {}


def _left_unscaled(step: Any) -> list[str]:
    """Name what a step is set to scale, if it has statistics for none of it.

    LeRobot passes such values on unchanged. If only some lack them, it did so in training too.
    """
    if not isinstance(step, NormalizerProcessorStep | UnnormalizerProcessorStep):
        return []
    is_for_actions = isinstance(step, UnnormalizerProcessorStep)
    names = [
        name
        for name, feature in step.features.items()
        if (feature.type == FeatureType.ACTION) == is_for_actions
        and step.norm_map.get(feature.type) not in (None, NormalizationMode.IDENTITY)
    ]
    return [] if any(name in step.stats for name in names) else names
