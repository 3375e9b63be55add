import dataclasses
import enum
import itertools
import json
import math
import pickle
import zlib
from collections import OrderedDict, namedtuple
from decimal import Decimal
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as arrays

from event_store import LogReader, Redactor, RunWriter, TooLargeError, verify_run
from event_store.blobs import blob_row, digest_of
from event_store.decoding import NotRestorableError, decode
from event_store.encoding import Encoder
from event_store.packing import BlobPacker
from support.logs import blob, query
from worldforge_host.log.upcast import as_lossy_request

LOG = Path("log.sqlite3")

Mode = enum.Enum("Mode", {"FAST": "fast"})
Speed = enum.StrEnum("Speed", {"FAST": "fast"})
Gear = enum.IntEnum("Gear", {"FIRST": 1})
Point = namedtuple("Point", "x y")
Goal = dataclasses.make_dataclass("Goal", ["x", "y"])
Login = dataclasses.make_dataclass("Login", [("word", str, dataclasses.field(repr=False))])

keys = st.sampled_from(["b", "a", "$bytes", "$$x", "$array", "$float", "$tuple", "$opaque", "$"])
json_leaves = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text('abc 抓"\\')
)
dtypes = st.sampled_from(["u1", "<f2", "<f4", "<f8", "<i8", "?", "<c8", "<M8[s]"]).map(np.dtype)
leaves = (
    json_leaves
    | st.integers()
    | st.floats()
    | st.binary()
    | st.frozensets(st.integers(0, 7))
    | dtypes.flatmap(arrays.from_dtype)
    | arrays.arrays(dtypes, arrays.array_shapes(min_dims=0, min_side=0, max_side=3))
    | arrays.arrays("<U2", 2, elements=st.sampled_from(["a", "bc"]))
)
values = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner)
        | st.lists(inner).map(tuple)
        | st.dictionaries(keys | st.integers() | st.tuples(st.booleans()), inner)
    ),
    max_leaves=12,
)


@pytest.fixture
def writer():
    writer = RunWriter(LOG, Redactor())
    writer.start("test", {})
    yield writer
    writer.close()


def round_trip(writer, value):
    writer.append("test", blobs={"it": writer.put(value)})
    writer.flush()
    with LogReader(LOG) as reader:
        run = reader.run(writer.run_id)
        return run.document(run.head, "it")


class Parts(dict):
    def __call__(self, content):
        self[digest_of(content)] = bytes(content)
        return digest_of(content)


def restored(value, inline=False):
    parts = Parts()
    reference = BlobPacker(Redactor()).pack(value, parts, inline)
    document = reference.text.encode() if reference.is_inline else parts[reference.digest]
    return decode(document, parts.get, exactly=True)


@settings(max_examples=300)
@given(values, st.booleans())
def test_value_round_trips_with_its_types_and_key_order(value, inline):
    assert repr(restored(value, inline)) == repr(value)


def test_object_array_round_trips():
    ragged = np.array([[1], "a", (2, 3)], dtype=object)
    assert pickle.dumps(restored(ragged).tolist()) == pickle.dumps(ragged.tolist())


LOOK_ALIKES = [
    *("fast", Mode.FAST, Speed.FAST, np.str_("fast"), b"fast", Path("fast"), np.array("fast")),
    *(1, 1.0, True, Gear.FIRST, Decimal(1), 1 + 0j, np.int64(1), np.float32(1), np.float64(1)),
    *(
        np.array(1),
        np.array([1]),
        np.array([[1]]),
        np.array([1]).tobytes(),
        "fast".encode("utf-32-le"),
        2**64,
        2**64 + 1,
    ),
    *([1, 2], (1, 2), {1, 2}, frozenset({1, 2}), range(1, 3), Point(1, 2), Goal(1, 2), Goal(1, 3)),
    *([[1, 2]], [(1, 2)], [[Gear.FIRST, 2]], {"x": 1, "y": 2}, {"y": 2, "x": 1}),
    *({0: 1.0}, {0: 2.0}, {"0": 1.0}, {"fast": 1}, {Speed.FAST: 1}, {"$tuple": [1, 2]}),
    *(None, math.nan, math.inf, 0.0, -0.0, "/data/demo_0/obs", "/data/demo_1/obs"),
    *(np.zeros(1, [("a", "u1")]), np.zeros(1, [("b", "u1")])),
]


