"""What Python users hold. Each report is a projection of a run, whether just made or replayed."""
