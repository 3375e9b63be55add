"""Running benchmarks and gates. The runners only append events, and return the id of their run."""
