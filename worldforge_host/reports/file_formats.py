"""The one rule by which a file's suffix chooses its format."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from worldforge_host.core.errors import WorldForgeError

FIGURES = ("pdf", "svg", "png")
BY_SUFFIX = {
    **{f".{name}": name for name in ("markdown", "json", "csv", "html", *FIGURES)},
    ".md": "markdown",
    ".htm": "html",
    ".xml": "junit",
    ".tex": "latex",
}


def format_of(file: Path | None, given: str | None, offered: Sequence[str]) -> str:
    """Return the format for a file, or for stdout. The first that is `offered` is the default."""
    suffix = file.suffix.lower() if file else ""
    implied = BY_SUFFIX.get(suffix)
    if implied and given and implied != given:
        raise WorldForgeError(
            f"the name {file} asks for {implied}, and --format for {given}. Leave out --format"
        )
    chosen = implied or given or (offered[0] if suffix in ("", ".txt") else suffix)
    if chosen not in offered:
        suffixes = {name: ending for ending, name in BY_SUFFIX.items()} | {"html": ".html"}
        known = ", ".join(f"{name} ({suffixes[name]})" for name in offered)
        raise WorldForgeError(f"this cannot be written as {chosen}. The formats are: {known}")
    if chosen in FIGURES and file is None:
        raise WorldForgeError(f"a figure goes to a file: give --output figure.{chosen}")
    if chosen in FIGURES and find_spec("matplotlib") is None:
        raise WorldForgeError(
            "a figure needs `pip install matplotlib`, which is the host's extra `figures`"
        )
    return str(chosen)
