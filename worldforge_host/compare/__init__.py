"""Statistics, verdicts and tables: which of several providers or runs is better."""
