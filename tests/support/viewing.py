"""The real server of `wf view`, asked over HTTP or looked at in headless Chromium."""

import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from hashlib import sha256
from tempfile import TemporaryFile
from urllib.parse import urlencode, urljoin, urlsplit

import httpx
from bs4 import BeautifulSoup
from selenium import webdriver
from selenium.common import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from support.commands import WF
from support.logs import LOG, query, tamper

FIRST_PIXEL = """((context) => {
    context.drawImage(it, 0, 0);
    return [...context.getImageData(0, 0, 1, 1).data.slice(0, 3)];
})(new OffscreenCanvas(1, 1).getContext("2d"))"""
_TITLE_AND_LEGEND = """[it.firstChild.textContent,
    [...it.querySelectorAll(".legend b")].map((one) => one.textContent)]"""


class Viewer:
    """Once it has stopped, `said` is what it wrote to stderr."""

    def __init__(self, process, client):
        self.process, self.client, self.address = process, client, process.stdout.readline().strip()

    def at(self, path):
        """Return a page's address, with the token."""
        page = urlsplit(urljoin(self.address, path))
        return page._replace(query=f"{page.query}&{urlsplit(self.address).query}").geturl()

    def get(self, path, status=200, headers=None, /, **query):
        address = f"{self.at(path)}&{urlencode(query, doseq=True)}"
        response = self.client.get(address, headers=headers, follow_redirects=True)
        assert response.status_code == status, response.text[-1500:]
        return response

    def page(self, path, status=200, /, **query):
        text = self.get(path, status, {"Accept": "text/html"}, **query).text
        return BeautifulSoup(text, "html.parser")

    def tracks(self, episode):
        """Return an episode's charts by title, each as rows of a step and its values."""
        found = {}
        while tracks := self.get(f"{episode}/tracks", start=len(found)).json()["tracks"]:
            for track in tracks:
                columns = [values for _, values in track["lines"]]
                found[track["title"]] = list(map(list, zip(track["steps"], *columns, strict=False)))
        return found


@contextmanager
def viewing(*arguments, **options):
    """Ctrl-C must stop the server, and nothing may have made it print a traceback."""
    command = [WF, "view", "--port", "0", *map(str, arguments or ["--no-open"])]
    with (
        TemporaryFile("w+") as errors,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, text=True, **options
        ) as run,
        httpx.Client(trust_env=False, timeout=60) as client,
    ):
        viewer = Viewer(run, client)
        try:
            yield viewer
        finally:
            run.send_signal(signal.SIGINT)
            run.wait(60)
            errors.seek(0)
            viewer.said = errors.read()
            assert "Traceback" not in viewer.said, viewer.said


def run_ids(name, log=LOG):
    rows = query("SELECT run_id FROM runs WHERE name = ? ORDER BY started_at", name, log=log)
    return [run_id for (run_id,) in rows]


def damage_frame(step, seed):
    """Spoil the blob of a frame of `counting.Counter`, and return its digest."""
    digest = sha256(bytes([step, seed, 0]) * 32 * 32).hexdigest()
    tamper(f"UPDATE blobs SET data = x'00' WHERE digest LIKE '%{digest}'")
    return digest


def texts(page, selector):
    return [" ".join(element.get_text().split()) for element in page.select(selector)]


class Browser(webdriver.Chrome):
    """It can reach loopback alone, so a page that needed the network would fail."""

    def __init__(self):
        options = webdriver.ChromeOptions()
        for flag in ("headless", "no-sandbox", "disable-gpu", "disable-dev-shm-usage"):
            options.add_argument(f"--{flag}")
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        driver = shutil.which("chromedriver")
        assert driver, "these tests need chromium and chromedriver"
        super().__init__(options, webdriver.ChromeService(driver))

    def look_like(self, width=1280, scheme="light"):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def find(self, selector):
        return self.until(lambda: self.find_element(By.CSS_SELECTOR, selector))

    def each(self, selector, expression="it.innerText.trim()"):
        script = f"return [...document.querySelectorAll(arguments[0])].map((it) => {expression})"
        return self.execute_script(script, selector)

    def press(self, *keys):
        self.switch_to.active_element.send_keys(*keys)

    def until(self, condition):
        """A page that is being replaced answers with errors."""
        waiting = WebDriverWait(self, 30, 0.05, ignored_exceptions=[WebDriverException])
        return waiting.until(lambda _: condition())

    def shows(self, selector, expected, *expression):
        try:
            self.until(lambda: self.each(selector, *expression) == expected)
        except WebDriverException:
            found = self.each(selector, *expression)
            raise AssertionError(f"{selector} shows {found}, not {expected}") from None

    def values(self, side=1):
        """Return the legend of each chart of the player, by its title."""
        return dict(self.each(f".side:nth-child({side}) .tracks figure", _TITLE_AND_LEGEND))

    def has_values(self, expected, side=1):
        def found():
            shown = self.values(side)
            return {title: shown.get(title) for title in expected}

        with suppress(WebDriverException):
            self.until(lambda: found() == expected)
        assert found() == expected, self.values(side)

    @contextmanager
    def offline(self):
        """Within the block, every request of the page fails."""
        self.set_network_conditions(offline=True, latency=0, throughput=-1)
        try:
            yield
        finally:
            self.delete_network_conditions()
        assert all("ERR_INTERNET_DISCONNECTED" in error for error in self.errors())

    def errors(self):
        return [line["message"] for line in self.get_log("browser") if line["level"] == "SEVERE"]
