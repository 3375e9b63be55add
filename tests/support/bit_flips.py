"""Run `wf` commands on many copies of a log, each with one bit flipped, in a single process.

Reads `{"log", "commands", "bits"}` from stdin. Writes to `endings.jsonl` one line for each bit,
with the exit code, stdout and stderr of each command. A bit of `null` leaves the log as it is.
"""

import json
import logging
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryFile

from worldforge_host.cli import console, main


def undo_set_up():
    """A command expects a process of its own, and leaves its streams rearranged."""
    logging.getLogger("worldforge").handlers.clear()
    if (results := console._results.fileno()) != 1:
        os.close(results)
    console._results = sys.stdout = sys.__stdout__


def ending_of(command):
    sys.argv = ["wf", *command]
    with TemporaryFile() as output, TemporaryFile() as errors:
        os.dup2(output.fileno(), 1)
        os.dup2(errors.fileno(), 2)
        try:
            main.run(report=lambda code: None)
        except SystemExit as ending:
            code = ending.code
        undo_set_up()
        output.seek(0)
        errors.seek(0)
        return code, output.read().decode(), errors.read().decode()


def endings_after_flip(log, sound, bit, commands):
    content = bytearray(sound)
    if bit is not None:
        content[bit // 8] ^= 1 << bit % 8
    shutil.rmtree(log.parent)
    log.parent.mkdir()
    log.write_bytes(content)
    return [ending_of(command) for command in commands]


if __name__ == "__main__":
    job = json.load(sys.stdin)
    log = Path(job["log"])
    sound = log.read_bytes()
    with Path("endings.jsonl").open("w") as endings:
        for bit in job["bits"]:
            print(json.dumps(endings_after_flip(log, sound, bit, job["commands"])), file=endings)
