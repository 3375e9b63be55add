"""The `wf` and `worldforge` commands."""

import gc


def main() -> None:
    # Start-up makes little garbage, yet searching for it costs a tenth of a short command's time.
    # The collector is back on before any command runs.
    gc.disable()
    from worldforge_host.cli.main import run

    try:
        run()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
