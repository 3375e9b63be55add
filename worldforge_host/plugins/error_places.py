"""Finding the line of the user's own code that an exception came from."""

import traceback
from pathlib import Path

from worldforge_host.core.errors import causes_of
from worldforge_host.plugins.folders import HOST_PREFIXES, is_local_path


def place_of_error(error: BaseException) -> str | None:
    """Return the innermost `file:line` outside libraries, the host and its plugins, if any."""
    places = [
        (Path(frame.f_code.co_filename), line)
        for cause in causes_of(error)
        for frame, line in traceback.walk_tb(cause.__traceback__)
        if is_local_path(Path(frame.f_code.co_filename))
        and not str(frame.f_globals.get("__name__")).startswith(HOST_PREFIXES)
    ]
    if not places:
        return None
    file, line = places[-1]
    here = Path.cwd()  # CI logs are kept, so never print an absolute path.
    return f"{file.relative_to(here) if file.is_relative_to(here) else file.name}:{line}"
