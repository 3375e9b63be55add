"""The ONNX provider against sentence-transformers, which runs the same weights on torch."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import snapshot_download
from sentence_transformers import SentenceTransformer

from worldforge_provider_onnx import OnnxProvider
from worldforge_provider_onnx.provider import DEFAULT_MODEL, DEFAULT_REVISION

ORIGINAL = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = ("pick", "the", "red", "cube", "from", "a", "table", "quarterly", "tax", "report")


def text_of(tokens):
    """Each word is one token, and two more mark the ends."""
    return " ".join(np.random.default_rng(tokens).choice(WORDS, tokens - 2))


def assert_equal_vectors(provider, model, texts):
    vectors = [provider.embed(text=text).vector for text in texts]
    np.testing.assert_allclose(vectors, [model.encode(text) for text in texts], atol=2e-5)


@pytest.fixture(scope="module")
def original():
    files = ["*.json", "vocab.txt", "model.safetensors"]
    return snapshot_download(ORIGINAL, allow_patterns=files)


@pytest.mark.parametrize("options", [{}, {"original": ORIGINAL}])
def test_minilm_gives_the_same_vector_at_any_length(original, options):
    texts = [*map(text_of, (3, 129, 256, 257, 469, 2000)), " Déjà vu,\n抓取 a MUG 🦾 "]
    assert_equal_vectors(OnnxProvider(**options), SentenceTransformer(original), texts)


def test_a_folder_is_run_as_sentence_transformers_saved_it(original):
    model = SentenceTransformer(original, prompts={"query": "find: "}, default_prompt_name="query")
    model.max_seq_length = 20
    model[1].pooling_mode = model[1].POOLING_MODES
    del model[2]
    model.save("saved", create_model_card=False)
    converted = snapshot_download(
        DEFAULT_MODEL, revision=DEFAULT_REVISION, allow_patterns="onnx/model.onnx"
    )
    Path("saved/onnx").symlink_to(Path(converted, "onnx"))
    provider = OnnxProvider(model="saved")
    assert_equal_vectors(provider, SentenceTransformer("saved"), [text_of(5), text_of(40)])
    assert len(provider.embed(text="a").vector) == 6 * 384


def test_older_settings_are_read_too(original):
    shutil.copytree(original, "older", copy_function=lambda file, to: Path(to).symlink_to(file))
    flags = {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": True}
    for name, settings in {
        "1_Pooling/config.json": flags | {"word_embedding_dimension": 384},
        "sentence_bert_config.json": {"max_seq_length": 12, "do_lower_case": True},
    }.items():
        Path("older", name).unlink()
        Path("older", name).write_text(json.dumps(settings))
    texts = ["A Red Cube", text_of(40)]
    assert_equal_vectors(OnnxProvider(original="older"), SentenceTransformer("older"), texts)