@pytest.mark.parametrize("inline", [False, True])
def test_different_values_have_different_digests_in_any_order(inline):
    def digests(values):
        packer = BlobPacker(Redactor.for_this_host())
        references = [packer.pack({"m": value}, digest_of, inline) for value in values]
        assert all(reference.is_exact and not reference.redacted for reference in references)
        return [reference.digest for reference in references]

    assert len(set(digests(LOOK_ALIKES))) == len(LOOK_ALIKES)
    assert digests(LOOK_ALIKES) == digests(LOOK_ALIKES[::-1])[::-1]


def containing_itself():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    "value", [object(), len, np.ma.array([1], mask=[True]), Login("sesame"), containing_itself()]
)
def test_what_cannot_be_recorded_exactly_is_marked(value):
    parts = Parts()
    assert not BlobPacker(Redactor()).pack({"m": value}, parts).is_exact
    assert b"sesame" not in b"".join(parts.values())
    with pytest.raises(NotRestorableError, match="not recorded whole"):
        restored(value)


@pytest.mark.parametrize("value", [Mode.FAST, Speed.FAST, Point(1, 2), Goal(1, 2)])
def test_an_object_of_the_users_own_class_is_never_rebuilt(value):
    with pytest.raises(NotRestorableError, match=type(value).__name__):
        restored(value)


def test_plain_json_and_arrays_have_the_documents_of_format_1():
    array = np.arange(6, dtype="<f4").reshape(2, 3)
    data = f"sha256:{sha256(array.tobytes()).hexdigest()}"
    expected = (
        '{"info":{"$$a":[1,2.5,null,"é"],"b":{"$float":"nan"}},'
        f'"c":{{"$array":{{"dtype":"<f4","shape":[2,3],"data":"{data}"}}}}}}'
    )
    digest = f"sha256:{sha256(expected.encode()).hexdigest()}"
    plain = {"info": OrderedDict({"$a": [1, 2.5, None, "é"], "b": math.nan}), "c": array}
    typed = {"info": {"$a": (Gear.FIRST, np.float32(2.5), None, "é"), "b": math.nan}, "c": array}
    packer = BlobPacker(Redactor())
    assert packer.pack(plain, digest_of).digest == digest != packer.pack(typed, digest_of).digest
    assert packer.pack(as_lossy_request(typed), digest_of).digest == digest


@given(arrays.arrays(st.sampled_from(["u1", "<f4", ">i8", "?"]), arrays.array_shapes(min_side=0)))
def test_an_array_keeps_its_dtype_shape_and_bytes(writer, array):
    restored = round_trip(writer, {"pixels": array.T})["pixels"]
    assert (restored.dtype, restored.shape) == (array.dtype, array.T.shape)
    assert restored.tobytes() == array.T.tobytes()


def test_an_array_is_stored_as_raw_bytes_and_digested_uncompressed(writer):
    array = np.zeros((64, 64), np.float32)
    round_trip(writer, array)
    ((digest, stored),) = query("SELECT digest, length(data) FROM blobs WHERE size > 999", log=LOG)
    assert blob(digest, LOG) == array.tobytes()
    assert stored < array.nbytes / 10


@pytest.mark.parametrize("size", [300, 150_528])
def test_any_zlib_reads_a_compressed_blob(size):
    content = bytes(itertools.islice(itertools.cycle(range(7)), size))
    _, _, compression, data = blob_row("digest", content)
    assert (compression, zlib.decompress(data)) == ("zlib", content)


def test_a_value_past_the_limit_is_refused_unread_and_the_run_goes_on(writer):
    with pytest.raises(TooLargeError, match=r"1,000,000,001 bytes.*limit.*999,999,000"):
        writer.put({"video": np.broadcast_to(np.uint8(0), 10**9 + 1)})
    assert round_trip(writer, [1]) == [1]


