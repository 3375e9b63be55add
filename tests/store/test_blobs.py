import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as arrays

from event_store import LogReader, Redactor, RunWriter
from event_store.blobs import BlobPacker
from support.logs import blob, query

LOG = Path("log.sqlite3")

keys = st.sampled_from(["b", "a", "$bytes", "$$x", "$array", "$float", "$opaque", "$"])
leaves = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats(allow_nan=False)
    | st.text("abc 抓")
    | st.binary().map(lambda content: b"\xff" + content)
)
documents = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(keys, inner))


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


@given(documents)
def test_a_document_comes_back_as_it_was_with_its_keys_in_order(writer, value):
    assert repr(round_trip(writer, value)) == repr(value)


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


def test_equal_values_are_stored_once_and_order_is_part_of_a_value(writer):
    assert writer.put({"a": 1, "b": 2}) == writer.put({"a": 1, "b": np.int64(2)})
    assert writer.put({"a": 1, "b": 2}) != writer.put({"b": 2, "a": 1})
    round_trip(writer, {"a": 1, "b": 2})
    assert query("SELECT count(*) FROM blobs", log=LOG) == [(2,)]


def test_nan_is_not_mistaken_for_null(writer):
    assert round_trip(writer, [None]) == [None]
    assert math.isnan(round_trip(writer, [math.nan])[0])


def test_an_unknown_object_is_named_and_never_pickled(writer):
    assert round_trip(writer, [object()]) == [{"$opaque": "object"}]


@pytest.mark.parametrize(
    "value", [{"api_key": "abc"}, [b"password=hunter2"], np.array(["password=hunter2"])]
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


class Walking(Redactor):
    def is_harmless(self, json):
        return False


@settings(max_examples=300)
@given(st.lists(small_documents, max_size=3), small_documents)
def test_the_short_cut_for_harmless_documents_stores_what_a_walk_would(earlier, last):
    def stored(redactor):
        packer, blobs = BlobPacker(redactor), {}
        references = [packer.pack(each, blobs) for each in earlier]
        redactor.learn({"password": "sesame-1234"})
        return references, packer.pack([earlier, last], blobs), blobs

    assert stored(Redactor()) == stored(Walking())
