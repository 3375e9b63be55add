"""Frames and actions in the layouts that providers use, and rows in order."""

import io

import numpy as np
import pytest
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given, strategies as st
from PIL import Image

from support.environments import SPACES
from worldforge_host import describe_space
from worldforge_viewer.actions import actions_in
from worldforge_viewer.listing import page_of, sorted_rows
from worldforge_viewer.pictures import as_png, is_picture

FRAME = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)


@pytest.mark.parametrize(
    ("given_as", "expected"),
    [
        (FRAME, FRAME),
        (FRAME.transpose(2, 0, 1), FRAME),
        (FRAME / 255, FRAME),
        (np.stack([0 * FRAME, FRAME]), np.hstack([0 * FRAME, FRAME])),
        (np.dstack([FRAME, FRAME[..., :1]]), FRAME),
        (FRAME[..., 0], FRAME[..., 0]),
        (FRAME[..., :1], FRAME[..., 0]),
        (
            FRAME[..., [0, 1, 2, 0]].transpose(2, 0, 1),
            np.hstack([FRAME[..., n] for n in (0, 1, 2, 0)]),
        ),
    ],
)
def test_a_frame_keeps_its_pixels(given_as, expected):
    assert is_picture(given_as)
    with Image.open(io.BytesIO(as_png(given_as)[0])) as shown:
        assert np.array_equal(shown, expected)


@pytest.mark.parametrize("shape", [(), (39,), (8, 10), (8, 10, 7), (1024, 6), (2, 4, 3)])
def test_states_are_no_frames(shape):
    assert not is_picture(np.zeros(shape))


@pytest.mark.parametrize("kind", sorted(set(SPACES) - {"text"}))
@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_chunk_in_any_form_gives_its_actions_step_by_step(kind, count):
    def by_step(answer):
        found = actions_in({"action": answer}, describe_space(space))
        return np.hstack([part.reshape(len(part), -1) for _, part in found]).tolist()

    def flat(action):
        parts = action.values() if kind == "dict" else action if kind == "tuple" else [action]
        return np.hstack([np.ravel(part) for part in parts]).tolist()

    space = SPACES[kind]
    space.seed(0)
    chunk = [space.sample() for _ in range(count)]
    stacked = concatenate(space, chunk, create_empty_array(space, count))
    assert by_step(chunk[0]) == [flat(chunk[0])]
    assert by_step(chunk) == by_step(stacked) == list(map(flat, chunk))


@given(
    st.lists(st.none() | st.integers() | st.floats(allow_nan=False), max_size=120), st.booleans()
)
def test_the_pages_hold_every_row_in_order_with_the_empty_ones_last(rows, descends):
    ordered = sorted_rows(rows, "-value" if descends else "value", {"value": lambda row: row})
    pages = [page_of(ordered, str(n + 1)) for n in range(page_of(ordered, None).last)]
    expected = sorted((row for row in rows if row is not None), reverse=descends)
    assert [row for page in pages for row in page.rows] == expected + [None] * rows.count(None)
