"""One flipped bit, anywhere in a log, changes no output or is named as damage."""

import json
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from support import bit_flips
from support.commands import new_run
from support.logs import LOG, query
from support.old_runs import saved
from worldforge_host.log.views import VIEWS

pytestmark = pytest.mark.slow

FLIPS = 1000
NAMES_DAMAGE = re.compile(
    r"^error: (run \S+ is broken at event \d+: |the event log \S+ is damaged: "
    r"|cannot read the event log \S+: (file is not a database|unsupported file format)"
    # The file's header can come to say that it is of a later format, ours or SQLite's.
    r"|\S+ is in log format \d+|cannot write the event log \S+: attempt to write a readonly)",
    re.MULTILINE,
)
PAGE_BYTES = 4096


def everything_query():
    """One statement whose answer depends on every value of every table and view."""
    selects = []
    for source in (*VIEWS, "events", "blobs"):
        columns = query("SELECT name FROM pragma_table_info(?)", source)
        values = " || ".join(f"quote({name})" for (name,) in columns)
        if source == "blobs":  # Deflate pads its last byte with bits that mean nothing.
            values = values.replace("quote(data)", "length(data)")
        selects.append(f"SELECT {values} FROM {source}")
    for name in ("request", "response"):
        selects.append(f"SELECT document(run_id, seq, '{name}') FROM provider_calls")
    return " UNION ALL ".join(selects)


def test_no_flipped_bit_silently_changes_a_report_query_or_gate(monkeypatch):
    monkeypatch.setenv("WORLDFORGE_DISABLE_ENTRY_POINTS", "1")
    budget = saved("budget.json", [{"max_average_latency_ms": 1e-9, "max_error_count": 0}])
    benchmark = new_run("benchmark", "--iterations", 3, "--budget-file", budget, expect=1)
    new_run("eval", "--suite", "physics")
    commands = [
        ["replay", "latest", "--format", "json"],
        ["query", everything_query(), "--format", "csv"],
        ["gate", benchmark, "--budget-file", str(budget), "--format", "csv"],
    ]
    # Three in four go anywhere. The rest go to a page's head, which says where its rows are.
    size, generator = LOG.stat().st_size, random.Random(11)
    places = [generator.randrange(size) for _ in range(FLIPS * 3 // 4)]
    while len(places) < FLIPS:
        places.append(generator.randrange(0, size, PAGE_BYTES) + generator.randrange(40))
    bits = [place * 8 + generator.randrange(8) for place in places]

    job = json.dumps({"log": str(LOG), "commands": commands, "bits": [None, *bits]})
    subprocess.run([sys.executable, bit_flips.__file__], input=job, text=True, check=True)

    tally = Counter()
    with Path("endings.jsonl").open() as lines:
        sound = json.loads(next(lines))
        assert [code for code, *_ in sound] == [0, 0, 1]
        for bit, line in zip(bits, lines, strict=True):
            for command, ending, expected in zip(commands, json.loads(line), sound, strict=True):
                code, _, errors = ending
                is_same = ending[:2] == expected[:2]
                assert is_same or (code and NAMES_DAMAGE.search(errors)), (bit, command[0], errors)
                tally[tuple(command), is_same] += 1
    assert len(tally) == 2 * len(commands)
    assert min(tally.values()) > 50
