"""Running `wf` as a user does: in a process of its own."""

import ctypes
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from support.logs import tamper

WF = str(Path(sys.executable).with_name("wf"))
REPOSITORY = Path(__file__).parents[2]
FAKES = Path(__file__).with_name("fakes.py")


class Finished(NamedTuple):
    code: int
    raw: bytes
    errors: str

    @property
    def text(self):
        return self.raw.decode()

    @property
    def json(self):
        return json.loads(self.raw)


def wf(*arguments, expect=0, env=None, **options):
    done = subprocess.run(
        [WF, *map(str, arguments)],
        capture_output=True,
        env=os.environ | (env or {}),
        timeout=120,
        **options,
    )
    finished = Finished(done.returncode, done.stdout, done.stderr.decode(errors="replace"))
    assert finished.code == expect, finished.errors
    assert "Traceback" not in finished.errors or "--debug" in arguments, finished.errors
    return finished


def start_wf(*arguments):
    pipe = subprocess.PIPE
    return subprocess.Popen([WF, *map(str, arguments)], stdout=pipe, stderr=pipe, text=True)


def fake(name):
    return f"{FAKES}:{name}"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def obey_permissions():
    """As a `preexec_fn`: give up root's right to ignore file permissions."""
    if os.geteuid() == 0:
        drop_from_bounding_set, dac_override = 24, 1
        assert ctypes.CDLL(None).prctl(drop_from_bounding_set, dac_override, 0, 0, 0) == 0


def new_run(*arguments, **options):
    """Run a command that starts a run, and return the run's id."""
    return re.search(r"^run (\S+)$", wf(*arguments, **options).errors, re.MULTILINE)[1]


def cut_short(*command, last_seq=4, **options):
    """Leave what a kill would have left."""
    run_id = new_run(*command, **options)
    tamper(f"DELETE FROM events WHERE run_id = '{run_id}' AND seq > {last_seq}")
    return run_id


def timed(name):
    return f"{FAKES.with_name('timed.py')}:{name}"


def trial(name):
    return f"{FAKES.with_name('trials.py')}:{name}"
