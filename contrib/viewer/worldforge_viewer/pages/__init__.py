"""One module for each view, with the functions that its routes name."""
