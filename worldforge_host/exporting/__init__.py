"""Writes logged episodes as a data set."""
