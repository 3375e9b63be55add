import json

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given, settings, strategies as st

from support.environments import SPACES
from worldforge_host import describe_space
from worldforge_host.running.spaces import BadActionError, read_space

PAIR = spaces.Tuple([spaces.Discrete(5), spaces.Discrete(5)])


def actions(space, answer, most=None):
    return [action for action, _ in read_space(space).actions_in(answer, most)]


def as_lists(value):
    return json.loads(json.dumps(value, default=lambda array: array.tolist()))


@pytest.mark.parametrize("kind", SPACES)
@settings(max_examples=20)
@given(seed=st.integers(0, 1000), steps=st.integers(1, 4))
def test_what_gymnasium_samples_passes_alone_and_in_chunks(kind, seed, steps):
    space = SPACES[kind]
    space.seed(seed)
    drawn = [space.sample() for _ in range(steps)]
    stacked = concatenate(space, drawn, create_empty_array(space, steps))
    stacked = list(stacked) if kind == "text" else stacked  # Gymnasium stacks texts in a tuple.
    for answer, expected in ((drawn[0], drawn[:1]), (drawn, drawn), (stacked, drawn)):
        checked = read_space(space).actions_in(answer, None)
        assert as_lists([action for action, _ in checked]) == as_lists(expected)
        assert all(space.contains(action) and not is_outside for action, is_outside in checked)
    assert as_lists(actions(space, as_lists(drawn), 2)) == as_lists(drawn[:2])


@settings(max_examples=200)
@given(st.lists(st.integers(-3, 6), min_size=2, max_size=2))
def test_integers_are_refused_exactly_where_gymnasium_refuses_them(values):
    for space, action in (
        (SPACES["discrete"], values[0]),
        (SPACES["multi-discrete"], np.array(values)),
        (SPACES["integer-box"], np.array(values)),
        (spaces.MultiBinary(2), np.array(values)),
    ):
        if space.contains(action):
            assert data_equivalence(actions(space, action), [action], exact=True)
        else:
            with pytest.raises(BadActionError, match=r"must be .*from"):
                actions(space, action)


@pytest.mark.parametrize(
    ("kind", "answer", "says"),
    [
        ("box", np.zeros(3), "numbers with the shape (2,), not float64 with the shape (3,)"),
        ("box", np.zeros((0, 2)), "shape (2,), not float64 with the shape (0, 2)"),
        ("box", np.zeros((1, 4, 2)), "shape (2,), not float64 with the shape (1, 4, 2)"),
        ("box", 0.5, "shape (2,), not 0.5"),
        ("box", None, "shape (2,), not None"),
        ("box", [[0, 0], [0]], "shape (2,), not [[0, 0], [0]]"),
        ("box", ["0", "0"], "numbers with the shape (2,)"),
        ("box", [0, np.nan], "must be finite, not [0.0, nan]"),
        ("box", [[0, 0], [0, -np.inf]], "must be finite, not [0.0, -inf]"),
        ("open-box", [np.inf, 0, 0], "must be finite"),
        ("discrete", 1.0, "an integer from -1 to 2, not 1.0"),
        ("discrete", np.array([0.1, 0.9]), "an integer from -1 to 2, not float64"),
        ("discrete", [0, 3], "an integer from -1 to 2, not 3"),
        ("discrete", 2**70, "an integer from -1 to 2"),
        ("multi-discrete", [1.5, 0], "integers with the shape (2,)"),
        ("multi-binary", [0, 1, 256], "from [0, 0, 0] to [1, 1, 1], not [0, 1, 256]"),
        ("text", "abcabc", "must have 1 to 5 characters, not 6"),
        ("text", "ax", "must be made of 'abc', not 'x'"),
        ("text", 3, "must be text, not 3"),
        ("tuple", (1,), "a tuple of 2, not (1,)"),
        ("tuple", (9, [0, 0]), "the action[0] must be an integer from 0 to 2, not 9"),
        ("dict", {"arm": [0, 0]}, "keys ['arm', 'grip'], not a dict with the keys ['arm']"),
        ("dict", {"arm": [0], "grip": 0}, "the action['arm'] must be numbers with the shape (2,)"),
        ("dict", {"arm": np.zeros((3, 2)), "grip": [0, 1]}, "the action['arm'] must be"),
    ],
)
def test_invalid_action_error_says_what_was_expected(kind, answer, says):
    with pytest.raises(BadActionError) as raised:
        actions(SPACES[kind], answer)
    assert says in str(raised.value)


