"""The player in headless Chromium, on episodes whose every value is known."""

import shlex
import signal
from pathlib import Path

import numpy as np
import pytest
from selenium.webdriver import Keys

from support import counting, watched
from support.commands import REPOSITORY, start_wf, wait_until, wf
from support.openpi_server import Server
from support.viewing import FIRST_PIXEL, run_ids, texts, viewing
from support.watched import reference
from worldforge_host import evaluate, reading

CAMERA, LABEL, CAPTIONS = "canvas[data-camera]", "#transport output", ".screens output"
STRIPS = "[data-screen=strip] img:not([hidden])"
NONE = "\N{EN DASH}"
IMPORTABLE = {"PYTHONPATH": str(REPOSITORY / "tests")}


def serve_chunks(**settings):
    """The server answers with chunks of 50, and drops the connection at its second request."""

    def policy(request):
        if server.requests[1:]:
            server._connections[-1].close()
            return None
        return np.arange(50)[:, None] / 100

    with Server(policy) as server:
        options = {"openpi.host": "127.0.0.1", "openpi.port": server.port}
        options["control.env_kwargs"] = {"steps": 60}
        evaluate(env=counting.ENV, provider="openpi", options=options, seeds="2", **settings)


@pytest.fixture(scope="module")
def episodes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("episodes")

    def run(name, env=counting.ENV, seeds="2", **settings):
        evaluate(env=env, seeds=seeds, name=name, workspace=folder, **settings)

    run("raises", policy=counting.crashing)
    run("bad", policy=watched.overflowing)
    run("brittle", watched.Brittle, policy=counting.in_fours)
    run("fast", watched.Fast, policy=counting.in_fours, video="all")
    run("senses", watched.Senses, policy=watched.idle)
    run("batch", policy=watched.Rows, seeds="1-3", num_envs=3)
    run(
        "huge",
        reference("Wide"),
        policy=watched.idle,
        options={"control.env_kwargs": {"size": 130}},
    )
    first = {"prediction.max_start": 0}
    run("six", watched.Wide, model=[watched.wrong_in_six], options=first)
    run("stride", watched.Wide, model=watched.Strider, options=first)
    run("pixels", model=[watched.blue_from_five, watched.nan_from_three], options=first)
    led = {"prediction.start_policy": counting.reference("steady"), "prediction.max_start": 5}
    run("led", model=watched.exact, options=led)
    for rounds in (1, 3):
        options = {"mpc.rounds": rounds, "mpc.horizon": 4, "mpc.max_steps": 8}
        run(f"mpc-{rounds}", suite="mpc", model=watched.exact, options=options, video="all")
    run("real", policy=counting.steady, seeds="1-2")
    for model in (watched.blue_from_five, watched.nan_from_three):
        run(model.__name__, policy=counting.steady, model=model, seeds="1-2")
    watched.write_recording(folder / "data.npz")
    run("copy", None, "0", dataset=str(folder / "data.npz"), policy=watched.wrong_at_101)
    watched.write_lerobot(folder / "pick")
    run("lerobot", None, "0", dataset=str(folder / "pick"), policy=watched.told)
    serve_chunks(name="served", workspace=folder)
    return folder


@pytest.fixture(scope="module")
def player(episodes):
    with viewing("--no-open", "--workspace", episodes) as running:
        yield running


@pytest.fixture
def watch(browser, player):
    def open_at(run, place, episode="0.0.0"):
        browser.get(player.at(f"/runs/{run}/episodes/{episode}#step={place}"))
        browser.find("[data-loaded]")

    return open_at


def test_a_policy_that_raises_has_no_action_at_its_last_step(browser, watch):
    watch("raises", 2)
    browser.has_values({"action": ["0.02"], "reward": ["2.02"]})
    browser.press(Keys.END)
    browser.shows(LABEL, ["step 3 of 3"])
    browser.has_values({"action": [NONE], "reward": [NONE], "observation.state": ["3", "2"]})


def test_a_bad_action_is_shown_as_it_was_returned(browser, watch):
    watch("bad", 5)
    browser.has_values({"action": [NONE]})
    assert browser.each("header .returned code") == ["[inf]"]


def test_an_environment_that_fails_inside_a_chunk_names_the_step_and_its_action(browser, watch):
    watch("brittle", 0)
    assert "failed in step 10" in browser.find(".notice.error").text
    assert browser.each("header .returned code") == ["[0.1]"]
    browser.find(".notice.error a").click()
    browser.shows(LABEL, ["step 10 of 10"])
    browser.shows(".call h3 .soft", ["row 2 of the chunk"])
    browser.has_values({"action": [NONE], "observation.state": ["10", "2"]})


