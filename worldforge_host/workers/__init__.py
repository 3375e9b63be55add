"""Running an evaluation's episodes in other processes. Only the coordinator writes the log."""
