"""The built-in plugin: the `mock` provider, the `physics` and `planning` suites, and the presets.

It ships in the host's wheel, but is found through entry points and uses only the public API.
"""
