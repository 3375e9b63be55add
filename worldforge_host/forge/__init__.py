"""`WorldForge`, its worlds, and planning in them."""
