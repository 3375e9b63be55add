"""A loaded graph and its tokenizer."""

import json
from functools import cached_property
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from worldforge_host import Checkpoint, JSONDict, ProviderError
from worldforge_provider_onnx.recipe import Vectors

TOKENIZER = "tokenizer.json"
_ONLY_FATAL = 4


class Encoder:
    """From a text to its tokens, and from those to the graph's output. Threads may share it."""

    def __init__(self, checkpoint: Checkpoint, file: str, threads: int) -> None:
        self.name = checkpoint.name
        self._checkpoint, self._threads = checkpoint, threads
        self._graph = checkpoint.file(file)
        self._tokenizers: dict[int | None, Any] = {None: self._tokenizer(None)}
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = _ONLY_FATAL  # It would print each error that it also raises.
        self._session = onnxruntime.InferenceSession(
            self._graph, options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [each.name for each in self._session.get_inputs()]
        if unknown := set(self._inputs) - {"input_ids", "attention_mask", "token_type_ids"}:
            raise ProviderError(
                f"{file} is no sentence encoder: it takes {', '.join(sorted(unknown))}"
            )

    @cached_property
    def manifest(self) -> JSONDict:
        """The digests of the files, and where the graph runs."""
        files = [*self._graph.parent.glob(f"{self._graph.name}*"), self._checkpoint.file(TOKENIZER)]
        return self._checkpoint.manifest(*files) | {"device": "cpu", "threads": self._threads}

    def token_ids(self, text: str, most: int | None = None) -> list[int]:
        """Return all of a text's tokens, or the first `most` with any that mark its end."""
        if most not in self._tokenizers:
            self._tokenizers[most] = self._tokenizer(most)
        return list(self._tokenizers[most].encode(text).ids)

    def run(self, token_ids: list[int]) -> Vectors:
        """Return the graph's first output. With no padding, no token is masked."""
        ids = np.array([token_ids], np.int64)
        feed = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        try:
            (output,), *_ = self._session.run(None, {name: feed[name] for name in self._inputs})
        except Exception as error:  # ONNX Runtime's errors have no common base.
            # A graph does not say how many positions it has, so only a call can find the limit.
            raise ProviderError(
                f"{self.name} failed on a text of {len(token_ids)} tokens. If that is more than "
                f"the model takes, lower max_tokens ({str(error).strip()})"
            ) from error
        return np.asarray(output)

    def _tokenizer(self, most: int | None) -> Any:
        # As saved, a tokenizer may pad every text, and cut a long one at a length of its own.
        cut = {"max_length": most, "direction": "Right", "strategy": "LongestFirst", "stride": 0}
        settings = json.loads(self._checkpoint.file(TOKENIZER).read_bytes())
        settings |= {"padding": None, "truncation": cut if most else None}
        tokenizer = Tokenizer.from_str(json.dumps(settings))
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
