"""The host's version. Within one version, reports and bundles are byte-for-byte stable."""

__version__ = "0.8.0"
