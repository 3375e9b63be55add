"""The forge, its worlds, and planning in them."""
