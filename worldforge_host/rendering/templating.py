"""The jinja2 templates. Every value put into one is escaped for the format of its suffix."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from worldforge_host.rendering.phrases import FILTERS
from worldforge_host.rendering.text import markdown_text, visible

if TYPE_CHECKING:
    import jinja2


def render(template: str, **values: object) -> str:
    """Return the text without a final line break, as all renderers do."""
    environment = _environment(is_markdown=template.endswith(".md"))
    return environment.get_template(f"{template}.jinja").render(values).rstrip("\n")


@cache
def _environment(*, is_markdown: bool) -> jinja2.Environment:
    import jinja2  # Slow to import, and JSON and CSV do without it.

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=not is_markdown,
        finalize=markdown_text if is_markdown else _markup_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= FILTERS
    return environment


def _markup_text(value: object) -> object:
    return visible(value) if type(value) is str else value
