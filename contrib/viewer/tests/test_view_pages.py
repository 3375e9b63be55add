"""What the server answers, held against the commands and against what the environment did."""

import io
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import counting, watched
from support.commands import REPOSITORY, wf
from support.counting import MARKUP, STEPS, reference
from support.logs import LOG, query, tamper
from support.viewing import damage_frame, run_ids, texts, viewing
from worldforge_host import EvaluationScenario, EvaluationSuite, evaluate, run_episode
from worldforge_viewer.listing import naturally

NAMES = ".runs th[scope=row] > a:first-child"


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
        ({"q": "success > +9e-1", "name": "sweep"}, ["sweep"]),
        ({"q": "success > -1e+2", "name": "sweep"}, ["sweep", "sweep"]),
        ({"q": "absent"}, []),
    ],
)
def test_runs_are_searched_filtered_and_sorted(viewer, asked, expected):
    assert texts(viewer.page("/", **asked), NAMES) == expected


def test_tags_and_headlines_sort_as_numbers(viewer):
    by_tag = viewer.page("/", name="sweep", sort="tag")
    assert texts(by_tag, "td .tag") == ["step=20", "step=100"]
    by_headline = viewer.page("/", name="sweep", sort="headline")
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
    found = viewer.tracks(f"/runs/{name}/episodes/0.0.0")
    asked = range(0, steps, chunk)
    assert found["observation.state"] == [[step, step, 2] for step in range(steps + 1)]
    assert [step for step, _ in found["latency, ms"]] == list(asked)
    assert dict(found["action"]) == pytest.approx({n: n % 100 / 100 for n in range(steps)})
    assert dict(found["reward"]) == pytest.approx({n: n + n % 100 / 100 for n in range(steps)})


def test_the_call_that_failed_is_the_last_step(viewer):
    episode = viewer.page("/", status="failed", suite="control").select_one(NAMES)["href"]
    episode += "/episodes/0.0.0"
    found = viewer.tracks(episode)
    assert (len(found["observation.state"]), len(found["reward"])) == (4, 3)
    assert MARKUP in texts(viewer.page(f"{episode}/steps/3"), ".error")[0]


@pytest.mark.parametrize("name", ["chunks", "digests"])
def test_without_frames_it_gives_a_command_that_renders_them(viewer, name):
    (command,) = texts(viewer.page(f"/runs/{name}/episodes/0.0.0"), ".no-frames pre")
    wf(*shlex.split(command)[1:], env={"PYTHONPATH": str(REPOSITORY / "tests")})
    assert Path("episode.mp4").stat().st_size


def test_a_call_gives_a_command_that_prints_it_whole(viewer):
    (command,) = texts(viewer.page("/runs/both/episodes/1.0.5/steps/7"), "pre")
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
        ("/runs/model/episodes/0.0.0/real", 404, "No real run"),
        ("/runs/both/episodes/0.0.0/steps/0/frame?camera=observation.state", 404, "no such frame"),
        ("/runs/both/episodes/0.0.0/clip", 404, "has no video"),
        ("/runs/digests/episodes/0.0.0/steps/0/frame?camera=observation.camera", 409, "digest"),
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
        assert f"older format {log_format}" in texts(viewer.page("/runs/latest"), "main > *")[0]
        for path in waiting:
            page = viewer.page(path)
            links = {link["href"].split("?")[0] for link in page.select("a[href^='/runs/']")}
            links |= {f"{path}/steps/0" for _ in page.select("[data-episode]")}
            for link in sorted(links - seen):
                viewer.get(link) if "/report/" in link else waiting.append(link)
            seen |= links
            if page.select("[data-episode]"):
                assert viewer.tracks(path)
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
    frames = "/runs/long/episodes/0.0.0/steps/{}/frame?camera=observation.camera"
    digest = damage_frame(step=200, seed=2)
    with viewing() as viewer:
        assert digest in viewer.get(frames.format(200), 409).text
        assert digest in texts(viewer.page("/runs/long/verify", 409), ".verdict")[0]
        with Image.open(io.BytesIO(viewer.get(frames.format(201)).content)) as frame:
            assert frame.getpixel((0, 0)) == (201, 2, 0)
        assert texts(viewer.page("/runs/both/verify"), "h1") == ["Nothing is damaged"]


