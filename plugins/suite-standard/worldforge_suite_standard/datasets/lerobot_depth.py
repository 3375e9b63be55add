"""LeRobot's depth maps, as float32 millimetres of the shape (height, width, 1)."""

import math
from typing import Any

import numpy as np

from worldforge_suite_standard.datasets.reader import Array

VIDEO_PIXEL_FORMAT = "gray12le"
_HIGHEST_CODE = 2**12 - 1
_DEFAULTS = {"depth_min": 0.01, "depth_max": 10.0, "shift": 3.5, "use_log": True}


def is_depth_map(feature: dict[str, Any]) -> bool:
    """Tell whether a feature is flagged as depth, in the new way or an old one."""
    notes = (feature.get("info") or {}) | (feature.get("video_info") or {})
    return bool(notes.get("is_depth_map") or notes.get("video.is_depth_map"))


def depth_of_images(images: Array, feature: dict[str, Any]) -> Array:
    """Images hold depth in the unit that it was recorded in."""
    is_in_metres = is_depth_map(feature) and (feature.get("info") or {}).get("depth_unit") == "m"
    return images.astype(np.float32) * (1000 if is_in_metres else 1)


def depth_of_video(codes: Array, feature: dict[str, Any]) -> Array:
    """A video holds 12-bit codes, spread over a range of metres evenly or by their logarithm."""
    info = feature.get("info") or {}
    low, high, shift, use_log = (
        default if info.get(f"video.{name}") is None else info[f"video.{name}"]
        for name, default in _DEFAULTS.items()
    )
    first, last = (math.log(end + shift) if use_log else end for end in (low, high))
    spread = codes[..., None].astype(np.float32) * ((last - first) / _HIGHEST_CODE) + first
    metres = np.clip(np.exp(spread) - shift if use_log else spread, low, high)
    return np.asarray(np.rint(metres * 1000).clip(0, 2**16 - 1), np.float32)
