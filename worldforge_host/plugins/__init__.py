"""Finding what is installed, and building it with its options."""
