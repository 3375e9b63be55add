"""Helpers for tests, where WorldForge 0.5 has them."""
