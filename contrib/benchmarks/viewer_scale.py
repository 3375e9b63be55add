"""Browse 1,000 runs and a million events in headless Chromium, and 10 runs for comparison.

It needs contrib/viewer, plugins/suite-standard, selenium, chromium and chromedriver, on Linux.
"""

import argparse
import re
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from selenium import webdriver
from selenium.common import TimeoutException

from side_by_side import WF, at_most
from viewer_workspaces import fill
from worldforge_host import reading

_SIZES = ("small", "large")
_FEW_RUNS = 10
_EVALUATION = ["eval", "--env", "Pendulum-v1", "--provider", "random", "--episodes", "200"]
_IN_THE_BACKGROUND = "until the first list has checked its runs and read all others"
_HAS_ROWS = "document.querySelector('tbody tr')"
_IS_CHECKED = "!document.querySelector('.unchecked, .partial')"
_HAS_FRAME = "document.querySelector('canvas[data-call]')"
_IS_PLAYING = "document.querySelector('canvas[data-call]')?.dataset.call > 0"


class Server(NamedTuple):
    address: str
    pid: int

    def at(self, page: str = "") -> str:
        root, token = self.address.split("?")
        return f"{root}{page}{'&' if '?' in page else '?'}{token}"

    @property
    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


@contextmanager
def serving(workspace: Path) -> Iterator[Server]:
    command = [WF, "view", "--port", "0", "--no-open", "--workspace", str(workspace)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        try:
            yield Server(process.stdout.readline().decode().strip(), process.pid)
        finally:
            process.terminate()


def chromium() -> Any:
    options = webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "disable-gpu", "window-size=1280,900"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.timeouts = {"script": 120_000}
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def wait_for(browser: Any, condition: str) -> float:
    """Return the seconds from the start of the page's navigation until a condition holds."""
    script = f"""const done = arguments[0];
        (function look() {{ ({condition}) ? done(performance.now()) : setTimeout(look, 5) }})()"""
    try:
        return float(browser.execute_async_script(script)) / 1000
    except TimeoutException:
        sys.exit(f"{browser.current_url} never met the condition {condition}")


def visit(browser: Any, address: str, condition: str) -> float:
    browser.get("about:blank")
    browser.get(address)
    return wait_for(browser, condition)


def first_visits(browser: Any, workspace: Path) -> Iterator[tuple[str, float]]:
    """A new server has nothing in memory, and the browser has nothing cached for its port."""
    browser.get("about:blank")
    run = f"runs/{reading.Log(workspace).find('short')}"
    started = time.perf_counter()
    with serving(workspace) as server:
        starting = time.perf_counter() - started
        yield "`wf view` to the run list", starting + visit(browser, server.address, _HAS_ROWS)
        yield _IN_THE_BACKGROUND, wait_for(browser, _IS_CHECKED)
        yield "a run", visit(browser, server.at(run), _HAS_ROWS)
        yield "an episode", visit(browser, server.at(f"{run}/episodes/0.0.7"), _HAS_FRAME)
        yield "the run list again", visit(browser, server.address, _HAS_ROWS)


def pages(browser: Any, folder: Path, rounds: int) -> Iterator[bool]:
    seconds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for size in _SIZES * rounds:
        for page, taken in first_visits(browser, folder / size):
            seconds[page][size].append(taken)
    for page, by_size in seconds.items():
        small, large = (median(by_size[size]) for size in _SIZES)
        what = f"{page}, {large:.3f} s over {small:.3f} s"
        if page == _IN_THE_BACKGROUND:
            print(f"       {what}")
        else:
            yield at_most(2, large / small, what)


def long_episode_and_memory(browser: Any, workspace: Path, calls: int) -> Iterator[bool]:
    with serving(workspace) as server:
        run_id = reading.Log(workspace).find("long")
        visit(browser, server.at(f"runs/{run_id}/episodes/0.0.0"), _HAS_FRAME)
        # An episode without steps opens paused, at its first call.
        browser.execute_script("document.querySelector('[name=play]').click()")
        seconds = wait_for(browser, _IS_PLAYING)
        fetched = browser.execute_script(
            "return performance.getEntries().filter(({name}) => name.includes('/frame?')).length"
        )
        what = f"% of {calls:,} calls' frames loaded when it plays, at {seconds:.2f} s"
        yield at_most(1, 100 * fetched / (2 * calls), what)
        wait_for(browser, "document.querySelector('[data-loaded]')")
        for call in range(0, calls, 20):
            browser.execute_script(f"location.hash = 'step={call}'")
            wait_for(browser, f"{_HAS_FRAME}.dataset.call == {call}")
        for page in ("", "?page=9", "sweep?run=sweep-3", "compare?run=sweep-1&run=sweep-2"):
            visit(browser, server.at(page), f"{_HAS_ROWS} && {_IS_CHECKED}")
        yield at_most(200, server.peak_megabytes, "the server's peak memory, MB")


def evaluation_seconds(browser: Any, workspace: Path, server: Server, page: str | None) -> float:
    """Time an evaluation while the browser follows it on a page, or shows none."""
    browser.get("about:blank")
    command = [WF, *_EVALUATION, "--workspace", str(workspace)]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert process.stderr
        _, run_id = process.stderr.readline().decode().split()
        if page is not None:
            visit(browser, server.at(page.format(run_id)), "document.querySelector('progress')")
        process.communicate()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - started


def slowdown(browser: Any, workspace: Path, rounds: int) -> Iterator[bool]:
    shown = {"nothing": None, "the run list": "", "its page": "runs/{}"}
    with serving(workspace) as server:
        visit(browser, server.address, _IS_CHECKED)
        seconds = [
            [evaluation_seconds(browser, workspace, server, page) for page in shown.values()]
            for _ in range(rounds)
        ]
    alone, *watched = map(median, zip(*seconds, strict=True))
    for page, taken in zip([*shown][1:], watched, strict=True):
        what = f"an evaluation with {page} open, {taken:.2f} s over {alone:.2f} s"
        yield at_most(1.1, taken / alone, what)


def build(folder: Path, most_runs: int, calls: int) -> None:
    for size, runs in zip(_SIZES, (_FEW_RUNS, most_runs), strict=True):
        if not (folder / size).exists():
            shutil.rmtree(folder / "partial", ignore_errors=True)
            fill(folder / "partial", runs, calls)
            (folder / "partial").rename(folder / size)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder to keep the workspaces in, and reuse")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--runs", type=int, default=1000, help="of the large workspace")
    parser.add_argument("--calls", type=int, default=3000, help="of the long episode")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        build(folder := arguments.keep or Path(scratch), arguments.runs, arguments.calls)
        growing = shutil.copytree(folder / "large", Path(scratch, "growing"))
        with chromium() as browser:
            verdicts = [
                *pages(browser, folder, arguments.rounds),
                *long_episode_and_memory(browser, folder / "large", arguments.calls),
                *slowdown(browser, growing, arguments.rounds),
            ]
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