def test_a_forged_figure_is_never_listed(own_copy):
    old, _ = run_ids("sweep")
    forged = """replace(payload, '"success":0.0', '"success":1.0')"""
    with viewing() as viewer:
        assert texts(viewer.page("/", tag="step=20"), ".headline b") == ["0.750"]
        tamper(f"UPDATE events SET payload = {forged} WHERE run_id = '{old}'")
        page = viewer.page("/", tag="step=20")
        assert texts(page, ".runs .chip, .headline b") == ["broken"]


def test_a_run_that_is_too_long_to_check_at_once_waits_without_a_figure():
    evaluate(env="Pendulum-v1", policy=lambda _: [0.0], episodes=150)
    with viewing() as viewer:
        page = viewer.page("/")
        assert texts(page, ".runs .chip, .headline b") == ["checking"]
        assert texts(viewer.page("/", q="return < 0"), "[data-waiting]") == ["Checking 1 more…"]
        viewer.get("/", 200, {"X-Shown-Version": "none"})
        assert texts(viewer.page("/", q="return < 0"), ".runs .chip") == ["completed"]


def test_the_run_with_the_best_provider_sorts_first():
    np.savez("data.npz", observations=np.zeros((1, 4, 1)), actions=np.zeros((1, 3, 1)))
    for name, errors in {"fair": [2.0], "best": [9.0, 1.0], "worst": [3.0]}.items():
        policies = {f"off-{error}": lambda _, error=error: [error] for error in errors}
        evaluate(dataset="data.npz", policy=policies, name=name)
    with viewing() as viewer:
        assert texts(viewer.page("/", sort="headline"), NAMES) == ["best", "fair", "worst"]


def test_a_comparison_offers_only_metrics_that_it_can_judge(viewer, workspace):
    runs = run_ids("sweep", workspace / LOG.name)
    offered = texts(viewer.page("/compare", run=runs), "[name=metric] option")[1:]
    assert {"success", "return"} <= set(offered)
    for metric in offered:
        assert texts(viewer.page("/compare", run=runs, metric=metric), ".paired"), metric


def test_an_episodes_shade_follows_its_value():
    report = evaluate(env="CartPole-v1", provider="random", episodes=6)
    returns = np.array([result.metrics["return"] for result in report.results])
    with viewing() as viewer:
        shades = [float(tile["opacity"]) for tile in viewer.page("/runs/latest").select("rect")]
    assert shades == pytest.approx(0.1 + 0.9 * (returns - min(returns)) / np.ptp(returns), abs=1e-3)


def test_an_imported_run_says_so_before_its_verdict(workspace):
    Path("report.json").write_bytes(
        wf("replay", "both", "--format", "json", "--workspace", workspace).raw
    )
    wf("runs", "import", "report.json")
    with viewing() as viewer:
        assert "imported from the report" in texts(viewer.page("/runs/latest"), ".remarks, h1")[0]


def test_a_merged_run_plays_the_episodes_of_its_shards():
    flags = "--env", reference("Counter"), "--policy", reference("steady"), "--seeds", "4-7"
    for number in (1, 0):
        wf("eval", *flags, "--name", "big", "--shard", f"{number}/2", "--workspace", f"s{number}")
    wf("runs", "merge", "s1", "s0")
    second, first, merged = run_ids("big")
    with viewing() as viewer:
        assert texts(viewer.page("/"), ".condition") == ["shard 0/2", "shard 1/2"]
        page = viewer.page(f"/runs/{merged}")
        assert texts(page, ".lineage") == [f"This run merges {first}, {second}."]
        for number in range(4):
            states = viewer.tracks(f"/runs/{merged}/episodes/0.0.{number}")["observation.state"]
            assert states[-1] == [STEPS, STEPS, 4 + number]
        page = viewer.page(f"/runs/{second}")
        assert texts(page, ".lineage") == [f"The run {merged} merges this one."]
        assert texts(page, "#episodes tbody th") == ["▶ #1", "▶ #3"]


