"""New runs that carry on from a stored one: resume, rescore and drift."""
