"""Logs the verdict of a gate that judges stored runs, so that a failed one leaves a trace."""

from collections.abc import Sequence

from event_store import reader_if_exists
from worldforge_host.core.workspace import Workspace
from worldforge_host.evidence.importing import import_runs
from worldforge_host.evidence.sources import FoundRun
from worldforge_host.log.events import GateVerdict
from worldforge_host.log.headers import VerdictHeader
from worldforge_host.log.journal import Invocation, Journal
from worldforge_host.log.runs import citing
from worldforge_host.providers.operations import OPERATIONS


def log_verdict(
    gate: str,
    verdict: GateVerdict,
    judged: Sequence[FoundRun],
    place: Workspace,
    command: Sequence[str],
) -> None:
    """The last of the `judged` is the candidate. A run that the workspace lacks is imported."""
    runs = [run for source in judged for run in (*source.ancestors(), source.run)]
    for source in judged:
        source.log.release()
    ids = {
        run.run_id: copy.run_id
        for run, copy in zip(runs, import_runs(runs, place, command), strict=True)
    }
    with reader_if_exists(place.log) as log:
        cited = [citing(log.run(ids[source.run.run_id])) for source in judged] if log else []
    header = VerdictHeader(gate=gate, parent=cited[-1] if cited else None, baselines=cited[:-1])
    with Journal(place, OPERATIONS).run(header, Invocation(command)) as writer:
        verdict.append_to(writer)
