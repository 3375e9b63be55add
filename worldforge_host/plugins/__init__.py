"""Discovers installed plugins and builds them with their options."""
