"""Laying a benchmark report out as entities."""

import json

import attrs

from worldforge_host import BenchmarkReport, JSONDict, WorldForgeError
from worldforge_rerun.session import RerunSession

_ROOT = ("worldforge", "benchmarks")
_TIMELINE = "worldforge_benchmark_result"
_SCALARS = (
    *("success_rate", "error_count", "retry_count"),
    *("average_latency_ms", "p50_latency_ms", "p95_latency_ms", "throughput_per_second"),
)


@attrs.define
class RerunArtifactLogger:
    session: RerunSession = attrs.Factory(RerunSession)

    def log_benchmark_report(self, report: BenchmarkReport) -> None:
        if not isinstance(report, BenchmarkReport):
            raise WorldForgeError(f"expected a BenchmarkReport, not a {type(report).__name__}")
        recording = self.session.recording
        self._log_json(["report"], report.to_dict())
        for index, result in enumerate(report.results):
            recording.set_time(_TIMELINE, sequence=index)
            # A path that is given as its parts has the names in it escaped.
            place = [result.provider, result.operation]
            self._log_json([*place, "result"], result.to_dict())
            for name in _SCALARS:
                if (value := getattr(result, name)) is not None:
                    recording.log([*_ROOT, *place, name], self.session.sdk.Scalars(float(value)))
        recording.disable_timeline(_TIMELINE)
        recording.flush()

    def _log_json(self, place: list[str], value: JSONDict) -> None:
        text = json.dumps(value, indent=2, sort_keys=True)
        document = self.session.sdk.TextDocument(text, media_type="application/json")
        self.session.recording.log([*_ROOT, *place], document)
