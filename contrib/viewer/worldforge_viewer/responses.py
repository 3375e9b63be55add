"""Turning values into pages and JSON. Templates escape all that they are given."""

import base64
import json
from datetime import datetime
from functools import partial
from typing import Any

import jinja2
import orjson
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from worldforge_host import reading
from worldforge_viewer.addresses import address, episode_address, pair_address, run_address
from worldforge_viewer.commands import command
from worldforge_viewer.values import as_text

# The host's reports carry their own style and pictures, and no script.
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; media-src data:"


def log_of(request: Request) -> reading.Log:
    log: reading.Log = request.app.state.log
    return log


def page(request: Request, template: str, *, status: int = 200, **values: object) -> Response:
    log = log_of(request)
    shared = {"log": log, "version": request.state.version, "command": partial(command, log)}
    shared |= {"query": request.query_params, "here": partial(_here, request)}
    return HTMLResponse(_templates.get_template(template).render(values | shared), status)


def report_page(html: str) -> Response:
    return HTMLResponse(html, headers={"Content-Security-Policy": _REPORT_POLICY})


def json_response(value: object) -> Response:
    return Response(_as_json(value), media_type="application/json")


def _here(request: Request, **changes: object) -> str:
    """Return the page's own address, with some parameters changed."""
    query = request.query_params
    kept = {name: query.getlist(name) for name in query if name != "token"}
    return address(request.url.path, kept | changes)


def _as_json(value: object) -> str:
    """A number that is not finite becomes null, which a chart leaves out."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _shown(value: object) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return reading.figure(value)
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _local_time(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}" if moment else ""


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("worldforge_viewer"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_filters: dict[str, Any] = {
    "base64": lambda content: base64.b64encode(content).decode(),
    "count": "{:,}".format,
    "figure": reading.figure,
    "json": _as_json,
    "local_time": _local_time,
    "shown": _shown,
    "text": as_text,
}
_templates.filters |= _filters
_templates.globals |= {
    "address": address,
    "episode_address": episode_address,
    "pair_address": pair_address,
    "run_address": run_address,
}
