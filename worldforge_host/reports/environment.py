"""The jinja2 environment. Every value put into a template is escaped for the template's format."""

import base64
import inspect
import shlex
from contextlib import suppress
from functools import cache
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

from worldforge_host.core.version import __version__
from worldforge_host.reports import phrases
from worldforge_host.reports.text import markdown_cell, markdown_code, markdown_text, visible


@cache
def environment(*, is_markdown: bool) -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.FileSystemLoader(sorted(Path(__file__).parents[1].glob("*/templates"))),
        autoescape=not is_markdown,
        finalize=markdown_text if is_markdown else _markup_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.filters |= dict(inspect.getmembers(phrases, inspect.isfunction))
    made.filters |= {"cell": markdown_cell, "code": markdown_code, "shell": shlex.join}
    made.filters["base64"] = lambda content: base64.b64encode(content).decode()
    with suppress(OSError, RuntimeError):
        made.bytecode_cache = _CompiledTemplates(pattern=f"worldforge-{__version__}-%s.cache")
    return made


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Saves a tenth of a short command's time. A report is still printed when the disk is full."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


def _markup_text(value: object) -> object:
    return visible(value) if type(value) is str else value
