"""The demo of a custom suite."""
