import json
import sqlite3
from contextlib import closing

import attrs

from event_store import Row
from released.fixtures import without_new_keys
from support.commands import REPOSITORY
from worldforge_host.log.converter import from_stored, to_stored
from worldforge_host.log.events import Event, ScenarioOutcome
from worldforge_host.log.headers import HEADERS, EvaluationHeader

RELEASED_LOG = REPOSITORY / "tests/released/formats/1/events.sqlite3"
OF_THE_STORE = ("previous_run", "blobs", "redacted")
EVENTS = {kind.kind: kind for kind in Event.__subclasses__()}


def released_rows():
    with closing(sqlite3.connect(f"{RELEASED_LOG.as_uri()}?immutable=1", uri=True)) as log:
        return [Row(*row) for row in log.execute(f"SELECT {', '.join(Row._fields)} FROM events")]


def own_part(row):
    return {key: value for key, value in row.data().items() if key not in OF_THE_STORE}


def test_released_headers_round_trip():
    starts = [row for row in released_rows() if row.seq == 1 and "imported" not in row.data()]
    assert len({row.operation for row in starts}) >= 6
    for row in starts:
        header = from_stored(row.data(), HEADERS[row.operation])
        assert without_new_keys(to_stored(header), own_part(row)) == own_part(row)


def test_released_events_round_trip():
    rows = [row for row in released_rows() if row.kind in EVENTS]
    assert {row.kind for row in rows} >= {"scenario.outcome", "budget.verdict", "drift.compared"}
    for row in rows:
        stored = to_stored(EVENTS[row.kind].from_row(row))
        columns = {name: getattr(row, name) for name in stored.keys() - own_part(row).keys()}
        assert stored == own_part(row) | columns


def test_readers_ignore_keys_that_they_do_not_know():
    rows = released_rows()
    start = next(row for row in rows if row.operation == "evaluation").data()
    later = start | {"new": 1, "suite": start["suite"] | {"new": 2}}
    assert from_stored(later, EvaluationHeader) == from_stored(start, EvaluationHeader)
    row = next(row for row in rows if row.kind == ScenarioOutcome.kind)
    later_row = row._replace(payload=json.dumps(row.data() | {"new": 3}))
    assert attrs.asdict(ScenarioOutcome.from_row(later_row))["score"] == row.data()["score"]
