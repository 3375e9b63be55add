"""A demo in short. Its whole report is one logged summary."""

from event_store import StoredRun
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import DemoSummarised
from worldforge_host.log.headers import DemoHeader
from worldforge_host.log.runs import info_of
from worldforge_host.reports.manifests import REPORT_PATHS, Summary
from worldforge_host.reports.outcome import ExitCode, Outcome, Verdict

_UNFINISHED = {"status": "incomplete", "summary": "", "safe_to_attach": False}


def summarise_demo(run: StoredRun) -> Summary:
    info = info_of(run, DemoHeader)
    logged: JSONDict = next((event.summary for event in DemoSummarised.all_in(run)), _UNFINISHED)
    status, has_passed = logged["status"], logged["status"] == "passed"
    verdict = Verdict("passed" if has_passed else "failed", status.capitalize(), logged["summary"])
    return Summary(
        info,
        Outcome(status, verdict, ExitCode.FINISHED if has_passed else ExitCode.EVIDENCE_NOT_WHOLE),
        operation=info.header.workflow,
        inputs={"workflow": info.header.workflow},
        results=logged,
        artifact_paths={"json": "results/summary.json", "markdown": REPORT_PATHS["markdown"]},
    )
