"""Imports whichever `libero` is installed, without a prompt, and finds its tasks and files."""

import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from numpy.typing import NDArray
from packaging.version import Version

from worldforge_host import WorldForgeError, prepare_rendering

_NEWEST_MUJOCO = Version("3.3.2")
_ASSETS = ("articulated_objects", "scenes", "stable_hope_objects", "stable_scanned_objects")


class Task(NamedTuple):
    """One of a benchmark's tasks. `number` is LIBERO's `task_id`."""

    benchmark: Any
    number: int
    name: str
    instruction: str
    definition: str

    def start_states(self) -> NDArray[Any]:
        """Read the published start states: each is a time, `qpos` and `qvel`."""
        # They are pickled NumPy arrays, which the makers' code cannot load from torch 2.6 on.
        unrestricted = _variable("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
        with unrestricted, warnings.catch_warnings(action="ignore"):
            states: NDArray[Any] = self.benchmark.get_task_init_states(self.number)
        return states


def tasks_of(benchmark_name: str) -> list[Task]:
    """Return the tasks of a benchmark, such as `libero_spatial`, in LIBERO's order."""
    libero = _libero()
    with redirect_stdout(io.StringIO()):
        benchmark = libero.benchmark.get_benchmark_dict()[benchmark_name]()
        folder = Path(libero.get_libero_path("bddl_files"))
    return [
        Task(benchmark, n, one.name, one.language, str(folder / one.problem_folder / one.bddl_file))
        for n, one in enumerate(benchmark.tasks)
    ]


def check_mujoco() -> None:
    """Refuse a MuJoCo on which published scores are known not to hold."""
    if Version(installed := version("mujoco")) > _NEWEST_MUJOCO:
        raise WorldForgeError(
            f"MuJoCo {installed} changes LIBERO's score: from 3.3.3 the floors are darker, and "
            f"from 3.4.0 a task starts wrongly. Run `pip install 'mujoco<={_NEWEST_MUJOCO}'`, or "
            "set the suite's option accept_mujoco=true"
        )


def check_files(tasks: list[Task]) -> None:
    """Refuse an installation that lacks a task or the 3D assets. hf-libero downloads those now."""
    libero = _libero()
    with redirect_stdout(sys.stderr):
        find = getattr(libero, "get_assets_path", lambda: libero.get_libero_path("assets"))
        assets = Path(find())
    if lacking := [name for name in _ASSETS if not (assets / name).is_dir()]:
        raise WorldForgeError(
            f"LIBERO's assets are missing: {assets} has no {lacking[0]}. hf-libero downloads them "
            "from the Hugging Face data set lerobot/libero-assets. Without a connection, copy that "
            "data set, or the folder libero/libero/assets of the makers' repository, to that place"
        )
    if lacking := [task.definition for task in tasks if not Path(task.definition).is_file()]:
        raise WorldForgeError(f"LIBERO has no file {lacking[0]}. Check LIBERO_CONFIG_PATH")


@cache
def _libero() -> Any:
    prepare_rendering()  # robosuite loads OpenGL even if nothing is drawn.
    try:
        with (
            _attribute(sys, "stdin", io.StringIO("n\n")),  # The first import asks a question.
            _attribute(logging.getLogger("robosuite_logs"), "disabled", True),
            redirect_stdout(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
        ):
            if "LIBERO_CONFIG_PATH" not in os.environ and "libero.libero" not in sys.modules:
                _import_without_config()
            import libero.libero.benchmark
            import libero.libero.envs
    except ModuleNotFoundError as error:
        raise WorldForgeError(
            f"LIBERO needs the module {error.name}. Install that, or get all that LIBERO needs "
            "with `pip install './plugins/suite-libero[hf]'` in a clone of the host"
        ) from error
    except (ImportError, AttributeError, OSError) as error:
        raise WorldForgeError(
            f"LIBERO cannot be imported: {error}. It needs libGL, and OSMesa or EGL as "
            "MUJOCO_GL says: on Debian, install libgl1, libglib2.0-0 and libosmesa6"
        ) from error
    return libero.libero


def _import_without_config() -> None:
    """Make LIBERO use its own files, and not the paths in a config in the home folder.

    That config may be another installation's, and shards would race to write it. It would also
    count as an input of the run, which differs from one machine to the next.
    """
    with TemporaryDirectory() as folder, _variable("LIBERO_CONFIG_PATH", folder):
        from libero import libero
    libero.get_libero_path = lambda query_key: libero.get_default_path_dict()[query_key]


@contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    """Set one variable for a while. Those that a library sets meanwhile stay."""
    before, os.environ[name] = os.environ.get(name), value
    try:
        yield
    finally:
        os.environ.pop(name)
        os.environ.update({} if before is None else {name: before})


@contextmanager
def _attribute(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
