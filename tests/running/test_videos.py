import base64
import io
import re
import shutil
from pathlib import Path

import av
import gymnasium
import numpy as np
import pytest

from support import batches, environments
from support.commands import cut_short, wf
from support.environments import Line, swing
from support.logs import query
from worldforge_host import prepare_rendering
from worldforge_host.suites.videos import ClipCamera

pytestmark = pytest.mark.slow

FILE = environments.__file__


def line(*more, kind="Line", policy="forward", steps=5, seeds="0-3"):
    chosen = ("--env", f"{FILE}:{kind}", "--policy", f"{FILE}:{policy}", "--seeds", seeds)
    return ("eval", *chosen, "--option", f"control.max_steps={steps}", *more)


def frames_of(video):
    with av.open(io.BytesIO(video)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def places_in(video):
    """Read `Line`'s place off each frame."""
    return [round(frame[10].mean() / 255 * 16) for frame in frames_of(video)]


def played(page):
    sources = re.findall(r'<video [^>]*src="data:video/mp4;base64,([^"]*)"', page)
    return sorted(places_in(base64.b64decode(source)) for source in sources)


def test_all_episodes_are_played_and_filming_changes_no_result():
    plain = wf(*line("--format", "json")).json
    filmed = wf(*line("--format", "json", "--video", "all", "--workers", 2)).json
    assert filmed["results"] == plain["results"]
    page = wf("replay", "latest", "--format", "html").text
    assert played(page) == [list(range(seed, seed + 6)) for seed in range(4)]
    assert "media-src data:" in page
    wf("runs", "bundle", "latest", "--output", "bundle")
    wf("verify", "--bundle", "bundle")


def test_failures_are_episodes_without_success_and_errors():
    page = wf(*line("--video", "failures", "--format", "html", kind="EvenSeedsWin", steps=1)).text
    assert played(page) == [[1, 2], [3, 4]]
    command = line("--video", "failures", "--format", "html", policy="stumble", steps=2)
    assert played(wf(*command, expect=3).text) == [[2, 3], [3]]
    assert "Try --video all" in wf(*line("--video", "failures")).errors


def test_a_resumed_run_keeps_recording_videos():
    shutil.copy(FILE, "mine.py")
    command = [part.replace(FILE, "mine.py") for part in line("--video", "all", steps=1)]
    cut_short(*command)
    assert len(played(wf("resume", "latest", "--format", "html").text)) == 4


def test_video_failure_is_reported_and_changes_no_result():
    broken = ("--option", 'control.env_kwargs={"fault": "render"}')
    done = wf(*line("--video", "all", "--format", "json", *broken))
    assert [result["metrics"]["return"] for result in done.json["results"]] == [5] * 4
    assert "no video: WorldForgeError: what render() returns" in done.errors
    assert (
        "no video"
        in wf(
            "render",
            "latest",
            "--output",
            "a.mp4",
            "--suite",
            "control",
            "--option",
            f"control.env={FILE}:Line",
            expect=2,
        ).errors
    )
    assert "started no environment" in wf("eval", "--video", "all").errors


def test_a_long_episode_gives_a_short_clip_of_evenly_spaced_steps():
    environment, camera = Line(render_mode="rgb_array"), ClipCamera()
    environment.reset(seed=0)
    camera.film(environment)
    for step in range(1, 5001):
        environment.step([15 / 5000])
        camera.film(environment, is_last=step == 5000)
    places = places_in(camera.to_dict()["mp4"])
    assert 128 <= len(places) <= 257
    assert places == pytest.approx(np.linspace(0, 15, len(places)), abs=1)
    assert environment.renders < 1000


@pytest.fixture
def mine():
    """A run of files in the working directory, whose policy is then removed."""

    def run(*more, env="world.py:Line", policy="forward", expect=0):
        for name in ("world.py", "policy.py"):
            shutil.copy(FILE, name)
        chosen = ("--env", env, "--policy", f"policy.py:{policy}", "--seeds", "2,0")
        wf("eval", *chosen, "--option", "control.max_steps=2", *more, expect=expect)
        Path("policy.py").unlink()

    return run


@pytest.mark.parametrize(("name", "record"), [("a.mp4", "full"), ("new/a.GIF", "digests")])
def test_an_episode_is_rendered_without_its_policy_and_logs_nothing(mine, name, record):
    mine("--record", record)
    events = query("SELECT count(*) FROM events")
    assert "episode 1, 2 steps" in wf("render", "latest", "--episode", 1, "--output", name).text
    assert places_in(Path(name).read_bytes()) == [0, 1, 2]
    assert query("SELECT count(*) FROM events") == events


def test_episode_without_a_success_metric_is_rendered_as_the_failure(mine):
    Path("silent.py").write_text(
        "from world import Line\n"
        "class Silent(Line):\n"
        "    def step(self, action):\n"
        "        info = {'success': True} if self.np_random_seed == 2 else {}\n"
        "        return *super().step(action)[:4], info\n"
    )
    mine(env="silent.py:Silent")
    assert "episode 1" in wf("render", "latest", "--output", "a.gif").text


def test_an_episode_is_rendered_after_its_suite_has_gained_a_metric():
    source = Path(batches.__file__).read_text()
    Path("b.py").write_text(source.replace('{"success": place > 0}', "{}"))
    wf("eval", "--env", "b.py:Walk", "--policy", "b.py:act", "--seeds", 2)
    Path("b.py").write_text(source)
    assert "5 steps" in wf("render", "latest", "--output", "a.gif").text


def test_the_first_failure_is_rendered_up_to_its_error(mine):
    mine("--policy", "policy.py:forward", policy="stumble", expect=3)
    assert "stumble in Line, episode 0" in wf("render", "latest", "--output", "a.gif").text
    assert places_in(Path("a.gif").read_bytes()) == [2, 3]
    wf("render", "latest", "--policy", "forward", "--output", "a.gif")
    assert places_in(Path("a.gif").read_bytes()) == [2, 3, 4]


@pytest.mark.parametrize(
    ("change", "says"),
    [({"SHIFT": "1e-9"}, "request differs"), ({"WAGE": "2"}, "its return was 2.0, and is now 4.0")],
)
def test_episode_that_replays_differently_is_refused(mine, change, says):
    mine()
    Path("a.mp4").write_text("older")
    assert says in wf("render", "latest", "--output", "a.mp4", env=change, expect=2).errors
    assert {path.name: path.read_text() for path in Path().glob("*a.mp4*")} == {"a.mp4": "older"}


def test_unknown_choice_is_refused_with_the_available_values(mine):
    mine()
    for choice, says in (
        (("--episode", 2), "no finished episode 2. It has: 0, 1"),
        (("--provider", "other"), "It has: forward"),
    ):
        assert says in wf("render", "latest", "--output", "a.mp4", *choice, expect=2).errors
    assert "end in .mp4 or .gif" in wf("render", "latest", "--output", "a.avi", expect=2).errors


def test_pendulum_is_rendered_as_gymnasium_draws_it_with_no_display(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    command = ("--env", "Pendulum-v1", "--policy", f"{FILE}:swing", "--seeds", 7)
    wf("eval", *command, "--option", "control.max_steps=10")
    assert wf("render", "latest", "--output", "a.mp4").errors == ""
    prepare_rendering()
    bare = gymnasium.make("Pendulum-v1", render_mode="rgb_array")
    observation, drawn = bare.reset(seed=7)[0], [bare.render()]
    for _ in range(10):
        observation = bare.step(swing(observation))[0]
        drawn.append(bare.render())
    nearest = [
        np.abs(np.array(drawn, np.int16) - frame).mean(axis=(1, 2, 3)).argmin()
        for frame in frames_of(Path("a.mp4").read_bytes())
    ]
    assert nearest == list(range(11))
