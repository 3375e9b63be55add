"""What a stored evaluation, drift check or demo says, in each format."""
