"""The provider: its options, and what it says about the model."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from worldforge_host import (
    BaseProvider,
    Checkpoint,
    EmbeddingResult,
    JSONDict,
    ProviderCapabilities,
    ProviderEvent,
    ProviderProfileSpec,
    WorldForgeError,
)

if TYPE_CHECKING:
    from worldforge_provider_onnx.encoder import Encoder

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"


class OnnxProvider(BaseProvider):
    required_packages: ClassVar = {
        "onnxruntime": "onnxruntime",
        "tokenizers": "tokenizers",
        "huggingface_hub": "huggingface-hub",
    }

    def __init__(
        self,
        *,
        model: str = DEFAULT_MODEL,
        revision: str | None = None,
        file: str = "onnx/model.onnx",
        cache_dir: Path | None = None,
        threads: int = 1,
        max_tokens: int = 512,
        truncate: bool = False,
    ) -> None:
        if threads < 1 or max_tokens < 2:
            raise WorldForgeError("threads must be 1 or more, and max_tokens 2 or more")
        profile = ProviderProfileSpec(
            description="A sentence encoder on ONNX Runtime.",
            package="worldforge-provider-onnx",
            deterministic=True,
            is_local=True,
            supported_modalities=("text",),
            default_model=model,
        )
        super().__init__("onnx", capabilities=ProviderCapabilities(embed=True), profile=profile)
        self._source, self._file, self._cache_dir = model, file, cache_dir
        self._revision = revision or (DEFAULT_REVISION if model == DEFAULT_MODEL else None)
        self._threads, self._max_tokens, self._truncate = threads, max_tokens, truncate

    @cached_property
    def _encoder(self) -> "Encoder":
        from worldforge_provider_onnx.encoder import TOKENIZER, Encoder

        files = [f"{self._file}*", TOKENIZER]  # Large models keep their weights beside the graph.
        found = Checkpoint.find(
            self._source, files, revision=self._revision, cache_dir=self._cache_dir
        )
        return Encoder(found, self._file, self._threads)

    def warmup(self) -> None:
        self._encoder.embed(self._encoder.token_ids("warm"))

    def runtime_manifest(self) -> JSONDict:
        return super().runtime_manifest() | self._encoder.manifest()

    def embed(self, *, text: str) -> EmbeddingResult:
        ids = self._encoder.token_ids(text)
        if len(ids) > self._max_tokens:
            excess = f"the text has {len(ids)} tokens, and max_tokens is {self._max_tokens}"
            if not self._truncate:
                raise WorldForgeError(f"{excess}; the option truncate=true cuts it")
            self._emit_event(ProviderEvent(self.name, "tokenize", "truncated", message=excess))
            ids = [*ids[: self._max_tokens - 1], ids[-1]]  # The last one marks the end.
        return EmbeddingResult(self.name, self._encoder.name, self._encoder.embed(ids))