def test_each_frame_names_its_step(browser, watch):
    """The clip has every third step, and the camera every fourth."""
    watch("fast", 0)
    for step, clip, camera in ((12, 12, 12), (14, 12, 12), (16, 15, 16), (30, 30, 28)):
        browser.execute_script(f"location.hash = 'step={step}'")
        captions = [f"at step {own}" + f", not {step}" * (own != step) for own in (clip, camera)]
        browser.shows(CAPTIONS, captions)
        browser.shows("video", [clip], f"Math.round({FIRST_PIXEL}[0] / 8)")
        browser.shows(CAMERA, [[camera, 2, 0]], FIRST_PIXEL)
    browser.has_values({"observation.state": ["30", "2"], "action": [NONE], "latency, ms": [NONE]})


def test_depth_and_stacked_frames_are_shown_in_grey(browser, watch):
    watch("senses", 10)
    browser.shows(CAMERA, [[51] * 3, [64] * 3], FIRST_PIXEL)
    browser.shows(".screens small", ["black is 0 and white is 5", "3 frames"])
    browser.find(".screens input").click()
    browser.shows(CAMERA, [[51] * 3, [64, 72, 80]], FIRST_PIXEL)


def test_an_episode_of_a_batch_has_its_own_row(browser, watch):
    watch("batch", 7, "0.0.2")
    browser.has_values({"observation.state": ["7", "3"], "action": ["0.1"], "reward": ["7.1"]})
    browser.shows(CAMERA, [[7, 3, 0]], FIRST_PIXEL)
    assert "latency of the batch, ms" in browser.values()


def test_every_number_of_a_long_state_is_within_reach(browser, watch):
    watch("huge", 2)
    assert browser.find(".more").text == "Show more: 8 of 20 charts are hidden"
    browser.find(".more").click()
    browser.has_values({"observation[128:130] of 130": ["256", "258"], "action": ["0"]})
    assert not browser.find(".more").is_displayed()


def test_a_tuple_of_numbers_is_one_track_to_the_last_step():
    options = {"control.max_steps": 9}
    evaluate(env="Blackjack-v1", policy=lambda _: 0, episodes=1, options=options)
    with viewing() as viewer:
        found = viewer.tracks("/runs/latest/episodes/0.0.0")
    assert list(found) == ["action", "reward", "observation", "latency, ms"]
    assert [(step, len(numbers)) for step, *numbers in found["observation"]] == [(0, 3), (1, 3)]


def test_a_prediction_begins_with_its_worst_number_and_has_all(browser, watch):
    watch("six", "10&call")
    browser.has_values({"observation[6]": ["60", "70"], "observation[7]": ["70", "70"]})
    browser.has_values({"mean squared error of all sequences": ["12.5"]})
    numbers = [title for title in browser.values() if title.startswith("observation")]
    assert (numbers[0], len(numbers)) == ("observation[6]", 8)
    listed = browser.until(lambda: [t for t in browser.each(".call dd") if "(8, 10, 1)" in t])
    assert listed[0].count(".") == 80


def test_a_stride_is_counted_in_environment_steps(browser, watch):
    watch("stride", 4)
    browser.shows(LABEL, ["step 4 of 20"])
    browser.has_values({"observation[6]": ["24", "34"]})
    browser.press(Keys.RIGHT)
    browser.has_values({"observation[6]": [NONE, NONE]})


def test_each_scored_horizon_has_its_frames_and_a_divergence_is_marked(browser, watch):
    for step, blue in ((1, 0), (5, 200), (10, 200)):
        watch("pixels", step)
        browser.shows(STRIPS, [[step, 2, 0], [step, 2, blue]], FIRST_PIXEL)
    watch("pixels", 5, "1.0.0")
    browser.shows(CAPTIONS, ["at step 5", "at step 2, not 5"])
    assert browser.each(".notice.error") == ["The prediction diverged at step 3"]
    browser.has_values({"state[0]": ["5", NONE]})


def test_the_calls_of_a_start_policy_are_not_the_models(browser, watch):
    watch("led", "3&call")
    browser.shows(LABEL, ["step 3 of 10"])
    browser.shows(".call p b", ["rollout"])
    assert "The calls of steady are left out: 5." in browser.each(".notes li")


def test_planners_with_other_rounds_play_in_step(browser, watch):
    watch("mpc-1", "5&call", "0.0.0?beside=0.0.0&of=mpc-3")
    browser.shows(LABEL, ["step 5 of 8"])
    browser.shows("video", [5, 5], f"Math.round({FIRST_PIXEL}[0] / 8)")
    browser.shows(".call [name=call]", ["3"], "it.max")
    for side in (1, 2):
        browser.has_values({"observation.state": ["5", "2"]}, side)
        found = {title: float(first) for title, (first, *_) in browser.values(side).items()}
        assert found["the latest plan"] == found["action"]
        assert found["reward"] == pytest.approx(5 + found["action"], abs=1e-3)
        assert -30 <= found["the plan's predicted cost"] < -26


