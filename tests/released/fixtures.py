"""Workspaces made from the fixture of format 1."""

import json
import shutil
from pathlib import Path

from support.logs import LOG, tamper

FORMAT_1 = Path(__file__).with_name("formats") / "1"
COMPUTED = ("interval", "comparisons", "workflow_trace")
RUNS = json.loads((FORMAT_1 / "index.json").read_text())["runs"]


def copy_format_1():
    """Put the log in the default workspace, and the sources that its runs name where they were."""
    shutil.copytree(FORMAT_1 / "sources", ".", dirs_exist_ok=True)
    LOG.parent.mkdir()
    shutil.copy(FORMAT_1 / LOG.name, LOG)


def rewind_to(name, seq):
    """Leave the log as it was when a run had got as far as this event."""
    last = f"SELECT rowid FROM events WHERE run_id = '{RUNS[name]}' AND seq = {seq}"
    tamper(f"DELETE FROM events WHERE rowid > ({last})")


def report_then(name):
    return json.loads((FORMAT_1 / f"{name}.json").read_text("utf-8"))


def without_new_keys(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_new_keys(now[key], then[key]) for key in now if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_keys, now, then))
    return now


def recorded_values(then, now):
    """Leave out of an old report what this release computes otherwise, or has dropped."""
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(recorded_values, then, now))
    if not (isinstance(then, dict) and isinstance(now, dict)):
        return then
    if "missing" in now and now["mean"] is None:  # A failure once got a made-up value.
        return {}
    kept = (key for key in then if not key.endswith(COMPUTED))
    return {key: recorded_values(then[key], now.get(key)) for key in kept}
