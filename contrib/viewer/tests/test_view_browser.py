"""The real server in headless Chromium. An error in the browser's console fails any test."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import ActionChains, Keys

from support import imagined
from support.commands import start_wf, wf
from support.counting import ENV, MARKUP, reference
from support.logs import LOG, tamper
from support.viewing import FIRST_PIXEL, damage_frame, run_ids, viewing
from worldforge_host import EvaluationSuite, evaluate, run_benchmark

NAMES = ".runs th[scope=row] > a:first-child"
CAMERA, LABEL = "canvas[data-camera]", "#transport output"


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
        browser.shows(LABEL, [f"step {step} of 30"])
        browser.shows(CAMERA, [[step, 5, 0]], FIRST_PIXEL)
        taken = {"action": [f"{-step / 100:g}"], "reward": [f"{step - step / 100:.4g}"]}
        browser.has_values({"observation.state": [str(step), "5"], **taken})

    browser.get(viewer.at("/runs/both/episodes/1.0.5#step=7"))
    is_at(7)
    titles = ["action", "reward", "observation.state", "latency, ms"]
    assert browser.each(".tracks figcaption") == titles
    browser.press(Keys.SHIFT, Keys.RIGHT)
    browser.press(Keys.LEFT, "c")
    is_at(16)
    browser.until(lambda: browser.current_url.endswith("#step=16&call"))
    browser.refresh()
    is_at(16)
    assert "[-0.16]" in browser.find(".call div").text
    click_chart(browser, 20 / 30)
    is_at(20)
    browser.find("a[data-keeps=step]").click()
    browser.shows(CAMERA, [[20, 5, 0]] * 2, FIRST_PIXEL)
    browser.press(" ")
    browser.shows(LABEL, ["step 30 of 30"])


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
        assert browser.each(".runs th code") == made[::-1]
        browser.shows(".pager span", ["51 runs, page 1 of 2"])
        assert browser.each("[name=suite] option", "it.value") == ["", "benchmark", "physics"]
        browser.find("#later").send_keys(Keys.ENTER)
        browser.shows(NAMES, ["benchmark"])
        browser.shows("thead", [True], "it.getBoundingClientRect().top >= 0")
        browser.get("about:blank")


def test_a_point_of_a_comparison_opens_both_episodes(browser, viewer):
    browser.get(viewer.at("/?name=sweep"))
    browser.each(".runs input", "it.click()")
    browser.execute_script("document.getElementById('compare').click()")
    click_chart(browser, 7.5 / 8)
    browser.shows(".side h2 .chip", ["failed", "succeeded"])
    assert browser.each(".side .tag") == ["step=20", "step=100"]
    browser.press(Keys.HOME, Keys.RIGHT)
    browser.shows(CAMERA, [[1, 5, 0]] * 2, FIRST_PIXEL)
    browser.has_values({"action": ["-0.01"]})
    browser.has_values({"action": ["0.01"]}, side=2)


def test_a_point_of_a_curve_opens_its_run(browser, viewer):
    browser.get(viewer.at("/sweep?run=sweep"))
    click_chart(browser, 0.9)
    browser.shows(".subject .tag", ["step=100"])


def test_a_point_of_a_perturbation_opens_what_the_policy_saw(browser):
    flags = "--env", reference("Counter"), "--policy", reference("steady"), "--seeds", "1-2"
    wf("eval", *flags, "--perturb", "delay=2,4", "--perturb", "action_gain=0.5", "--name", "hard")
    with viewing() as viewer:
        browser.get(viewer.at("/sweep?run=hard&metric=return"))
        plots = browser.each("[data-curves]", "JSON.parse(it.dataset.curves)")
        assert [(plot["x"], [text for _, text in plot["ticks"]]) for plot in plots] == [
            ("delay", ["0", "2", "4"]),
            ("action_gain", ["0.5", "1"]),
        ]
        click_chart(browser, 0.9)
        browser.shows(".side .condition", ["perturbed by delay=4"])
        browser.press(Keys.HOME, Keys.SHIFT, Keys.RIGHT)
        browser.shows(CAMERA, [10, 6], f"{FIRST_PIXEL}[0]")
        browser.has_values({"action": ["0.06"], "reward": ["10.06"]}, side=2)
        browser.get("about:blank")


def test_a_point_of_an_agreement_opens_the_episodes_that_differ_most(browser):
    policies = {f"gain {gain}": imagined.Damper(gain=gain) for gain in (1, 0, -1)}
    shared = {"env": "Pendulum-v1", "policy": policies, "seeds": "0-3"}
    real = evaluate(name="real", options={"control.max_steps": 10}, **shared)
    options = {"imagined.max_steps": 10, "imagined.judge": imagined.swing_judge}
    dream = evaluate(name="dream", model={"moon": imagined.Swing(1)}, options=options, **shared)
    gaps = {
        old.seed: abs(new.metrics["return"] - old.metrics["return"])
        for old, new in zip(real.results, dream.results, strict=True)
        if old.provider == "gain 0"
    }
    printed = wf("agreement", "real", "dream", "--format", "json").json
    with viewing() as viewer:
        browser.get(viewer.address)
        browser.each(".runs input", "it.click()")
        browser.shows("#untick", ["Clear the 2 chosen"])
        browser.each("#agreement", "it.click()")
        browser.shows(".point", list(policies))
        assert ". ".join(browser.each(".verdict > *")) == printed["answer"]
        browser.each(".point:nth-of-type(2)", "it.click()")
        browser.shows(".side h2", ["gain 0\nmeasured", "gain 0\nmeasured\nimagined by moon"])
        assert browser.each("h1 .soft") == [f"seed {max(gaps, key=gaps.get)}"]
        browser.get("about:blank")


def test_a_curve_follows_the_log_and_an_outage_passes(browser, own_copy):
    with viewing() as viewer:
        browser.get(viewer.at("/sweep?run=sweep&metric=return"))
        browser.shows(".leading td:first-child", ["100"])
        with browser.offline():
            browser.until(lambda: "does not answer" in browser.find("#offline").text)
            browser.until(lambda: browser.find("#age").text.startswith("As of"))
        named = {"name": "sweep", "tags": {"step": 300}, "seeds": "0-7"}
        evaluate(env=ENV, policy={"net": lambda _: [1.0]}, **named)
        browser.shows("h1", ["Best at step=300"])
        browser.shows(".leading td:first-child", ["300"])
        browser.shows("#offline, .uplot", [False, True], "it.offsetHeight > 0")
        browser.get("about:blank")


def test_a_tick_is_kept_through_a_search(browser, viewer, workspace):
    browser.get(viewer.address)
    for name in ("long", "digests"):
        browser.find("[name=q]").clear()
        browser.find("[name=q]").send_keys(name)
        browser.shows(NAMES, [name])
        browser.each(".runs input", "it.click()")
    browser.shows("#untick", ["Clear the 2 chosen"])
    browser.each("#compare", "it.click()")
    browser.shows("#compared th > a", ["digests", "long"])


def test_an_axis_suits_zeros_and_billions(browser, viewer):
    browser.get(viewer.at("/sweep?run=sweep"))
    script = """const [extents, done] = arguments;
        import("/static/charts.js").then(({ padded, up }) => done(extents.map((extent) => {
            const labels = up().values(null, up().splits(null, 1, ...padded(...extent)));
            return [labels, up().size(null, labels)];
        })))"""
    zeros, billions, close = browser.execute_async_script(
        script, [[0, 0], [0, 3e9], [1e9, 1e9 + 2]]
    )
    assert zeros[0] == ["-1", "-0.5", "0", "0.5", "1"]
    assert billions[0] == ["0", "1e+9", "2e+9", "3e+9"]
    assert (close[0][2], close[1] > 7 * len(close[0][1])) == ("1.000000001e+9", True)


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
    assert browser.each(".screens figcaption > span") == [f"observation.{MARKUP}"]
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
    cells = ".tag, .paired td, .stacks td"
    assert not any(browser.each(cells, "it.getBoundingClientRect().right > innerWidth"))