def test_a_continuous_action_is_neither_clipped_nor_cast():
    ((action, is_outside),) = read_space(SPACES["box"]).actions_in(np.array([0.1, 5.0]), None)
    assert (action.tolist(), action.dtype, is_outside) == ([0.1, 5.0], np.float64, True)
    nested = read_space(SPACES["dict"]).actions_in({"arm": [[0, 0], [0, 2]], "grip": [0, 0]}, None)
    assert [is_outside for _, is_outside in nested] == [False, True]


def test_a_bound_that_float32_rounds_down_is_still_inside():
    space = read_space(spaces.Box(-0.7, 0.7, (1,)))
    assert [space.check([value])[1] for value in (0.7, -0.7, 0.700001)] == [False, False, True]


@pytest.mark.parametrize(
    ("answer", "kind"),
    [(1, int), (True, int), (np.True_, int), (np.int32(1), np.int32), (np.array([1]), np.int64)],
)
def test_a_discrete_action_arrives_as_an_integer_of_its_own_type(answer, kind):
    assert [(type(action), action) for action in actions(SPACES["discrete"], answer)] == [(kind, 1)]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@given(values=st.lists(st.floats(-1, 1) | st.integers(-1, 1), min_size=2, max_size=2))
def test_plain_numbers_take_the_type_of_the_space(dtype, values):
    box = spaces.Box(-1, 1, (2,), dtype)
    arrived = [
        *actions(box, values),
        *actions(box, tuple(values)),
        *actions(box, [values, values]),
        actions(spaces.Dict(arm=box), {"arm": values})[0]["arm"],
        read_space(box).check_controls(values)[0],
    ]
    assert data_equivalence(arrived, [np.array(values, dtype)] * 6, exact=True)


@pytest.mark.parametrize("kind", SPACES)
def test_a_tuple_of_an_action_and_its_like_is_no_chunk(kind):
    SPACES[kind].seed(0)
    action = SPACES[kind].sample()
    with pytest.raises(BadActionError, match="return only its first part"):
        actions(SPACES[kind], (action, action))


def test_zeros_and_ones_as_floats_are_a_binary_action():
    assert actions(SPACES["multi-binary"], np.float32([0, 1, 1]))[0].tolist() == [0, 1, 1]
    with pytest.raises(BadActionError, match="integers with the shape"):
        actions(SPACES["multi-binary"], np.float32([0, 0.5, 1]))


def test_a_square_chunk_for_a_tuple_is_read_by_steps_unless_its_parts_are_arrays():
    assert actions(PAIR, [(1, 2), (3, 4)]) == [(1, 2), (3, 4)]
    assert actions(PAIR, np.array([[1, 2], [3, 4]])) == [(1, 2), (3, 4)]
    assert actions(PAIR, (np.array([1, 2]), np.array([3, 4]))) == [(1, 3), (2, 4)]


def test_other_space_types_use_their_own_validation():
    space = spaces.OneOf([spaces.Discrete(2), spaces.Discrete(9)])
    assert actions(space, (1, 7)) == [(1, 7)]
    with pytest.raises(BadActionError, match="must be in OneOf"):
        actions(space, (0, 7))


def test_descriptions_are_strict_json():
    for space in SPACES.values():
        described = describe_space(space)
        assert json.loads(json.dumps(described, allow_nan=False)) == described
    assert describe_space(SPACES["open-box"]) == {
        "type": "Box",
        "shape": [3],
        "dtype": "float64",
        "low": [None, 0.0, None],
        "high": [None, None, 1.0],
    }
