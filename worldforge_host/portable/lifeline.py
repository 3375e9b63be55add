"""Makes Linux kill a process when the one that started it ends, however that ends."""

import fcntl
import os
import signal
import sys

_F_SETSIG = 10


def kill_when_closed(read_end: int, owner: int) -> None:
    """Kill `owner` once no process holds the pipe's write end. A negative one is a whole group.

    The kernel sends the signal, so this works while native code holds the GIL.
    """
    if sys.platform == "linux":
        fcntl.fcntl(read_end, fcntl.F_SETOWN, owner)
        fcntl.fcntl(read_end, _F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(read_end, fcntl.F_SETFL, os.O_ASYNC)
