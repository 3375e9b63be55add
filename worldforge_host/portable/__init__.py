"""The code that also runs in a provider's own interpreter: Python 3.9, with no dependencies."""