def test_a_deleted_run_leaves_its_record_and_deleted_frames_are_named(own_copy):
    (gone,) = run_ids("both")
    episode = "/runs/long/episodes/0.0.0"
    with viewing() as viewer:
        assert viewer.page(episode).select("canvas")
        assert texts(viewer.page("/", q="both"), NAMES) == ["both"]
        wf("runs", "delete", "both", "--yes")
        wf("runs", "delete", "long", "--frames", "--yes")
        assert f"run {gone} was deleted" in texts(viewer.page(f"/runs/{gone}", 404), ".verdict")[0]
        (record,) = viewer.page("/", q="both").select(NAMES)
        cells = texts(viewer.page(record["href"]), ".deleted tbody :is(th, td)")
        assert cells[:3] == [f"both{gone}", "completed", "success 1.00, 0.750"]
        page = viewer.page(episode)
        assert "were deleted" in texts(page, ".remarks")[0]
        assert (page.select("canvas"), texts(page, ".problem")) == ([], [""])
        assert len(viewer.tracks(episode)["observation.state"]) == 601
        assert "no longer in the log" in viewer.get(f"{episode}/steps/300").text
        assert "deleted" in texts(viewer.page("/runs/long/verify"), ".verdict")[0]


def test_a_gate_and_the_runs_that_it_judged_lead_to_each_other(own_copy):
    old, new = run_ids("sweep")
    wf("runs", "compare", new, old, "--mode", "regression", "--check", expect=3)
    with viewing() as viewer:
        (link,) = viewer.page(f"/runs/{new}").select(".lineage a")
        assert texts(viewer.page(link["href"]), ".lineage p") == [
            f"This run compares with {new}.",
            f"This run judges {old}.",
        ]


def test_decimal_tags_sort_by_their_value():
    tags = ["lr=0.0003", "lr=0.001", "lr=0.25", "lr=0.5"]
    assert naturally(set(tags)) == tags


def test_the_real_episode_is_of_the_same_policy_and_not_only_of_its_name():
    for policy in ("steady", "in_fours"):
        Path("net.py").write_text(f"from support.counting import {policy} as act")
        evaluate(env=counting.ENV, policy="net.py:act", seeds="2", name=policy)
        if policy == "steady":
            evaluate(
                env=counting.ENV, policy="net.py:act", model=watched.exact, seeds="2", name="dream"
            )
    with viewing() as viewer:
        assert run_ids("steady")[0] in viewer.get("/runs/dream/episodes/0.0.0/real").url.path
        wf("runs", "delete", "steady", "--yes")
        viewer.get("/runs/dream/episodes/0.0.0/real", 404)


def test_an_imagined_episode_says_that_its_model_skips_steps():
    class Skipping:
        stride = 2

        def rollout(self, observations, actions):
            states = watched.Strider().rollout(observations, actions)
            return {"observation": states, "reward": np.ones(states.shape[:2])}

    evaluate(env=watched.Wide, policy=watched.idle, model=Skipping, seeds="2")
    with viewing() as viewer:
        rewards = viewer.tracks("/runs/latest/episodes/0.0.0")["reward"]
        (remark,) = texts(viewer.page("/runs/latest/episodes/0.0.0"), ".remarks")
    assert rewards[:4] == [[0, 0], [1, 1], [2, 0], [3, 1]]
    assert "predicts once in 2 steps" in remark


def test_two_episodes_from_other_starts_say_so(viewer):
    notices = [
        texts(viewer.page("/runs/both/episodes/0.0.0", beside=beside), ".other-starts")
        for beside in ("1.0.0", "1.0.1")
    ]
    assert notices == [[], ["These two episodes began from different starts."]]


def test_a_plot_that_goes_past_the_last_step_is_shown_whole_and_apart():
    def play(context):
        run_episode(context, counting.Counter(steps=3))
        for title, last in (("within", 3), ("past", 9)):
            context.attach_plot(title, {"y": [(0, 1), (last, 2)]}, x="step")
        return context.outcome(score=1, passed=True)

    scenario = EvaluationScenario("play", "", ["policy"], play)
    evaluate(suite=EvaluationSuite("Own", [scenario], suite_id="own"), policy=counting.steady)
    with viewing() as viewer:
        assert viewer.tracks("/runs/latest/episodes/0.0.0").keys() & {"within", "past"} == {
            "within"
        }
        assert texts(viewer.page("/runs/latest/episodes/0.0.0"), ".figures figcaption") == ["past"]


def test_a_killed_batch_says_that_calls_are_left_out():
    evaluate(env=counting.ENV, policy=watched.Rows, seeds="1-2", num_envs=2)
    tamper("DELETE FROM events WHERE seq > 10")
    with viewing() as viewer:
        notes = texts(viewer.page("/runs/latest/episodes/0.0.0"), ".notes li")
    assert notes[-1].startswith("The batch's later calls are left out")
