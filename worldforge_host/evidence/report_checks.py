"""Comparing a saved JSON report with the run that it says it came from."""

import json
from collections.abc import Iterator
from typing import Any

from event_store import StoredRun
from worldforge_host.core.errors import MismatchError
from worldforge_host.core.json_values import JSONDict, digest_json
from worldforge_host.core.version import __version__
from worldforge_host.evidence.saved_runs import SavedRun
from worldforge_host.kinds import replay_of
from worldforge_host.log.headers import RunHeader
from worldforge_host.log.runs import header_of
from worldforge_host.log.upcast import is_superseded


def check_against_log(saved: SavedRun, run: StoredRun) -> list[str]:
    """Raise unless the report matches the run. Return the places this version cannot check."""
    if (document := saved.document) is None:
        return []
    replay = replay_of(run)
    # The file may be the report, its gate, or the two as the command printed them.
    rebuilt: JSONDict = max(
        map(json.loads, replay.json_forms()),
        key=lambda form: len(form.keys() & document.keys()),
    )
    is_older = replay.run.header.worldforge_version != __version__
    wrong, superseded = differences(document, rebuilt, is_older=is_older)
    if wrong:
        raise MismatchError(f"{saved.file} differs from run {run.run_id} in the log at {wrong[0]}")
    return [f"{saved.file} at {place}" for place in superseded]


def check_against_import(saved: SavedRun, run: StoredRun) -> None:
    imported = header_of(run, RunHeader).imported
    if saved.document and digest_json(saved.report) != (imported and imported.report_digest):
        raise MismatchError(
            f"{saved.file} is not the report that the log has under the id {run.run_id}"
        )


def differences(saved: Any, rebuilt: Any, *, is_older: bool) -> tuple[list[str], list[str]]:
    """Return the JSON paths that are wrong, and those that differ only between releases."""
    places = list(_differing(saved, rebuilt, "$", may_lack_keys=is_older))
    superseded = [place for place in places if is_older and is_superseded(place)]
    return [place for place in places if place not in superseded], superseded


def _differing(saved: Any, rebuilt: Any, place: str, *, may_lack_keys: bool) -> Iterator[str]:
    """Yield the JSON paths that differ. `may_lack_keys` allows keys that later versions added."""
    if may_lack_keys and isinstance(rebuilt, dict) and {"mean", "missing"} <= rebuilt.keys():
        # Episodes without a value were once counted by other rules.
        yield from [f"{place}.missing"] * (saved != rebuilt)
    elif isinstance(saved, dict) and isinstance(rebuilt, dict):
        for key in sorted(saved.keys() if may_lack_keys else saved.keys() | rebuilt.keys()):
            if key in saved and key in rebuilt:
                inner = saved[key], rebuilt[key], f"{place}.{key}"
                yield from _differing(*inner, may_lack_keys=may_lack_keys)
            else:
                yield f"{place}.{key}"
    elif isinstance(saved, list) and isinstance(rebuilt, list) and len(saved) == len(rebuilt):
        for index, pair in enumerate(zip(saved, rebuilt, strict=True)):
            yield from _differing(*pair, f"{place}[{index}]", may_lack_keys=may_lack_keys)
    elif saved != rebuilt or isinstance(saved, bool) != isinstance(rebuilt, bool):
        yield place
