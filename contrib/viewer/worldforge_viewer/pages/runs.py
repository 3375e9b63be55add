"""The list of runs."""

import operator
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from worldforge_host import reading
from worldforge_viewer.listing import ROWS_PER_PAGE, naturally, page_of, sorted_rows
from worldforge_viewer.responses import log_of, page

Entry = reading.RunEntry

_FILTERS: dict[str, Callable[[Entry], Sequence[str]]] = {
    "name": lambda entry: [entry.name or ""],
    "tag": lambda entry: [f"{key}={value}" for key, value in entry.tags.items()],
    "suite": lambda entry: [entry.suite or entry.kind],
    "provider": lambda entry: entry.providers,
    "status": lambda entry: [entry.status],
}
_COLUMNS: dict[str, Callable[[Entry], Any]] = {
    "name": lambda entry: entry.name,
    "tag": lambda entry: " ".join(_FILTERS["tag"](entry)),
    "suite": lambda entry: entry.suite or entry.kind,
    "provider": lambda entry: " ".join(entry.providers),
    "status": lambda entry: entry.status,
    "headline": lambda entry: next(iter(entry.headline.values()), None),
    "started": lambda entry: entry.started_at,
}
_BOUND = re.compile(r"(?P<metric>.*?)(?P<sign>[<>]=?)(?P<limit>-?\d*\.?\d+(e-?\d+)?)")
_SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def show(request: Request) -> Response:
    """The very first list waits only for the runs that it shows. Its refresh brings the rest."""
    query, state = request.query_params, request.app.state
    limit = None if query or state.has_listed else ROWS_PER_PAGE
    state.has_listed = True
    entries = everything = log_of(request).entries(limit)
    for name, values_of in _FILTERS.items():
        if wanted := query.get(name):
            entries = [entry for entry in entries if wanted in values_of(entry)]
    for term in re.sub(r"\s*([<>]=?)\s*", r"\1", query.get("q", "")).casefold().split():
        entries = [entry for entry in entries if _matches(entry, term)]
    return page(
        request,
        "runs.html",
        runs=page_of(sorted_rows(entries, query.get("sort"), _COLUMNS), query.get("page")),
        is_empty=not everything,
        is_partial=len(everything) == limit,
        namesakes=Counter(entry.name for entry in everything if entry.name and entry.suite),
        filters={
            name: naturally({value for entry in everything for value in values_of(entry)})
            for name, values_of in _FILTERS.items()
        },
    )


def check(request: Request) -> Response:
    """Check the chains of the runs that a page shows. Its next refresh marks the broken ones."""
    log = log_of(request)
    for name in request.query_params.getlist("run"):
        log.check(log.find(name))
    return Response(status_code=204)


def _matches(entry: Entry, term: str) -> bool:
    """A term is a piece of any text, or a bound on the headline such as `success>0.5`."""
    if bound := _BOUND.fullmatch(term):
        is_within, limit = _SIGNS[bound["sign"]], float(bound["limit"])
        is_metric = bound["metric"] in ("", (entry.metric or "").casefold())
        return is_metric and any(is_within(mean, limit) for mean in entry.headline.values())
    texts = [text for values_of in _FILTERS.values() for text in values_of(entry)]
    texts += [entry.run_id, entry.kind, entry.metric or "", *entry.scenarios]
    return any(term in text.casefold() for text in texts)
