"""Each command writes the events that it wrote in the release. Payloads may only gain keys."""

import json

import pytest

from released.events.cases import CASES, SHAPES, shapes_written_by
from released.events.shapes import LABELS, breaks, from_lines, shape_of, to_lines


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_the_events_keep_their_shape(case):
    released = from_lines((SHAPES / f"{case}.txt").read_text("utf-8").splitlines())
    assert list(breaks(released, shapes_written_by(case))) == []


def call(payload, **columns):
    usual = dict.fromkeys(LABELS) | {"kind": "call", "duration_ms": None}
    return shape_of(usual | columns | {"payload": json.dumps(payload)})


PAYLOAD = {"a": 1, "b": [{"c": None}]}


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ([call({"z": 0, "a": 2, "y": {"x": 0}, "b": [{"w": 0, "c": None}]})], None),
        ([call({"b": [{"c": None}]})], "event 2, call: $ lost a:int"),
        ([call(PAYLOAD | {"a": 1.0})], "event 2, call: $ lost a:int"),
        ([call(PAYLOAD | {"a": True})], "event 2, call: $ lost a:int"),
        ([call(PAYLOAD | {"b": [{}]})], "event 2, call: $.b[0] lost c:null"),
        ([call({"b": [{"c": None}], "a": 1})], None),
        ([call(PAYLOAD, episode=0)], "event 2 was call, and is call episode=0"),
        ([call(PAYLOAD, duration_ms=0.0)], "event 2 was call, and is call timed"),
        ([], "event 2 was call, and is nothing"),
        ([call(PAYLOAD)] * 2, "event 3 was nothing, and is call"),
    ],
)
def test_a_change_of_shape_is_judged(second, expected):
    released = from_lines(to_lines([call(PAYLOAD)] * 2))
    assert list(breaks(released, [call(PAYLOAD), *second])) == ([expected] if expected else [])
