"""Loading a checkpoint's pre- and post-processor, and refusing those that would do nothing."""

from typing import Any

from lerobot.configs.types import FeatureType, NormalizationMode
from lerobot.policies.factory import make_pre_post_processors
from lerobot.processor import NormalizerProcessorStep, UnnormalizerProcessorStep

from worldforge_host import Checkpoint, JSONDict, ProviderError
from worldforge_provider_lerobot.files import POSTPROCESSOR, PREPROCESSOR, steps_of

_MOVER, _RENAMER = "device_processor", "rename_observations_processor"


def load_processors(checkpoint: Checkpoint, config: Any) -> tuple[Any, Any]:
    """Return the pre- and the post-processor, for the config's device."""
    before, after = make_pre_post_processors(
        config,
        pretrained_path=str(checkpoint.folder),
        preprocessor_overrides=_overrides(steps_of(checkpoint, PREPROCESSOR), config.device),
        postprocessor_overrides=_overrides(steps_of(checkpoint, POSTPROCESSOR), "cpu"),
    )
    for step in (*after.steps, *before.steps):
        if names := _left_unscaled(step):
            raise ProviderError(
                f"the processors of {checkpoint.name} hold no statistics for {', '.join(names)}, "
                "so its actions would not be in real units. Save them again from "
                "`make_pre_post_processors(config, dataset_stats=...)`"
            )
    return before, after


def normaliser_in(before: Any) -> Any:
    """Return the pre-processor's normalising step, or None."""
    return next((step for step in before.steps if isinstance(step, NormalizerProcessorStep)), None)


def saved_renames(checkpoint: Checkpoint) -> dict[str, str]:
    """Return the `rename_map` of the training run: from the data set's names to the policy's."""
    steps = steps_of(checkpoint, PREPROCESSOR)
    renamers = (step for step in steps if step.get("registry_name") == _RENAMER)
    return dict(next(renamers, {}).get("config", {}).get("rename_map") or {})


def _overrides(steps: list[JSONDict], device: str) -> JSONDict:
    # Inputs arrive under the policy's names, so renaming them again could swap two cameras.
    wanted = {_MOVER: {"device": device}, _RENAMER: {"rename_map": {}}}
    # LeRobot refuses an override for a step that is not there.
    present = {step.get("registry_name") for step in steps}
    return {name: override for name, override in wanted.items() if name in present}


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
