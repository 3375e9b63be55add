"""Many evaluations as a table or a figure: learning curves, robustness, and results for a paper."""
