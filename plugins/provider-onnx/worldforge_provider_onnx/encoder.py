"""A loaded sentence encoder. Threads may share it."""

import json

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from worldforge_host import Checkpoint, JSONDict, ProviderError

TOKENIZER = "tokenizer.json"
_ONLY_FATAL = 4


class Encoder:
    def __init__(self, checkpoint: Checkpoint, file: str, threads: int) -> None:
        self.name = checkpoint.name
        self._checkpoint, self._threads = checkpoint, threads
        self._graph = checkpoint.file(file)
        settings = json.loads(checkpoint.file(TOKENIZER).read_bytes())
        # As saved, a tokenizer may pad every text, and cut a long one without a word.
        tokenizer = Tokenizer.from_str(json.dumps(settings | {"padding": None, "truncation": None}))
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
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

    def manifest(self) -> JSONDict:
        files = [*self._graph.parent.glob(f"{self._graph.name}*"), self._checkpoint.file(TOKENIZER)]
        return self._checkpoint.manifest(*files) | {"device": "cpu", "threads": self._threads}

    def token_ids(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text).ids)

    def embed(self, token_ids: list[int]) -> list[float]:
        """Return the mean of the tokens' vectors, at length 1. With no padding, none is masked."""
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
        pooled = output.mean(axis=0) if output.ndim == 2 else output
        return list((pooled / np.linalg.norm(pooled)).tolist())