def test_a_planners_episode_offers_a_command_that_films_it():
    flags = "--suite", "mpc", "--env", counting.ENV, "--episodes", 1
    flags += "--model", "support.watched:exact", "--option", "mpc.max_steps=2"
    wf("eval", *flags, env=IMPORTABLE)
    with viewing() as viewer:
        (command,) = texts(viewer.page("/runs/latest/episodes/0.0.0"), ".no-frames pre")
        wf(*shlex.split(command)[1:], env=IMPORTABLE)
        assert viewer.page("/runs/latest/episodes/0.0.0").select("[data-screen=clip]")


def test_imitation_has_the_recorded_action_beside_the_chosen_one(browser, watch):
    watch("copy", 101)
    browser.has_values({"action 13": ["1.101", "6.101"]})
    assert next(iter(browser.values())) == "action 13"
    browser.press(Keys.LEFT)
    browser.has_values({"action 13": ["1.1", "1.1"]})


def test_the_reports_plot_of_imitation_keeps_the_peak(episodes):
    run = reading.Log(episodes).run("copy")
    first = run.recording(run.episodes[0]).attachment("figures")[0]
    assert (first["title"][:9], len(first["series"][1]["points"])) == ("Action 13", 200)
    assert [101, 6.101] in first["series"][1]["points"]


def test_a_lerobot_data_set_plays_with_its_frames_and_names(browser, watch):
    watch("lerobot", 7)
    browser.has_values({"action lift": ["7", "0"]})
    browser.shows(CAMERA, [[5, 0, 0]], FIRST_PIXEL)
    browser.shows(CAPTIONS, ["at step 5, not 7"])
    assert "lift the cube" in browser.find(".side header").text
    assert "reward" not in browser.values()


def test_a_servers_chunk_is_shown_whole_until_the_connection_drops(browser, watch):
    watch("served", "25&call")
    browser.has_values({"action": ["0.25"]})
    browser.shows(".call .returned code", ["[0.25]"])
    assert all(
        f"[0.{row}]" in browser.find(".call div").get_attribute("textContent") for row in (24, 49)
    )
    browser.press(Keys.END)
    browser.shows(LABEL, ["step 50 of 50"])
    browser.has_values({"action": [NONE], "observation.state": ["50", "2"]})
    assert "connection" in browser.find(".call .error").text


def test_an_imagined_episode_plays_beside_the_real_one_from_its_start(browser, watch):
    watch("blue_from_five", 6, "0.0.1")
    browser.find("a[href$='/real']").click()
    browser.shows(".side h2", ["steady\nsucceeded", "steady\nmeasured\nimagined by blue_from_five"])
    browser.shows(CAMERA, [[6, 2, 0]] * 2, FIRST_PIXEL)


def test_an_imagined_episode_ends_where_its_model_diverges(browser, watch):
    watch("nan_from_three", 99)
    browser.shows(LABEL, ["step 2 of 2"])
    browser.has_values({"observation.state": ["2", "1"], "action": ["0.02"], "reward": [NONE]})
    assert browser.each(".notice.error") == ["The world model diverged in step 2"]


def test_a_stopped_run_keeps_its_chunks_and_leads_to_its_resume(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", IMPORTABLE["PYTHONPATH"])
    flags = "--env", counting.ENV, "--policy", reference("stalling"), "--seeds", 2, "--name", "cut"
    with start_wf("eval", *flags) as process:
        wait_until(Path("stalled").exists)
        process.send_signal(signal.SIGTERM)
        process.wait(60)
    with viewing() as viewer:
        found = viewer.tracks("/runs/cut/episodes/0.0.0")
        assert found["action"] == [[step, pytest.approx(step / 100)] for step in range(8)]
        (command,) = texts(viewer.page("/runs/cut"), ".resume pre")
        wf(*shlex.split(command)[1:])
        cut, resumed = run_ids("cut")
        assert texts(viewer.page(f"/runs/{cut}"), ".lineage, .resume") == [
            f"The run {resumed} resumes this one."
        ]
        assert texts(viewer.page("/runs/cut"), ".lineage") == [f"This run resumes {cut}."]


def test_the_player_says_when_the_viewer_is_away_and_recovers(browser, watch):
    watch("real", 3)
    with browser.offline():
        browser.press(Keys.END, Keys.SHIFT, Keys.LEFT)
        browser.until(lambda: "does not answer" in browser.find(".problem").text)
        browser.shows(CAPTIONS, ["could not be read"])
    browser.shows(".problem", [True], "it.hidden")
    browser.shows(CAMERA, [[20, 1, 0]], FIRST_PIXEL)


def test_the_place_survives_a_reload_during_play_and_the_next_episode(browser, watch):
    watch("real", "4&speed=2")
    browser.press(" ")
    browser.until(lambda: "#step=6" in browser.current_url)
    browser.refresh()
    (label,) = browser.until(lambda: list(filter(None, browser.each(LABEL))))
    assert 6 <= int(label.split()[1]) < 30
    browser.press("n")
    browser.shows("h1 .soft", ["seed 2"])
    browser.shows(LABEL, [label])
