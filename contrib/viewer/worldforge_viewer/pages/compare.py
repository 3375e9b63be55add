"""Runs against a baseline: the verdicts, and the pairs of episodes behind them."""

from starlette.requests import Request
from starlette.responses import Response

from worldforge_host import WorldForgeError, reading
from worldforge_viewer.addresses import words
from worldforge_viewer.responses import log_of, page, report_page


def show(request: Request) -> Response:
    """The baseline is the oldest run, unless the address names another."""
    log, query = log_of(request), request.query_params
    entries = [log.check(run_id) for run_id in dict.fromkeys(map(log.find, query.getlist("run")))]
    if len(entries) < 2:
        raise WorldForgeError("a comparison takes two runs at least: tick them in the list of runs")
    entries.sort(key=lambda entry: (entry.run_id != query.get("baseline"), entry.started_at))
    baseline, *candidates = entries
    results: list[tuple[reading.RunEntry, reading.Comparison | None, str | None]] = []
    for candidate in candidates:
        try:
            results.append((candidate, _compared(request, baseline.run_id, candidate.run_id), None))
        except WorldForgeError as refusal:
            results.append((candidate, None, str(refusal)))
    first, *others = (log.run(entry.run_id).comparable_metrics for entry in entries)
    metrics = [name for name in first if all(name in theirs for theirs in others)]
    return page(request, "compare.html", entries=entries, results=results, metrics=metrics)


def report(request: Request) -> Response:
    names = (request.query_params.get(side, "") for side in ("baseline", "candidate"))
    return report_page(_compared(request, *names).to_html())


def _compared(request: Request, *run_ids: str) -> reading.Comparison:
    query = request.query_params
    metric, vary = query.get("metric") or None, words(query.get("vary"))
    pair = dict(word.partition("=")[::2] for word in words(query.get("pair")))
    return log_of(request).compare(*run_ids, metric=metric, vary=vary, pair=pair)
