import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

from support.commands import wf
from worldforge_host import ProviderError, WorldForgeError
from worldforge_host.testing import assert_conforms
from worldforge_provider_onnx import OnnxProvider
from worldforge_provider_onnx.provider import DEFAULT_MODEL, DEFAULT_REVISION


@pytest.fixture(scope="module")
def provider():
    return OnnxProvider()


@pytest.fixture(scope="module")
def folder():
    files = ["onnx/model.onnx", "tokenizer.json"]
    return Path(snapshot_download(DEFAULT_MODEL, revision=DEFAULT_REVISION, allow_patterns=files))


def vector(provider, text):
    return np.array(provider.embed(text=text).vector)


def test_like_texts_lie_close(provider):
    cube, block, tax = (
        vector(provider, text)
        for text in ("pick up the red cube", "grasp the red block", "quarterly tax report")
    )
    assert (cube @ cube, cube @ block, cube @ tax) == pytest.approx((1, 0.53, 0.04), abs=0.01)


def test_it_equals_the_masked_mean_over_the_padded_text(provider, folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    encoded = (tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer).encode(
        "抓取 a mug"
    )
    parts = (encoded.ids, encoded.attention_mask, encoded.type_ids)
    feed = dict(
        zip(
            ("input_ids", "attention_mask", "token_type_ids"), np.array(parts)[:, None], strict=True
        )
    )
    (tokens,) = onnxruntime.InferenceSession(folder / "onnx/model.onnx").run(None, feed)[0]
    total = tokens[feed["attention_mask"][0] == 1].sum(axis=0)
    assert vector(provider, "抓取 a mug") == pytest.approx(total / np.linalg.norm(total), abs=1e-6)
    assert (
        len(provider._encoder.token_ids("抓取 a mug"))
        == sum(encoded.attention_mask)
        < len(encoded.ids)
    )


def test_a_long_text_is_never_cut_silently(provider):
    assert vector(provider, "a " * 200 + "cube") != pytest.approx(
        vector(provider, "a " * 200 + "tax")
    )
    for options, most in (({"truncate": False}, 256), ({"max_tokens": 512}, 512)):
        with pytest.raises(WorldForgeError, match=f"602 tokens, and max_tokens is {most}"):
            OnnxProvider(**options).embed(text="a " * 600)
    for options, kept in (({"max_tokens": 4, "truncate": True}, 2), ({}, 254)):
        cutting, events = OnnxProvider(**options), []
        cutting.event_handler = events.append
        assert (vector(cutting, "a " * 600) == vector(provider, "a " * kept)).all()
        assert [event.phase for event in events] == ["truncated"]


def test_a_model_without_settings_needs_its_pooling(provider, folder):
    Path("other/onnx").mkdir(parents=True)
    Path("other/tokenizer.json").symlink_to(folder / "tokenizer.json")
    Path("other/onnx/model.onnx").symlink_to(folder / "onnx/model.onnx")
    assert OnnxProvider(model="other").runtime_manifest()["recipe"]["max_tokens"] == 256
    Path("other/onnx/model.onnx").unlink()
    # In protobuf, this adds a field that no reader knows, so only the digest changes.
    graph = (folder / "onnx/model.onnx").read_bytes() + b"\xf8\x07\x01"
    Path("other/onnx/model.onnx").write_bytes(graph)
    with pytest.raises(WorldForgeError, match="other does not say how it pools"):
        OnnxProvider(model="other").embed(text="a cube")
    mean, first = (OnnxProvider(model="other", pooling=name) for name in ("mean", "cls"))
    assert (vector(mean, "a cube") == vector(provider, "a cube")).all()
    assert vector(first, "a cube") != pytest.approx(vector(mean, "a cube"), abs=0.01)
    with pytest.raises(WorldForgeError, match="602 tokens, and max_tokens is 512"):
        mean.embed(text="a " * 600)


@pytest.mark.parametrize(
    ("more", "pooling", "complaint"),
    [
        (["Dense"], "{}", "has the modules Transformer, Pooling, Dense"),
        ([], '{"pooling_mode": "median"}', "the pooling 'median' is not one of cls"),
        ([], '{"include_prompt": false}', "pools without its prompt"),
        ([], "{", "config.json is not JSON"),
    ],
)
def test_settings_that_cannot_be_followed_are_refused(more, pooling, complaint):
    modules = [{"type": f"a.{name}", "path": name} for name in ("Transformer", "Pooling", *more)]
    Path("original/Pooling").mkdir(parents=True)
    Path("original/modules.json").write_text(json.dumps(modules))
    Path("original/Pooling/config.json").write_text(pooling)
    prompts = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
    Path("original/config_sentence_transformers.json").write_text(json.dumps(prompts))
    with pytest.raises(ProviderError, match=complaint):
        OnnxProvider(original="original").warmup()


def test_a_max_tokens_beyond_the_models_is_named_as_the_cause(capfd):
    with pytest.raises(ProviderError, match=r"a text of 602 tokens.*lower max_tokens"):
        OnnxProvider(max_tokens=1000).embed(text="a " * 600)
    assert "onnxruntime" not in capfd.readouterr().err


def test_threads_get_what_one_thread_gets(provider):
    texts = [f"move {n} cubes" for n in range(16)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda text: provider.embed(text=text), texts))
    assert together == [provider.embed(text=text) for text in texts]


def test_a_benchmark_records_which_model_ran(folder):
    shutil.copytree(folder, "local")
    flags = ("--provider", "onnx", "--provider", "copy=onnx", "--option", "copy.model=local")
    report = wf("benchmark", *flags, "--format", "json").json
    assert [each["success_count"] for each in report["results"]] == [5, 5]
    hub, copy = (report["provenance"]["runtime_manifests"][name] for name in ("onnx", "copy"))
    assert (hub["revision"], copy["revision"], hub["threads"]) == (DEFAULT_REVISION, None, 1)
    assert hub["files"] == copy["files"]
    assert [digest[:7] for digest in hub["files"].values()] == ["sha256:"] * 2
    assert hub["versions"]["onnxruntime"] == onnxruntime.__version__
    assert "redacted" not in json.dumps(hub)


def test_a_missing_model_or_file_is_named(folder):
    with pytest.raises(ProviderError, match="neither a folder nor a Hugging Face id"):
        OnnxProvider(model="./nowhere").warmup()
    with pytest.raises(ProviderError, match=r"has no other\.onnx"):
        OnnxProvider(model=str(folder), file="other.onnx").warmup()


def test_it_conforms(provider):
    assert_conforms(provider)
