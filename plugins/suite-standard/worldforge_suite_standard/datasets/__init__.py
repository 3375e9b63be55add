"""Recorded episodes, read lazily and without torch: plain arrays, LeRobot and Minari."""

from worldforge_suite_standard.datasets.dataset import Dataset, Episode, Window
from worldforge_suite_standard.datasets.formats import open_dataset
from worldforge_suite_standard.datasets.reader import DatasetError

__all__ = ["Dataset", "DatasetError", "Episode", "Window", "open_dataset"]
