"""A WorldForge Host provider that embeds text with an ONNX sentence encoder."""

from worldforge_provider_onnx.provider import OnnxProvider

__all__ = ["OnnxProvider"]
