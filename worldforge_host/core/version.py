"""The host's version. Reports and bundles are the same, byte for byte, within one."""

__version__ = "0.8.0"
