"""The machine that a run happens on, without the name of the machine or of its user."""

import os
import platform
from contextlib import suppress
from pathlib import Path

from worldforge_host.model.json_values import JSONDict


def describe_host() -> JSONDict:
    return {
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        # platform.platform() would start a subprocess to ask for the processor.
        "platform": f"{platform.system()}-{platform.release()}-{platform.machine()}",
        "processor": _processor(),
        "cores": os.cpu_count(),
    }


def _processor() -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open(encoding="utf-8") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
