"""The import name of WorldForge 0.5. It has the same names as `worldforge_host`."""

from worldforge_host import *  # noqa: F403
from worldforge_host import __version__ as __version__
