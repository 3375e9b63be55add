"""Timing providers, gating on budgets, and the reports of both."""
