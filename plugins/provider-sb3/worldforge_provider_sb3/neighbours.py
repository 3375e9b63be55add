"""Finds the files that Stable-Baselines3 and its Zoo write beside a checkpoint."""

import re
from pathlib import Path
from typing import Any

import yaml

from worldforge_provider_sb3.statistics import Statistics, TrainingTrace

# The names that the Zoo's uploads and the library's examples use. They name no checkpoint.
_PLAIN_NAMES = ("vecnormalize.pkl", "vec_normalize.pkl")


class Neighbours:
    """The Zoo's config for a zip, if it has one, and the statistics that belong to the zip."""

    def __init__(self, checkpoint: Path) -> None:
        self._checkpoint = checkpoint
        self.config_file = _zoo_config_of(checkpoint)
        self._config = _read_config(self.config_file) if self.config_file else {}

    @property
    def unknown_wrappers(self) -> list[str]:
        """The wrappers that the Zoo put around the environment."""
        named = (self._config.get(key, "null") for key in ("env_wrapper", "vec_env_wrapper"))
        return [str(wrappers) for wrappers in named if wrappers and wrappers != "null"]

    @property
    def frame_stack(self) -> int | None:
        """The number of frames that the Zoo stacked."""
        count = str(self._config.get("frame_stack"))
        return int(count) if count.isdecimal() else None

    def is_normalised(self) -> bool | None:
        """Tell whether the Zoo normalised observations, or return `None` if no config says."""
        if "normalize" not in self._config:
            return None
        # It is a flag, a mapping, or the Python text of a dict.
        setting = str(self._config["normalize"]).lower()
        return setting not in ("false", "null") and not re.search(r"norm_obs\W+false", setting)

    def statistics_file(self, trace: TrainingTrace) -> Path | None:
        """Return the file that is named for this checkpoint, or else is proven to belong to it."""
        zipped = self._checkpoint
        if step := re.fullmatch(r"(.*)_(\d+_steps)", zipped.stem):
            of_step = zipped.with_name(f"{step[1]}_vecnormalize_{step[2]}.pkl")
            if of_step.is_file():
                return of_step
        if self.config_file and (of_run := self.config_file.with_name(_PLAIN_NAMES[0])).is_file():
            # The Zoo keeps one file for a run, and overwrites it until training ends.
            is_final = of_run.parent.name == zipped.stem
            if is_final or trace.is_as_old_as(Statistics.read(of_run)):
                return of_run
        files = filter(Path.is_file, map(zipped.with_name, _PLAIN_NAMES))
        return next((file for file in files if trace.ended_with(Statistics.read(file))), None)

    def other_statistics(self) -> list[Path]:
        """Return the files beside the Zoo's config or the checkpoint that look like statistics."""
        beside = filter(None, (self.config_file, self._checkpoint))
        return [file for one in beside for file in sorted(one.parent.glob("*vec*normalize*.pkl"))]


def _zoo_config_of(checkpoint: Path) -> Path | None:
    """The Zoo writes `ENV_1/ENV/config.yml`, beside `ENV_1/ENV.zip` and the run's other zips."""
    run = checkpoint.absolute().parent.name
    names = (checkpoint.stem, re.sub(r"_\d+(_[-0-9a-f]{36})?$", "", run))
    files = (checkpoint.parent / name / "config.yml" for name in names)
    return next((file for file in files if file.is_file() and _read_config(file)), None)


def _read_config(file: Path) -> dict[str, Any]:
    """Return the Zoo's `OrderedDict`. This loader builds only text, lists and dicts."""
    match yaml.load(file.read_bytes(), yaml.BaseLoader):
        case [list() as pairs]:
            return dict(pairs)
    return {}
