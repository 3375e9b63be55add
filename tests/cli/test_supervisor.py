"""However a plugin ends the process, `wf` does not exit 0 with a gate that was not judged."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.commands import WF, wait_until, wf
from support.habits import EVAL, SUITE, write_provider

pytestmark = pytest.mark.slow

GATED = (*EVAL, "--require", "score >= 2")


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("ctypes.CDLL(None).exit(0)", 3),
        ("ctypes.CDLL(None)._exit(0)", 3),
        ("os._exit(256)", 3),
        ("os.execvp('true', ['true'])", 3),
        ("os._exit(7)", 7),
        ("os.abort()", -signal.SIGABRT),
        ("atexit.register(os._exit, 0)", 1),
    ],
)
def test_a_provider_that_ends_the_process_passes_no_gate(ending, code):
    write_provider(on_import="import atexit, ctypes", on_call=ending)
    assert ("a plugin ended the process" in wf(*GATED, expect=code).errors) == (code in (3, 7))


def test_a_suite_that_exits_as_it_is_closed_passes_no_gate():
    write_provider()
    Path("s.py").write_text(f"{SUITE}\nimport sys\nsuite.close = sys.exit")
    assert "a plugin ended the command" in wf(*GATED, expect=3).errors


def test_a_signal_to_the_whole_group_interrupts_once():
    write_provider(on_call="open('waiting', 'w').close(), time.sleep(600)")
    with subprocess.Popen([WF, *EVAL], stdout=subprocess.PIPE, start_new_session=True) as process:
        wait_until(Path("waiting").exists)
        os.killpg(process.pid, signal.SIGINT)
        printed = process.communicate(timeout=60)[0]
    assert (process.returncode, b'"complete":false' in printed.replace(b" ", b"")) == (130, True)
