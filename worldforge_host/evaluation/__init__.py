"""Running a suite. The runner only appends events, and returns the id of its run."""
