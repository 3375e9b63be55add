"""What the server answers, held against the commands and against what the environment did."""

import io
import json
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image

from support.commands import REPOSITORY, wf
from support.counting import MARKUP, STEPS
from support.logs import LOG, query, tamper
from support.viewing import damage_frame, run_ids, texts, viewing
from worldforge_viewer.listing import naturally

NAMES = ".runs th[scope=row] > a:first-child"


def tracks(viewer, episode):
    found, start = {}, 0
    while start is not None:
        part = viewer.get(f"{episode}/tracks", start=start).json()
        for title, track in part["tracks"].items():
            found.setdefault(title, []).extend(track["rows"])
        start = part["next"]
    return found


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({"name": "sweep"}, ["sweep", "sweep"]),
        ({"tag": "step=20"}, ["sweep"]),
        ({"suite": "prediction"}, ["model"]),
        ({"provider": "fickle"}, ["both"]),
        ({"status": "failed", "suite": "control"}, [MARKUP]),
        ({"q": "FOURS control"}, ["chunks"]),
        ({"q": "success < 0.8", "sort": "name"}, ["both", "sweep"]),
        ({"provider": "steady", "sort": "-name"}, ["long", "filmed", "digests", "both"]),
        ({"q": "absent"}, []),
    ],
)
def test_runs_are_searched_filtered_and_sorted(viewer, asked, expected):
    assert texts(viewer.page("/", **asked), NAMES) == expected


def test_tags_and_headlines_sort_as_numbers(viewer):
    by_tag = viewer.page("/", name="sweep", sort="tag")
    assert texts(by_tag, "td .tag") == ["step=20", "step=100"]
    by_headline = viewer.page("/", name="sweep", sort="-headline")
    assert texts(by_headline, ".headline b") == ["1.00", "0.750"]


def test_a_run_gives_the_reports_answer_and_files(viewer, workspace):
    page = viewer.page("/runs/both")
    ((headline,), (detail,)) = texts(page, ".verdict h1"), texts(page, ".verdict p")
    assert f"**{headline}.** {detail}" in viewer.get("/runs/both/report/markdown").text
    assert texts(page, ".means tbody tr:first-child b") == ["1.00", "0.750"]
    assert texts(page, ".overview p") == ["steady", "fickle 2 of 8 failed"]
    assert texts(page, "a[download]") == ["HTML", "Markdown", "JSON", "CSV", "JUnit"]
    for report_format in ("html", "json", "junit"):
        printed = wf("replay", "both", "--format", report_format, "--workspace", workspace)
        assert viewer.get(f"/runs/both/report/{report_format}").content == printed.raw


def test_episodes_are_filtered_and_sorted(viewer):
    def listed(**asked):
        return texts(viewer.page("/runs/both", **asked), "#episodes tbody th")

    assert listed(show="failures", sort="-seed") == ["▶ #5", "▶ #1"]
    assert listed(provider="fickle", sort="metric:return")[:3] == ["▶ #1", "▶ #5", "▶ #0"]


@pytest.mark.parametrize(("name", "steps", "chunk"), [("long", 600, 1), ("chunks", STEPS, 4)])
def test_tracks_lie_on_the_environments_steps(viewer, name, steps, chunk):
    found = tracks(viewer, f"/runs/{name}/episodes/0.0.0")
    asked = range(0, steps, chunk)
    assert found["observation.state"] == [[step, step, 2] for step in asked]
    assert [step for step, _ in found["latency, ms"]] == list(asked)
    assert dict(found["action"]) == pytest.approx({n: n % 100 / 100 for n in range(steps)})
    assert dict(found["reward"]) == pytest.approx({n: n + n % 100 / 100 for n in range(steps)})


def test_the_call_that_failed_is_the_last_step(viewer):
    episode = viewer.page("/", status="failed", suite="control").select_one(NAMES)["href"]
    episode += "/episodes/0.0.0"
    found = tracks(viewer, episode)
    assert (len(found["observation.state"]), len(found["reward"])) == (4, 3)
    assert MARKUP in texts(viewer.page(f"{episode}/calls/3"), ".error")[0]


@pytest.mark.parametrize("name", ["chunks", "digests"])
def test_without_frames_it_gives_a_command_that_renders_them(viewer, name):
    (command,) = texts(viewer.page(f"/runs/{name}/episodes/0.0.0"), ".no-frames pre")
    wf(*shlex.split(command)[1:], env={"PYTHONPATH": str(REPOSITORY / "tests")})
    assert Path("episode.mp4").stat().st_size


def test_a_call_gives_a_command_that_prints_it_whole(viewer):
    (command,) = texts(viewer.page("/runs/both/episodes/1.0.5/calls/7"), "pre")
    event = wf(*shlex.split(command)[1:]).json
    assert (event["provider"], event["episode"]) == ("fickle", 5)
    assert "-0.07" in json.dumps(event["blobs"]["response"])


