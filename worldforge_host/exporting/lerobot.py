"""A LeRobot data set, written by LeRobot. Frames are PNG images, as a video would change them."""

import json
import logging
from pathlib import Path
from typing import Any

import datasets  # type: ignore[import-not-found]
import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.exporting.dataset import ChosenEpisodes, ColumnForm
from worldforge_host.exporting.trajectories import ACTIONS, Trajectory

_OUTCOMES = {"reward": "float64", "done": "bool", "terminated": "bool", "truncated": "bool"}


def write_lerobot(dataset: ChosenEpisodes, path: Path, fps: int) -> None:
    """LeRobot has a row for each action, and so no place for an episode's final observation."""
    keys = {_name_of(key, form): key for key, form in dataset.forms.items()}
    if len(keys) < len(dataset.forms):
        raise WorldForgeError(f"LeRobot would have one name for two of {', '.join(dataset.forms)}")
    features = {name: _feature_of(dataset.forms[key]) for name, key in keys.items()}
    for name, dtype in _OUTCOMES.items():
        features[f"next.{name}"] = {"dtype": dtype, "shape": (1,), "names": None}
    datasets.disable_progress_bars()
    logging.getLogger("lerobot.datasets.image_writer").addFilter(_raise_errors)
    written = LeRobotDataset.create(
        f"local/{path.name}",
        fps,
        features,
        root=path,
        robot_type=dataset.caveat or None,  # LeRobot merges no data sets that differ in this.
        use_videos=False,
        video_backend="pyav",
    )

    def add(trajectory: Trajectory) -> None:
        _, steps, columns, _, instruction = trajectory
        rows: dict[str, Any] = {name: columns[key] for name, key in keys.items()}
        rows |= {"next.reward": steps.rewards, "next.done": steps.terminated | steps.truncated}
        rows |= {"next.terminated": steps.terminated, "next.truncated": steps.truncated}
        for step in range(len(steps)):
            frame = {name: _cell(rows[name][step], one) for name, one in features.items()}
            written.add_frame(frame | {"task": instruction or ""})
        written.save_episode()

    try:
        dataset.each(add)
    finally:  # Otherwise it writes when it is collected, into a folder that was removed.
        written.finalize()
    (path / "meta/worldforge.json").write_text(json.dumps(dataset.provenance, indent=2))


def _is_picture(form: ColumnForm) -> bool:
    """LeRobot would take a height of 3 for the channels."""
    return form.dtype == np.uint8 and form.shape[2:] == (3,) and form.shape[0] not in (1, 3)


def _name_of(key: str, form: ColumnForm) -> str:
    group, _, part = key.replace("/", ".").partition(".")
    if group == ACTIONS:
        return f"action.{part}" if part else "action"
    if part.startswith("observation."):
        return part
    if _is_picture(form):
        return f"observation.images.{part}" if part else "observation.image"
    return f"observation.{part or 'state'}"


def _feature_of(form: ColumnForm) -> JSONDict:
    if _is_picture(form):
        return {"dtype": "image", "shape": form.shape, "names": ["height", "width", "channels"]}
    dtype = "string" if form.dtype.kind == "U" else form.dtype.name
    if form.shape:
        return {"dtype": dtype, "shape": form.shape, "names": None}
    return {"dtype": dtype, "shape": (1,), "names": None, "info": {"is_scalar": True}}


def _cell(row: Any, feature: JSONDict) -> Any:
    if feature["dtype"] == "string":
        return str(row)
    dtype = None if feature["dtype"] == "image" else feature["dtype"]
    return np.asarray(row, dtype).reshape(feature["shape"])


def _raise_errors(record: logging.LogRecord) -> bool:
    """LeRobot only logs that it could not write a frame, and would go on with a part of it."""
    if record.levelno >= logging.ERROR:
        raise OSError(record.getMessage())
    return True
