"""The capability protocols, where WorldForge 0.5 has them."""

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
