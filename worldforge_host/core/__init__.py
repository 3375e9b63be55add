"""Errors, checks, JSON, arrays, files and the workspace. Knows no log and no plugin."""
