"""The real server in headless Chromium. An error in the browser's console fails any test."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import ActionChains, Keys

from support.commands import start_wf
from support.counting import MARKUP, reference
from support.logs import LOG, tamper
from support.viewing import damage_frame, run_ids, viewing
from worldforge_host import EvaluationSuite, run_benchmark

NAMES = ".runs th[scope=row] > a:first-child"
CAMERA, LABEL = "canvas[data-camera]", "#transport output"
FIRST_PIXEL = """((context) => {
    context.drawImage(it, 0, 0);
    return [...context.getImageData(0, 0, 1, 1).data.slice(0, 3)];
})(new OffscreenCanvas(1, 1).getContext("2d"))"""
LEGEND = "[...it.querySelectorAll('.u-series:not(.unlisted) .u-value')].map((v) => v.textContent)"


def click_chart(browser, share):
    """Click so far along the first chart's x axis."""
    area = browser.find(".u-over")
    offset = int(area.size["width"] * (share - 0.5))
    ActionChains(browser).move_to_element_with_offset(area, offset, 0).click().perform()


def test_the_failures_are_reached_and_watched_by_keyboard_alone(browser, viewer):
    def tab_to(text):
        for _ in range(30):
            browser.press(Keys.TAB)
            if text in "".join(browser.each("a:focus")):
                return browser.press(Keys.ENTER)
        pytest.fail(f"Tab does not reach {text}")

    browser.get(viewer.address)
    browser.press("/")
    browser.press("fickle")
    browser.shows(NAMES, ["both"])
    tab_to("both")
    browser.find("#watch")
    tab_to("Watch the 2 failures")
    for seed, key in ((1, "n"), (5, "u")):
        browser.shows("h1 .soft", [f"seed {seed}"])
        browser.until(lambda: browser.each(CAMERA, FIRST_PIXEL)[0][0] > 1)
        browser.press(Keys.END)
        browser.shows(CAMERA, [[29, seed, 0]], FIRST_PIXEL)
        browser.press(key)
    browser.shows("#episodes tbody th", ["▶ #1", "▶ #5"])


def test_frames_tracks_and_the_call_move_together(browser, viewer):
    def is_at(step):
        browser.shows(LABEL, [f"step {step} of 29"])
        browser.shows(CAMERA, [[step, 5, 0]], FIRST_PIXEL)
        numbers = [[str(step), "5"], [f"{-step / 100:g}"], [f"{step - step / 100:.3g}"]]
        browser.shows(".tracks figure:not(:last-child)", numbers, LEGEND)

    browser.get(viewer.at("/runs/both/episodes/1.0.5#step=7"))
    is_at(7)
    titles = ["observation.state", "action", "reward", "latency, ms"]
    assert browser.each(".tracks figcaption") == titles
    browser.press(Keys.SHIFT, Keys.RIGHT)
    browser.press(Keys.LEFT, "c")
    is_at(16)
    browser.until(lambda: browser.current_url.endswith("#step=16&call"))
    browser.refresh()
    is_at(16)
    assert "[-0.16]" in browser.find(".call div").text
    click_chart(browser, 20 / 29)
    ActionChains(browser).move_to_element(browser.find("h1")).perform()
    is_at(20)
    browser.press(" ")
    is_at(29)


def test_filters_and_order_survive_a_reload_and_going_back(browser, viewer):
    browser.get(viewer.address)
    browser.find("[name=provider]").send_keys("s")
    newest_first = ["filmed", "long", "digests", "both"]
    browser.shows(NAMES, newest_first)
    browser.execute_script("document.getElementById('sort-name').click()")
    browser.shows(NAMES, sorted(newest_first))
    browser.refresh()
    browser.shows(NAMES, sorted(newest_first))
    browser.back()
    browser.shows(NAMES, newest_first)
    browser.back()
    browser.shows("[name=provider]", [""], "it.value")
    browser.shows(".pager span", ["10 runs"])


def test_a_long_list_starts_with_its_newest_runs_and_then_has_all(browser, forge):
    run_benchmark("mock", iterations=1, forge=forge)
    suite = EvaluationSuite.from_builtin("physics")
    made = [suite.run_report("mock", forge=forge).run_id for _ in range(50)]
    with viewing() as viewer:
        browser.get(viewer.address)
        assert browser.each(".runs code") == made[::-1]
        browser.shows(".pager span", ["51 runs, page 1 of 2"])
        assert browser.each("[name=suite] option", "it.value") == ["", "benchmark", "physics"]
        browser.find("#later").send_keys(Keys.ENTER)
        browser.shows(NAMES, ["benchmark"])
        browser.get("about:blank")


def test_a_point_of_a_comparison_opens_both_episodes(browser, viewer):
    browser.get(viewer.at("/?name=sweep"))
    browser.each(".runs input", "it.click()")
    browser.execute_script("document.getElementById('compare').click()")
    click_chart(browser, 7.5 / 8)
    browser.shows(".side h2 .chip", ["succeeded", "failed"])
    browser.press(Keys.HOME, Keys.RIGHT)
    browser.shows(CAMERA, [[1, 5, 0]] * 2, FIRST_PIXEL)
    browser.shows(".tracks figure:nth-child(2)", [["0.01"], ["-0.01"]], LEGEND)


