"""Frames and actions in the layouts that providers use, and rows in order."""

import io
from types import SimpleNamespace

import av
import numpy as np
import pytest
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given, strategies as st
from PIL import Image

from support.environments import SPACES
from worldforge_host import describe_space
from worldforge_host.suites.videos import ClipCamera
from worldforge_viewer.actions import actions_in
from worldforge_viewer.clips import steps_of_frames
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


@pytest.mark.parametrize("has_ended", [True, False])
@pytest.mark.parametrize(("rate", "steps"), [(20, 7), (125, 4), (125, 31), (20, 256), (125, 771)])
def test_each_frame_of_a_clip_lies_within_the_steps_that_it_is_named_for(rate, steps, has_ended):
    """Each of a frame's ten stripes is black or white for one bit of its step."""

    def render():
        bits = np.uint8([255 * (camera.steps >> bit & 1) for bit in range(10)])
        return np.tile(bits.repeat(8)[None, :, None], (16, 1, 3))

    camera, scene = ClipCamera(), SimpleNamespace(metadata={"render_fps": rate}, render=render)
    for step in range(steps + 1):
        camera.film(scene, is_last=has_ended and step == steps)
    clip = camera.to_dict()
    with av.open(io.BytesIO(clip["mp4"])) as video:
        stripes = [frame.to_ndarray(format="gray")[8, 4::8] for frame in video.decode()]
    filmed = [(one > 127) @ 2 ** np.arange(10) for one in stripes]
    for step, (first, last) in zip(filmed, steps_of_frames(clip, has_ended=has_ended), strict=True):
        assert first <= step <= last
