"""Imagined runs against a real one: a point for each policy, and the episodes behind it."""

from starlette.requests import Request
from starlette.responses import Response

from worldforge_host import JSONDict, WorldForgeError, reading
from worldforge_viewer.addresses import pair_address
from worldforge_viewer.responses import log_of, page


def show(request: Request) -> Response:
    """The real run is the oldest one that no model imagined."""
    log, query = log_of(request), request.query_params
    entries = [log.check(run_id) for run_id in dict.fromkeys(map(log.find, query.getlist("run")))]
    if len(entries) < 2:
        raise WorldForgeError("an agreement takes a real run and an imagined one: tick both")
    entries.sort(key=lambda entry: (bool(entry.imagined_by), entry.started_at))
    agreement = log.agreement(*(one.run_id for one in entries), metric=query.get("metric") or None)
    first, *others = (log.run(entry.run_id).comparable_metrics for entry in entries)
    return page(
        request,
        "agreement.html",
        real=entries[0],
        agreement=agreement,
        plots=[_plot(agreement, model) for model in agreement.report["models"]],
        metrics=[name for name in first if all(name in theirs for theirs in others)],
    )


def _plot(agreement: reading.Agreement, model: JSONDict) -> JSONDict:
    points = [
        means | {"link": pair_address(agreement.pairs[model["source"], means["policy"]][0])}
        for means in model["policies"]
        if means["imagined"] is not None
    ]
    return {"metric": agreement.report["metric"]["name"], "points": points}
