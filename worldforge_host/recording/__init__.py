"""The host's side of the log: opening runs, and knowing which run a call belongs to."""
