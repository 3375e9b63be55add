"""The list of runs. A run has no status and no figure here until its chain is checked."""

import operator
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
from starlette.requests import Request
from starlette.responses import Response

from worldforge_host import reading
from worldforge_viewer.guards import SHOWN_VERSION
from worldforge_viewer.listing import ROWS_PER_PAGE, Page, naturally, page_of, sorted_rows
from worldforge_viewer.responses import log_of, page

Entry = reading.RunEntry

_CHECKING = "checking"
# One request checks about so many events, and a refresh at least one run. The page asks again
# until all its runs are checked.
_EVENTS_AT_A_TIME, _EVENTS_OF_OPENING_A_RUN = 30_000, 200
_STATUSES = ("broken", "completed", "failed", "incomplete", "running")
_FILTERS: dict[str, Callable[[Entry], Sequence[str]]] = {
    "name": lambda entry: [entry.name or ""],
    "tag": lambda entry: [f"{key}={value}" for key, value in entry.tags.items()],
    "suite": lambda entry: [entry.suite or entry.kind],
    "provider": lambda entry: entry.providers,
    "status": lambda entry: [entry.status] if entry.is_checked else [],
}
_COLUMNS: dict[str, Callable[[Entry], Any]] = {
    "name": lambda entry: entry.name,
    "tag": lambda entry: " ".join(_FILTERS["tag"](entry)),
    "suite": lambda entry: entry.suite or entry.kind,
    "provider": lambda entry: " ".join(entry.providers),
    "status": lambda entry: "".join(_FILTERS["status"](entry)),
    "headline": lambda entry: _rank(entry) if entry.headline else None,
    "started": lambda entry: entry.started_at,
}
_BOUND = re.compile(r"(?P<metric>.*?)(?P<sign>[<>]=?)(?P<limit>[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)")
_SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def show(request: Request) -> Response:
    """The very first list waits only for the runs that it shows. Its refresh brings the rest."""
    log, query, state = log_of(request), request.query_params, request.app.state
    limit = None if query.keys() - {"token"} or state.has_listed else ROWS_PER_PAGE
    state.has_listed, is_refresh = True, SHOWN_VERSION in request.headers
    if not is_refresh:
        log.expire_checks()
    entries = {entry.run_id: _withheld(entry) for entry in log.entries(limit)}
    allowance = _EVENTS_AT_A_TIME
    for entry in _waiting(list(entries.values()), query):
        cost = entry.event_count + _EVENTS_OF_OPENING_A_RUN
        if is_refresh and entry.status == "running":  # It needs a new check each time.
            entries[entry.run_id] = _withheld(log.check(entry.run_id))
        elif cost <= allowance or (is_refresh and allowance == _EVENTS_AT_A_TIME):
            entries[entry.run_id] = _withheld(log.check(entry.run_id))
            allowance -= cost
    everything = list(entries.values())
    options = {
        name: naturally({value for entry in everything for value in values_of(entry)})
        for name, values_of in _FILTERS.items()
    }
    return page(
        request,
        "runs.html",
        runs=_listed(everything, query),
        is_empty=not everything,
        is_partial=len(everything) == limit,
        waiting=len(_waiting(everything, query)),
        namesakes=Counter(entry.name for entry in everything if entry.name and entry.suite),
        later={
            old: (verb, new) for new in reversed(everything) for old, verb in new.builds_on.items()
        },
        filters=options | {"status": naturally({*options["status"], *_STATUSES})},
    )


def _withheld(entry: Entry) -> Entry:
    """Keep only the labels of an unchecked run. Its lock, not the log, says that it is running."""
    if entry.is_checked:
        return entry
    status = "running" if entry.status == "running" else _CHECKING
    blank = reading.Verdict("neutral", "", "")
    return attrs.evolve(entry, status=status, verdict=blank, headline={}, caveat="", progress=None)


def _listed(entries: list[Entry], query: Mapping[str, str]) -> Page[Entry]:
    for name, values_of in _FILTERS.items():
        if wanted := query.get(name):
            entries = [entry for entry in entries if wanted in values_of(entry)]
    for term in re.sub(r"\s*([<>]=?)\s*", r"\1", query.get("q", "")).casefold().split():
        entries = [entry for entry in entries if _matches(entry, term)]
    return page_of(sorted_rows(entries, query.get("sort"), _COLUMNS), query.get("page"))


def _waiting(entries: list[Entry], query: Mapping[str, str]) -> list[Entry]:
    """Return the unchecked runs of the page, and then all others if a check could bring one in."""
    is_ranked = query.get("sort", "").removeprefix("-") in ("status", "headline")
    others = entries if is_ranked or query.get("status") or query.get("q") else ()
    needed = {entry.run_id: entry for entry in (*_listed(entries, query).rows, *others)}
    return [entry for entry in needed.values() if not entry.is_checked]


def _rank(entry: Entry) -> tuple[str, float]:
    """Within each metric, the run with the best provider comes first."""
    sign = 1 if entry.higher_is_better is False else -1
    return entry.metric or "", min(sign * mean for mean in entry.headline.values())


def _matches(entry: Entry, term: str) -> bool:
    """A term is a piece of any text, or a bound on the headline such as `success>0.5`."""
    if bound := _BOUND.fullmatch(term):
        is_within, limit = _SIGNS[bound["sign"]], float(bound["limit"])
        is_metric = bound["metric"] in ("", (entry.metric or "").casefold())
        return is_metric and any(is_within(mean, limit) for mean in entry.headline.values())
    texts = [text for values_of in _FILTERS.values() for text in values_of(entry)]
    texts += [entry.run_id, entry.kind, entry.metric or "", *entry.scenarios]
    texts += [entry.verdict.detail] * (entry.kind == "deletion")  # It names the runs that are gone.
    return any(term in text.casefold() for text in texts)