def test_equal_values_are_stored_once_and_order_is_part_of_a_value(writer):
    assert writer.put({"a": 1, "b": 2}) == writer.put(OrderedDict(a=1, b=2))
    assert writer.put({"a": 1, "b": 2}) != writer.put({"b": 2, "a": 1})
    round_trip(writer, {"a": 1, "b": 2})
    assert query("SELECT count(*) FROM blobs", log=LOG) == [(2,)]


def test_nan_is_not_mistaken_for_null(writer):
    assert round_trip(writer, [None]) == [None]
    assert math.isnan(round_trip(writer, [math.nan])[0])


def test_an_unknown_object_is_named_and_never_pickled(writer):
    assert round_trip(writer, [object()]) == [{"$opaque": "object"}]


@pytest.mark.parametrize("content", [bytes(range(128)) * 9, b"/tmp/a password=hunter2 a://b:c@d"])
def test_bytes_are_never_read_as_text(writer, content):
    assert round_trip(writer, [content]) == [content]


def test_a_json_file_keeps_its_bytes_unless_it_holds_a_secret():
    packer, parts = BlobPacker(Redactor()), Parts()
    harmless = b'{\n  "path": "/data/a"\n}\n'
    assert not packer.pack_json_file(harmless, parts).redacted
    assert harmless in parts.values()
    assert packer.pack_json_file(json.dumps({"api_key": "sesame"}).encode(), parts).redacted
    assert b"sesame" not in b"".join(parts.values())


@pytest.mark.parametrize(
    "value",
    [
        {"api_key": "abc"},
        {b"x-api-key": b"abc"},
        ({0: "hf_" + "a" * 34},),
        np.array(["hf_" + "a" * 34]),
        dataclasses.make_dataclass("Client", ["password"])("abc"),
    ],
)
def test_a_redacted_blob_is_marked(writer, value):
    assert "[redacted]" in repr(round_trip(writer, value))
    assert '"redacted":["it"]' in query("SELECT payload FROM events", log=LOG)[-1][0]


words = st.sampled_from(
    [
        *("a", "Name", "password", "API_KEY", "key", "--token", "$x", "<", 'a"b', "sesame-1234"),
        *("a1b2c3d4e5f6g7h8i9", "token=abc", "https://me:pw@host.test/?q=1"),
    ]
)
small_documents = st.recursive(
    words | st.none() | st.integers(0, 9999) | st.floats() | st.uuids(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=300)
@given(st.lists(small_documents, max_size=3), small_documents)
def test_fast_path_for_plain_json_matches_the_full_encoder(earlier, last):
    redactor, parts = Redactor(), Parts()
    packer = BlobPacker(redactor)
    for value in earlier:
        packer.pack(value, parts)
    redactor.learn({"password": "sesame-1234"})
    for value in [*earlier, last]:
        reference, encoder = packer.pack(value, parts), Encoder(redactor, keeps_arrays=True)
        assert parts[reference.digest].decode() == encoder.document(value, digest_of, False)
        assert reference.redacted == encoder.redacted


@given(st.recursive(json_leaves | words, lambda inner: st.dictionaries(words, inner, max_size=3)))
def test_documents_and_payloads_are_redacted_alike(value):
    assert restored(value) == Redactor().data(value)


def test_small_document_is_inline_and_reads_like_a_blob(writer):
    values = {
        "small": {"observation": (np.ones(3, "f4"), np.int64(2), "left")},
        "wordy": {"observation": "word " * 500},
        "pixels": {"observation": np.ones((32, 32), "u1")},
        "secret": {"password": "sesame"},
    }
    references = {name: writer.put(value, inline=True) for name, value in values.items()}
    writer.append("test", {"n": 1}, blobs=references)
    writer.flush()
    with LogReader(LOG) as reader:
        run = reader.run(writer.run_id)
        event = run.head
        assert event.digests() == {name: references[name].digest for name in values}
        assert [name for name in values if event.is_redacted(name)] == ["secret"]
        for name in ("small", "wordy", "pixels"):
            assert repr(run.document(event, name)) == repr(values[name])
        assert verify_run(reader, writer.run_id).blob_count == 3
    assert list(event.blobs()) == ["wordy", "pixels"]