def test_a_comparison_and_a_curve_are_those_of_the_commands(viewer, workspace):
    old, new = run_ids("sweep", workspace / LOG.name)
    page = viewer.page("/compare", run=[new, old], metric="return")
    flags = "--metric", "return", "--workspace", workspace
    printed = wf("runs", "compare", old, new, "--mode", "regression", "--format", "html", *flags)
    assert viewer.get(page.select_one(".subject .end")["href"]).text + "\n" == printed.text
    assert texts(page, ".paired td:last-child") == ["0.00"] * 6 + ["8.70"] * 2
    plot = json.loads(viewer.page("/sweep", run="sweep").select_one("figure")["data-curves"])
    ((_, points),) = plot["curves"]
    assert [(point["x"], point["y"]) for point in points] == [(20, 0.75), (100, 1)]


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/runs/absent", 404, "has no run 'absent'"),
        ("/runs/both/episodes/9.9.9", 404, "has no episode 9.9.9"),
        ("/runs/both/episodes/0.0.0?beside=x", 404, "has no episode x"),
        (f"/runs/both/episodes/0.0.0/calls/{10**30}", 404, "has no call"),
        ("/runs/both/episodes/0.0.0/calls/0/frame?camera=observation.state", 404, "no such frame"),
        ("/runs/both/episodes/0.0.0/clip", 404, "has no video"),
        ("/runs/digests/episodes/0.0.0/calls/0/frame?camera=observation.camera", 409, "digest"),
        ("/runs/both/report/pdf", 400, "has no pdf report"),
        ("/compare?run=both", 400, "two runs at least"),
        ("/compare?run=both&run=timed", 200, "Not comparable"),
        ("/compare?run=both&run=sweep", 200, "--pair net=NAME"),
        ("/compare?run=both&run=sweep&pair=net=fickle&metric=absent", 200, "absent"),
        ("/compare?run=both&run=sweep&pair=net", 200, "--pair"),
        ("/sweep", 400, "one run at least"),
        ("/sweep?run=timed", 400, "benchmark"),
        ("/sweep?run=sweep&over=absent", 400, "absent"),
    ],
)
def test_a_wrong_address_gets_its_cause(viewer, path, status, message):
    assert message in texts(viewer.page(path, status), ".verdict")[0]


@pytest.mark.parametrize("log_format", [1, 2])
def test_every_link_of_a_released_log_opens(log_format):
    LOG.parent.mkdir()
    shutil.copy(REPOSITORY / f"tests/released/formats/{log_format}" / LOG.name, LOG)
    waiting, seen = ["/"], {"/"}
    with viewing() as viewer:
        for path in waiting:
            page = viewer.page(path)
            links = {link["href"].split("?")[0] for link in page.select("a[href^='/runs/']")}
            links |= {f"{path}/calls/0" for _ in page.select("[data-episode]")}
            for link in sorted(links - seen):
                viewer.get(link) if "/report/" in link else waiting.append(link)
            seen |= links
            if page.select("[data-episode]"):
                assert tracks(viewer, path)
    assert {f"/runs/{run_id}" for (run_id,) in query("SELECT run_id FROM events")} <= seen


def test_an_incomplete_run_is_marked_wherever_its_numbers_are(own_copy):
    old, new = run_ids("sweep")
    tamper(f"DELETE FROM events WHERE run_id = '{new}' AND seq > 200")
    with viewing() as viewer:
        assert texts(viewer.page("/", tag="step=100"), ".runs .chip") == ["incomplete"]
        for path in (
            f"/runs/{new}",
            f"/runs/{new}/verify",
            f"/runs/{new}/episodes/0.0.0",
            f"/runs/{old}/episodes/0.0.0?beside=0.0.0&of={new}",
            f"/compare?run={old}&run={new}",
            "/sweep?run=sweep",
        ):
            marks = texts(viewer.page(path), ".notice.unfinished, .verdict.unfinished")
            assert any("incomplete" in mark for mark in marks), path


def test_a_broken_run_shows_no_numbers(own_copy):
    old, new = run_ids("sweep")
    tamper(f"UPDATE events SET duration_ms = 0 WHERE run_id = '{new}' AND seq = 50")
    with viewing() as viewer:
        for path in (
            f"/runs/{new}",
            f"/runs/{new}/report/json",
            f"/runs/{new}/episodes/0.0.0",
            f"/runs/{old}/episodes/0.0.0?beside=0.0.0&of={new}",
            f"/compare?run={old}&run={new}",
            f"/compare?run={old}&run={new}&baseline={new}",
            "/sweep?run=sweep",
        ):
            assert texts(viewer.page(path, 409), "h1") == ["Broken"], path
        listed = viewer.page("/", status="broken", tag="step=100")
        assert (texts(listed, ".runs code"), texts(listed, ".headline b")) == ([new], [])


def test_a_damaged_blob_is_named_and_spoils_only_its_frame(own_copy):
    frames = "/runs/long/episodes/0.0.0/calls/{}/frame?camera=observation.camera"
    digest = damage_frame(step=200, seed=2)
    with viewing() as viewer:
        assert digest in viewer.get(frames.format(200), 409).text
        assert digest in texts(viewer.page("/runs/long/verify", 409), ".verdict")[0]
        with Image.open(io.BytesIO(viewer.get(frames.format(201)).content)) as frame:
            assert frame.getpixel((0, 0)) == (201, 2, 0)
        assert texts(viewer.page("/runs/both/verify"), "h1") == ["Nothing is damaged"]


def test_decimal_tags_sort_by_their_value():
    tags = ["lr=0.0003", "lr=0.001", "lr=0.25", "lr=0.5"]
    assert naturally(set(tags)) == tags
