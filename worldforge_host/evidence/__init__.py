"""Runs outside their log: finding, importing, bundling, signing and verifying them."""
