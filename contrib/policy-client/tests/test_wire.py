import json
import pickle
from contextlib import suppress
from pathlib import Path

import msgpack
import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays
from vla_eval.protocol.numpy_codec import decode_ndarray, encode_ndarray

from support import openpi_server
from worldforge_host import WorldForgeError
from worldforge_policy_client import Address, chunks, wire

ARRAYS = arrays.arrays(
    arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.floating_dtypes(),
    arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3),
)
VALUES = st.recursive(
    st.none() | st.integers(-(2**63), 2**63) | st.floats() | st.text() | st.binary() | ARRAYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def same(found, array):
    return (found.dtype, found.shape, found.tobytes()) == (
        array.dtype,
        array.shape,
        array.tobytes(),
    )


@given(ARRAYS)
def test_both_servers_read_our_arrays_and_we_theirs(array):
    array = array.T  # Not in C order.
    assert same(openpi_server.decode(wire.pack({"a": array}, bytes_keys=True))["a"], array)
    frame = wire.pack({"a": array}, bytes_keys=False)
    assert same(msgpack.unpackb(frame, object_hook=decode_ndarray)["a"], array)
    for frame in (
        openpi_server.encode({"a": array}),
        msgpack.packb({"a": array}, default=encode_ndarray),
    ):
        found = wire.unpack(frame)["a"]
        assert same(found, array)
        assert found.flags.writeable


def test_a_numpy_scalar_is_read_as_its_value():
    assert wire.unpack(openpi_server.encode({"ms": np.float32(1.5)})) == {"ms": 1.5}


def test_objects_are_neither_sent_nor_unpickled():
    class Marker:
        def __reduce__(self):
            return Path.touch, (Path("unpickled"),)

    with pytest.raises(WorldForgeError, match="only numbers and text"):
        wire.pack({"a": np.array([{}])}, bytes_keys=True)
    pickled = pickle.dumps(Marker())
    array = {"__ndarray__": True, "dtype": "|O", "shape": [1], "data": pickled}
    with pytest.raises(ValueError, match="must hold numbers or text"):
        wire.unpack(msgpack.packb({"actions": array}))
    with pytest.raises(ValueError, match="ExtraData"):
        wire.unpack(pickled)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    "change",
    [{"shape": [3]}, {"shape": [-1]}, {"shape": [2**62, 4]}, {"dtype": "<f3"}, {"data": "text"}],
)
def test_an_array_that_contradicts_itself_is_refused(change):
    array = {"__ndarray__": True, "dtype": "<f4", "shape": [2], "data": bytes(8)}
    assert wire.unpack(msgpack.packb({"a": array}))["a"].tolist() == [0, 0]
    with pytest.raises(ValueError, match="Error"):
        wire.unpack(msgpack.packb({"a": array | change}))


@given(VALUES, st.data())
def test_a_damaged_frame_raises_nothing_but_value_error(value, data):
    frame = bytearray(openpi_server.encode({"a": value}))
    frame[data.draw(st.integers(0, len(frame) - 1))] = data.draw(st.integers(0, 255))
    with suppress(ValueError):
        assert isinstance(wire.unpack(bytes(frame)), dict)


@given(VALUES)
def test_any_metadata_becomes_strict_json(value):
    converted = wire.as_json(wire.unpack(openpi_server.encode({"a": value})), str)
    assert json.loads(json.dumps(converted, allow_nan=False)) == converted


@pytest.mark.parametrize(
    ("host", "port", "url"),
    [
        ("gpu-box", None, "ws://gpu-box:8000"),
        (" gpu-box:9000\n", None, "ws://gpu-box:9000"),
        ("::1", 81, "ws://[::1]:81"),
        ("[::1]:81", 81, "ws://[::1]:81"),
        ("wss://gpu-box/pi0", None, "wss://gpu-box:443/pi0"),
    ],
)
def test_an_address_is_read_as_people_write_it(host, port, url):
    assert str(Address.parse(host, port)) == url


@pytest.mark.parametrize(
    ("host", "port"),
    [
        ("http://gpu-box", None),
        ("ws://me:secret@gpu-box", None),
        ("ws://gpu-box?key=secret", None),
        ("gpu-box:secret", None),
        ("gpu-box:1", 2),
        ("gpu..box", None),
        (" ", None),
        ("gpu-box", 0),
        ("gpu-box", 65536),
    ],
)
def test_a_wrong_address_is_refused_without_being_quoted(host, port):
    with pytest.raises(WorldForgeError, match=r"host|port") as raised:
        Address.parse(host, port)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("actions", "space", "chunk"),
    [
        ([1.0, 2.0], None, [[1.0, 2.0]]),
        ([[1.0], [2.0]], {"shape": [1], "dtype": "float32"}, [[1.0], [2.0]]),
        (1.0, {"shape": [], "dtype": "int64"}, [1]),
        ([[1.0], [0.0]], {"shape": [], "dtype": "int64"}, [1, 0]),
        ([1.0, 0.0], {"shape": [2], "dtype": "int8"}, [[1, 0]]),
        ([0.5], {"shape": [], "dtype": "int64"}, [0.5]),
    ],
)
def test_a_chunk_has_an_axis_of_steps_and_nothing_is_rounded(actions, space, chunk):
    assert repr(chunks.as_chunk(np.array(actions), space).tolist()) == repr(chunk)
