"""Finding providers and suites among the installed plugins, without importing the rest."""
