"""Redacts the local machine's file paths from text."""

import os
import re
from contextlib import suppress
from pathlib import Path

HOST_PATH = "[host-local-path]"

# "/v1/predict" and "/camera/rgb" are not files, so a path must start at a plausible root.
_USUAL_ROOTS = frozenset(
    "home Users root tmp var opt usr etc mnt media srv run private Volumes "  # noqa: SIM905
    "data scratch work workspace nfs gpfs lustre".split()
)
_CHARACTER = r"""[^\s/\\"'<>|,;:()\[\]{}]"""
# A name may hold spaces ("Jane Doe") when a further separator shows that the path goes on.
_SEGMENT = rf"{_CHARACTER}++(?:(?:[ ']{_CHARACTER}++){{1,3}}(?=[/\\]))?"
_TAIL = rf"(?:[/\\]++{_SEGMENT})"
# After a word or a dot, a slash continues a relative path. These are the exceptions: an escaped
# line break, a short flag, an ellipsis, a terminal's colour code, and a doubled slash.
_STARTS_HERE = (
    r"(?:(?<![A-Za-z0-9_/.~-])|(?<=\\[nt])|(?<=\s-[A-Za-z])|(?<=\.\.\.)"
    r"|(?<=[\[;]\dm)|(?<=[\[;]\d\dm)|(?<=(?<![\w:/.])/))"
)

# A cluster has roots of its own, such as /fsx. A file's suffix or a home shows a path under one.
_UNDER_ANY_ROOT = (
    r"""(?<![^\s'"=(])/[\w.-]++(?=(?:/[\w.-]+){1,16}?\.[A-Za-z]|/(?:home|[Uu]sers?)/)"""
)

# These roots are common words too, as in the ROS topic /run/camera/rgb. The disk tells them apart.
_TOPIC = re.compile(r"(/(?:run|data|work|workspace|media|sys|dev)/[a-z_]+)(?:/[a-z_]+)*\.?")


class HostPaths:
    """Rewrites paths inside the working directory as relative ones, and hides all others."""

    def __init__(self, *, of_this_host: bool = True) -> None:
        """Unless they are `of_this_host`, nothing is looked up, and all likely paths are hidden."""
        working_directory = Path.cwd() if of_this_host else Path("/")
        home = Path(os.path.expanduser("~" if of_this_host else "/home"))  # noqa: PTH111 - Path.home() may raise
        roots, self._looks = set(_USUAL_ROOTS), of_this_host
        with suppress(OSError):
            roots.update(entry.name for entry in Path("/").iterdir() if of_this_host)
        root = "|".join(map(re.escape, sorted(roots)))
        starts = [
            rf"{_STARTS_HERE}/(?:{root})",
            r"(?<![\w/.])(?:\.\./)++(?:home|Users)",
            r"(?<![\w~])~(?:[A-Za-z][\w.-]{2,}+)?",
            r"(?<![A-Za-z0-9_])[A-Za-z]:(?!//)(?!\\[dsw](?!\w))",
            r"(?<![\w\\])\\\\[\w.-]{2,}+(?=\\[\w$]{2})",
            r"(?<!\w)[a-z+]{1,20}+://(?=/)",
        ]
        starts += [] if of_this_host else [_UNDER_ANY_ROOT]
        known = [f"{re.escape(str(home))}(?!{_CHARACTER}){_TAIL}*+"] if len(home.parts) > 2 else []
        self._path = re.compile("|".join([*known, f"(?:{'|'.join(starts)}){_TAIL}++"]))
        # Relative to "/" or "/home", a path would still reveal a user's home directory.
        shallow = working_directory in home.parents or working_directory in Path("/home/_").parents
        here = re.escape(str(working_directory))
        self._inside = None if shallow else re.compile(
            rf"{_STARTS_HERE}{here}(?:([/\\])(?!\.\.)(?={_CHARACTER})|/?(?![/\\]|{_CHARACTER}))"
        )  # fmt: skip

    def remove(self, text: str) -> str:
        if "/" not in text and "\\" not in text:
            return text
        return self._path.sub(self._hidden, self._relative(text))

    def hidden_in(self, text: str) -> list[str]:
        """Return the paths that `remove` hides."""
        if "/" not in text and "\\" not in text:
            return []
        found = self._path.finditer(self._relative(text))
        return [path[0] for path in found if self._hidden(path) == HOST_PATH]

    def _hidden(self, path: re.Match[str]) -> str:
        topic = _TOPIC.fullmatch(path[0]) if self._looks else None
        return path[0] if topic and not os.path.lexists(topic[1]) else HOST_PATH

    def _relative(self, text: str) -> str:
        return self._inside.sub(lambda m: "" if m[1] else ".", text) if self._inside else text
