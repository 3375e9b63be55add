"""Checking whether a provider still answers recorded requests as it did."""
