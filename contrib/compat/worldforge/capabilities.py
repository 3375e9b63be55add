"""The capability protocols, where WorldForge 0.5 has them."""

from worldforge._retired import attribute_errors
from worldforge_host import (
    Cost,
    Embedder,
    Policy,
    Predictor,
    RunnableModel,
)

__all__ = [
    "Cost",
    "Embedder",
    "Policy",
    "Predictor",
    "RunnableModel",
]
__getattr__ = attribute_errors(__name__)
