"""An `.npz` with a row for each step, as D4RL has it. `numpy.savez` would hold it all in memory."""

import json
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from numpy.lib import format as npy

from worldforge_host.exporting.dataset import ChosenEpisodes
from worldforge_host.exporting.trajectories import Trajectory, outcomes_of


def write_npz(dataset: ChosenEpisodes, path: Path) -> None:
    """A zip takes one member at a time, so each array first grows in a file of its own."""
    files: dict[str, IO[bytes]] = {}

    def append(key: str, rows: Sequence[Any] | np.ndarray[Any, Any]) -> None:
        form = dataset.forms.get(key.removeprefix("next_")) or np.asarray(rows[0])
        if key not in files:
            files[key] = stack.enter_context(TemporaryFile(dir=path.parent))  # noqa: SIM115
            shape = (dataset.step_count, *form.shape)
            header = {"descr": form.dtype.str, "fortran_order": False, "shape": shape}
            npy.write_array_header_1_0(files[key], header)
        files[key].writelines(np.asarray(row, form.dtype).tobytes() for row in rows)

    def add(trajectory: Trajectory) -> None:
        for key, rows in (trajectory.columns | outcomes_of(trajectory.steps)).items():
            append(key, rows)
        for key, final in trajectory.final.items() if dataset.has_final else ():
            append(f"next_{key}", [*trajectory.columns[key][1:], final])
        append("episode_starts", np.arange(len(trajectory.steps)) == 0)

    with ExitStack() as stack, ZipFile(path, "x", ZIP_DEFLATED, compresslevel=1) as archive:
        dataset.each(add)
        for key, file in files.items():
            with file, archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                file.seek(0)
                shutil.copyfileobj(file, member)
        with archive.open("worldforge.npy", "w", force_zip64=True) as member:
            np.save(member, json.dumps(dataset.provenance))
