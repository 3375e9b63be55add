"""Errors, checks, JSON, arrays, files and the workspace. Independent of the log and plugins."""
