"""Values, errors and the small helpers that every layer shares. No log and no plugins."""
