"""Running an evaluation: the episode loop, workers, resume, rescore and drift."""
