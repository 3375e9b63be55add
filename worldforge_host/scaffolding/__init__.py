"""Writing a new plugin package."""
