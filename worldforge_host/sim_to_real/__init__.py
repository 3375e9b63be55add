"""`wf agreement`: how far the episodes imagined in a world model can stand in for real ones."""