def test_a_point_of_a_curve_opens_its_run(browser, viewer):
    browser.get(viewer.at("/sweep?run=sweep"))
    click_chart(browser, 0.9)
    browser.shows(".subject .tag", ["step=100"])


def test_a_prediction_stands_beside_the_truth(browser, viewer):
    browser.get(viewer.at("/runs/model/episodes/0.0.0#step=10"))
    browser.shows("[data-strip] img:not([hidden])", [[10, 3, 0], [0, 0, 255]], FIRST_PIXEL)
    browser.shows("[data-horizon]:first-child", [["10", "0", "10", "0"]], LEGEND)


def test_a_video_follows_the_time_line(browser, viewer):
    browser.get(viewer.at("/runs/filmed/episodes/0.0.0#step=0"))
    for step in (0, 21, 4):
        browser.execute_script(f"location.hash = 'step={step}'")
        browser.shows("video", [step], f"Math.round({FIRST_PIXEL}[0] / 8)")


def test_a_long_episode_fetches_only_the_frames_near_its_step(browser, viewer):
    browser.get(viewer.at("/runs/long/episodes/0.0.0#step=500"))
    browser.shows(CAMERA, [[500 % 256, 2, 0]], FIRST_PIXEL)
    fetched = browser.execute_script("return performance.getEntries().map((it) => it.name)")
    assert 0 < sum("/frame?" in name for name in fetched) < 10


def test_a_benchmark_shows_latencies_and_its_budget(browser, viewer):
    browser.get(viewer.at("/runs/timed"))
    assert browser.each("h1") == ["Over budget"]
    inside = "it.contentDocument.body.innerText"
    assert all(word in browser.each("iframe", inside)[0] for word in ("Median", "p95", "fail"))
    browser.shows("iframe", [True], "it.height >= it.contentDocument.body.offsetHeight")


def test_a_running_evaluation_shows_its_results_as_they_come(browser):
    flags = "--env", reference("Counter"), "--policy", reference("waiting"), "--seeds", "0-2"
    with viewing() as viewer:
        browser.get(viewer.address)
        assert browser.each("h1") == ["No runs yet"]
        with start_wf("eval", *flags) as evaluation:
            try:
                Path("go-0").touch()
                browser.shows(".runs .progress", ["1 of 3"])
                browser.get(viewer.at("/runs/latest"))
                Path("go-1").touch()
                browser.shows("#episodes .chip", ["succeeded", "failed", "unfinished"])
                assert (browser.each("h1"), browser.each(".means b")[0]) == (["Running"], "0.500")
                Path("go-2").touch()
                browser.shows(".subject .chip", ["completed"])
                assert browser.each(".means b")[0] == "0.667"
            finally:
                evaluation.kill()


def test_damage_is_shown_in_the_list_and_in_the_player(browser, own_copy):
    (broken,) = run_ids("both")
    tamper(f"UPDATE events SET duration_ms = 0 WHERE run_id = '{broken}' AND seq = 50")
    digest = damage_frame(step=200, seed=2)
    with viewing() as viewer:
        browser.get(viewer.address)
        browser.shows("tr:has(.broken) code", [broken])
        browser.get(viewer.at("/runs/long/episodes/0.0.0#step=200"))
        browser.until(lambda: digest in browser.find(".problem").text)
        browser.get("about:blank")
    assert {"status of 409" in error for error in browser.errors()} == {True}


def test_markup_from_the_log_stays_text(browser, viewer, workspace):
    (run_id,) = run_ids(MARKUP, workspace / LOG.name)
    run = f"/runs/{run_id}"
    episode = f"{run}/episodes/0.0.0#step=3&call"
    for path in ("/", run, f"/compare?run={run_id}&run=both", episode):
        browser.get(viewer.at(path))
        assert MARKUP in browser.find("body").text
        assert browser.each("[onerror]") == []
    assert MARKUP in browser.find(".call .error").text
    assert browser.each(".screens figcaption") == [f"observation.{MARKUP}"]
    assert browser.each("[onerror]") == []


@pytest.mark.parametrize(
    "path",
    [
        "/",
        "/runs/both",
        "/runs/timed",
        "/runs/both/episodes/1.0.5?beside=0.0.5#step=3&call",
        "/runs/model/episodes/0.0.0#step=3",
        "/compare?run=both&run=sweep&pair=net=fickle",
        "/sweep?run=sweep",
    ],
)
def test_a_page_follows_the_colour_scheme_and_fits_a_narrow_window(browser, viewer, path):
    browser.look_like(width=360)
    browser.get(viewer.at(path))
    for scheme, is_light in (("light", True), ("dark", False)):
        browser.look_like(360, scheme)
        with Image.open(io.BytesIO(browser.get_screenshot_as_png())) as picture:
            assert (np.median(picture.convert("L")) > 128) == is_light
    browser.shows("html", [0], "it.scrollWidth - it.clientWidth")
