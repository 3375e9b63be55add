"""Running a suite on providers, and the report of such a run."""
