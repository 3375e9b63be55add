"""Time importing 200 and 2,000 reports, and verifying the logs that they make."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from side_by_side import WF, at_most, cost_of, report_of


def costs_for(count: int) -> dict[str, float]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        report = report_of(["benchmark", "--workspace", "source"], folder)
        files = [f"{number}.json" for number in range(count)]
        for number, file in enumerate(files):
            report["provenance"]["run_id"] = f"20260101T000000Z-{number:08x}"
            (folder / file).write_text(json.dumps(report))
        return {
            "runs import": cost_of([WF, "runs", "import", *files], folder).seconds,
            "verify": cost_of([WF, "verify"], folder).seconds,
        }


def main() -> bool:
    few, many = costs_for(200), costs_for(2000)
    verdicts = [
        at_most(12, many[what] / few[what], f"{what}, {many[what]:.2f} s over {few[what]:.2f} s")
        for what in few
    ]
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
