"""The `wf` and `worldforge` commands."""

import gc
import sys

from worldforge_host.cli.supervisor import supervise


def main() -> None:
    # Start-up makes little garbage, yet searching for it costs a tenth of a short command's time.
    # The collector is back on before any command runs.
    gc.disable()
    report = supervise(sys.argv[1:])  # While the process is small, and so quick to fork.
    from worldforge_host.cli.main import run

    try:
        run(report)
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
