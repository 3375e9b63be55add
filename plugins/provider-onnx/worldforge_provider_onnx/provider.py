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
    from worldforge_provider_onnx.recipe import Recipe

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
# That conversion left out the settings of sentence-transformers/all-MiniLM-L6-v2.
_DEFAULT_MODELS_TOKENS = 256
_DEFAULT_GRAPH = "sha256:759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e"
_USUAL_POSITIONS = 512


class OnnxProvider(BaseProvider):
    """A sentence encoder whose vectors are those that sentence-transformers gives."""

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
        max_tokens: int | None = None,
        truncate: bool | None = None,
        original: str | None = None,
        pooling: str | None = None,
    ) -> None:
        if not 1 <= threads <= 1024 or (max_tokens is not None and max_tokens < 2):
            raise WorldForgeError("threads must be 1 to 1024, and max_tokens 2 or more")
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
        self._original, self._pooling = original, pooling

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        from worldforge_provider_onnx.encoder import TOKENIZER
        from worldforge_provider_onnx.recipe import PATTERNS

        files = [f"{self._file}*", TOKENIZER]  # Large models keep their weights beside the graph.
        files += () if self._source == DEFAULT_MODEL else PATTERNS
        return Checkpoint.find(
            self._source, files, revision=self._revision, cache_dir=self._cache_dir
        )

    @cached_property
    def _encoder(self) -> "Encoder":
        from worldforge_provider_onnx.encoder import Encoder

        return Encoder(self._checkpoint, self._file, self._threads)

    @cached_property
    def _recipe(self) -> "Recipe":
        from worldforge_provider_onnx.recipe import Recipe, checked_poolings

        recipe = self._models_own_recipe()
        if self._pooling:
            return (recipe or Recipe())._replace(pooling=checked_poolings(self._pooling))
        if recipe is None:
            raise WorldForgeError(
                f"{self._checkpoint.name} does not say how it pools its tokens. If it was "
                "converted from sentence-transformers, name that model in the option original. "
                "Otherwise set the option pooling, as in pooling=mean"
            )
        return recipe

    def _models_own_recipe(self) -> "Recipe | None":
        from worldforge_provider_onnx.recipe import MODULES, PATTERNS, Recipe, read_recipe

        if self._original:
            return read_recipe(Checkpoint.find(self._original, PATTERNS, cache_dir=self._cache_dir))
        if (self._checkpoint.folder / MODULES).is_file():
            return read_recipe(self._checkpoint)
        if (
            self._source == DEFAULT_MODEL
            or _DEFAULT_GRAPH in self._encoder.manifest["files"].values()
        ):
            return Recipe(max_tokens=_DEFAULT_MODELS_TOKENS)
        return None

    def warmup(self) -> None:
        """Load the model, and run it once."""
        self._recipe.vector(self._encoder.run(self._encoder.token_ids("warm", self._limit)))

    def runtime_manifest(self) -> JSONDict:
        """Return the libraries' versions, the files' digests, and the `recipe` of a vector."""
        recipe = self._recipe._asdict() | {"pooling": list(self._recipe.pooling)}
        return super().runtime_manifest() | self._encoder.manifest | {"recipe": recipe}

    def embed(self, *, text: str) -> EmbeddingResult:
        """Return the text's vector. Cutting a long one is noted in the log."""
        text = self._recipe.prepared(text)
        if len(ids := self._encoder.token_ids(text)) > self._limit:
            excess = f"the text has {len(ids)} tokens, and max_tokens is {self._limit}"
            is_the_models_limit = self._limit == self._recipe.max_tokens
            if not (is_the_models_limit if self._truncate is None else self._truncate):
                raise WorldForgeError(f"{excess}; the option truncate=true cuts it")
            self._emit_event(ProviderEvent(self.name, "tokenize", "truncated", message=excess))
            ids = self._encoder.token_ids(text, self._limit)
        vector = self._recipe.vector(self._encoder.run(ids))
        return EmbeddingResult(self.name, self._encoder.name, vector)

    @property
    def _limit(self) -> int:
        return self._max_tokens or self._recipe.max_tokens or _USUAL_POSITIONS
