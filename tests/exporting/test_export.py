"""`wf export` to an `.npz`, held against a bare loop and against the suite `imitation`."""

import json
import resource
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from exporting import walks
from exporting.walks import NO_ERRORS, assert_same, imitation_errors, play, truth, without_final
from support.commands import REPOSITORY, new_run, start_wf, wait_until, wf
from support.logs import LOG, query, tamper
from worldforge_host import BrokenChainError, WorldForgeError, evaluate
from worldforge_host.core.workspace import Workspace
from worldforge_host.exporting.dataset import ChosenEpisodes, ExportFilter
from worldforge_host.exporting.npz import write_npz
from worldforge_host.exporting.output import check_output, staged

OUT = Path("out.npz")


def export(run="latest", **choice):
    OUT.unlink(missing_ok=True)
    with staged(OUT, "npz") as path:
        write_npz(ChosenEpisodes(Workspace.locate(), run, ExportFilter(**choice)), path)
    return read()


def read():
    with np.load(OUT) as file:
        return {key: file[key] for key in file if key != "worldforge"}


def provenance():
    with np.load(OUT) as file:
        return json.loads(file["worldforge"].item())


def refused(message, run="latest", **choice):
    with pytest.raises(WorldForgeError, match=message):
        export(run, **choice)
    assert written() == []


def written():
    return [path.name for path in Path().glob("*out*")]


@pytest.mark.parametrize(
    ("policy", "view", "steering", "has_final"),
    [
        (walks.box, "state", "box", True),
        (walks.chunks, "state", "box", True),
        (walks.chunks, "nested", "box", True),
        (walks.discrete, "integer", "discrete", True),
        (walks.discrete, "image", "discrete", False),
        (walks.box, "camera", "box", False),
        (walks.box, "unusual", "box", False),
        (walks.box, "wide", "box", True),
    ],
)
def test_the_file_holds_what_happened_and_its_policy_imitates_it(policy, view, steering, has_final):
    play(policy, view, steering)
    expected = truth(policy, view, steering)
    assert_same(export(), expected if has_final else without_final(expected))
    assert imitation_errors(OUT, policy) == NO_ERRORS


def test_another_policy_does_not_imitate_it():
    play()
    export()
    assert all(error > 0.01 for _, error in imitation_errors(OUT, walks.chunks))


def test_each_part_of_an_action_is_an_array():
    play(walks.parts, steering="parts")
    assert_same(export(), truth(walks.parts, steering="parts"))


def test_an_episode_of_several_blocks_is_whole():
    play(walks.chunks, seeds=[503])
    assert_same(export(), truth(walks.chunks, seeds=[503]))


@pytest.mark.parametrize("view", ["state", "camera"])
def test_each_row_of_a_batch_is_an_episode(view):
    play(walks.Batched, view, num_envs=3)
    expected = truth(view=view)
    assert_same(export(), expected if view == "state" else without_final(expected))


def test_a_type_that_widens_in_a_later_episode_loses_nothing():
    thirds = iter([np.ones(2, "float32") / 3] * 3 + [np.ones(2) / 3] * 4)
    play(lambda _: next(thirds), seeds=[3, 4])
    assert export()["actions"][:, 0].tolist() == [np.float32(1 / 3).item()] * 3 + [1 / 3] * 4


def test_the_command_chooses_a_provider_and_its_successes():
    run_id = play([walks.box, walks.chunks]).run_id
    done = wf("export", run_id, "--output", OUT, "--provider", "chunks", "--successes")
    assert (done.text, done.errors) == ("out.npz: 2 episodes of chunks, 10 steps\n", "")
    assert_same(read(), truth(walks.chunks, seeds=[4, 6]))
    stated = provenance()
    assert stated["description"] == f"Successful episodes of chunks in run {run_id}."
    assert [(stated["log_head"],)] == query("SELECT hash FROM events ORDER BY seq DESC LIMIT 1")
    assert [(one["episode"], one["seed"]) for one in stated["episodes"]] == [(1, 4), (3, 6)]


def test_a_choice_that_fits_nothing_or_mixes_policies_is_refused():
    play([walks.box, walks.chunks], seeds=[3])
    refused("--provider must be one of the run's: box, chunks")
    refused("--provider must be one of", provider="other")
    refused("--scenario must be one of", provider="box", scenario="other")
    refused("no episode succeeded", provider="box", successes=True)
    evaluate(env="Pendulum-v1", provider="random", episodes=1, options={"control.max_steps": 2})
    refused("the run reports no success", successes=True)
    play(lambda _: 1 / 0, seeds=[3])
    refused("there are only the episodes of .* that ended in an error: 0")


def test_episodes_keep_their_scenarios_and_instructions():
    scenarios = {name: ("state", lambda _, n=name: {"instruction": f"go {n}"}) for name in "ab"}
    walks.play_suite(walks.told, **scenarios)
    export()
    listed = [(one["scenario"], one["instruction"]) for one in provenance()["episodes"]]
    assert listed == [("a", "go a")] * 4 + [("b", "go b")] * 4
    assert imitation_errors(OUT, walks.told) == NO_ERRORS * 2


def test_actions_of_zero_are_not_taken_for_placeholders():
    play(lambda _: np.zeros(2), "image")
    export()
    assert imitation_errors(OUT, lambda _: np.zeros(2)) == NO_ERRORS


def test_a_policy_that_takes_no_instruction_has_that_of_the_suite():
    play(options={"instruction": "walk on"}, seeds=[3])
    export()
    assert provenance()["episodes"][0]["instruction"] == "walk on"


@pytest.mark.parametrize("other", ["wide", "camera"])
def test_unlike_scenarios_make_no_one_data_set(other):
    walks.play_suite(walks.box, a=("state", lambda _: {}), b=(other, lambda _: {}))
    refused("episode 0 of b cannot be exported.*hoose a --scenario")
    assert_same(export(scenario="a"), truth())


def test_an_observation_that_is_made_on_demand_is_there_only_where_the_policy_was_asked():
    doubled = ("state", lambda _: {"observe": lambda state: 2 * state})
    walks.play_suite([walks.box, walks.chunks], a=doubled)
    refused("step 1 is inside a chunk", provider="chunks")
    expected = without_final(truth(lambda state: walks.box(2 * state)))
    assert_same(export(provider="box"), expected | {"observations": 2 * expected["observations"]})


def test_a_suite_with_its_own_policy_is_exported_only_if_no_image_can_be_missing():
    own = {view: (view, lambda _: {"policy": walks.box}) for view in ("state", "camera")}
    walks.play_suite(walks.box, **own)
    refused("its suite calls the provider itself", scenario="camera")
    assert_same(export(scenario="state"), truth())


def test_frames_inside_a_chunk_are_refused_and_the_advice_records_them():
    play(walks.chunks, "camera")
    refused("step 1 is inside a chunk.*observations/pixels.*chunk_steps=1")
    play(walks.chunks, "camera", options={"chunk_steps": 1})
    assert_same(export(), without_final(truth(view="camera")))
    assert imitation_errors(OUT, walks.chunks, chunk_steps=1) == NO_ERRORS


@pytest.mark.parametrize(
    ("view", "settings", "message"),
    [
        ("camera", {"record": "digests"}, "--record full"),
        ("wide", {"record": "digests"}, "--record full"),
        ("secret", {}, "was redacted"),
        ("object", {}, "observations/handle is an object"),
        ("ragged", {}, "observations has the shapes"),
    ],
)
def test_what_the_log_does_not_hold_is_refused(view, settings, message):
    play(lambda _: np.zeros(2), view, seeds=[3], **settings)
    refused(message)


def test_a_run_of_digests_still_has_small_states():
    play(record="digests")
    assert_same(export(), truth())


def test_frames_that_a_bundle_left_out_are_refused(monkeypatch):
    run_id = play(view="camera", seeds=[3]).run_id
    wf("runs", "bundle", run_id, "--output", "bundle")
    monkeypatch.setenv("WORLDFORGE_WORKSPACE", "other")
    wf("runs", "import", "bundle")
    refused("left out of a bundle", run_id)


def test_a_run_of_release_0_7_is_refused():
    LOG.parent.mkdir()
    shutil.copy(REPOSITORY / "tests/released/formats/2" / LOG.name, LOG)
    ((run_id,),) = query("SELECT DISTINCT run_id FROM events WHERE provider = 'Chunked'")
    refused("before 0.8 logged none.*Record them with wf rerun", run_id)


def test_a_suite_that_carries_out_no_actions_is_refused():
    evaluate(provider="mock")
    refused("the log has no steps")
    np.savez("data.npz", observations=np.ones((2, 4, 3)), actions=np.ones((2, 3, 2)))
    evaluate(dataset="data.npz", policy=walks.box)
    refused("never carries out an action")


def test_a_changed_log_is_refused():
    play(seeds=[3])
    tamper("UPDATE events SET payload = payload || ' ' WHERE kind = 'episode.steps'")
    with pytest.raises(BrokenChainError):
        export()


def test_an_episode_that_ended_in_an_error_is_left_out_and_named():
    answers = iter([walks.box] * 5 + [None] + [walks.box] * 11)
    play(lambda observation: next(answers)(observation))
    done = wf("export", "latest", "--output", OUT, expect=3)
    assert done.errors.endswith("that ended in an error: 1\n")
    assert_same(read(), truth(seeds=[3, 5, 6]))
    assert provenance()["left_out"] == [done.errors.removeprefix("left out ").strip()]


@pytest.mark.slow
def test_killed_resumed_and_rescored_runs_give_the_episodes_that_finished():
    Path("my.py").write_text("from exporting.walks import Walk, box")
    options = ["--option", "control.max_steps=9", "--option", "control.env_kwargs.view=camera"]
    path = {"PYTHONPATH": str(REPOSITORY / "tests")}
    run_id = new_run(
        "eval", "--env", "my.py:Walk", "--policy", "my.py:box", "--seeds", "3-6", *options, env=path
    )
    ((seq,),) = query("SELECT max(seq) FROM events WHERE kind = 'episode.steps' AND episode = 2")
    tamper(f"DELETE FROM events WHERE seq > {seq}")
    assert_same(export(), without_final(truth(view="camera", seeds=[3, 4])))
    assert provenance()["left_out"][0].endswith("that did not finish: 2, 3")
    for command in ("resume", "rescore"):
        run_id = new_run(command, run_id, env=path)
        assert_same(export(run_id), without_final(truth(view="camera")))


def test_frames_that_cannot_be_matched_to_steps_are_refused():
    def warming_up(context):
        context.forge.act(context.provider, walks.Walk("image").reset(seed=0)[0])
        return {}

    walks.play_suite(walks.box, a=("image", warming_up))
    refused("its frames are in 4 calls, and its steps came from 3")


def test_a_perturbed_run_must_be_asked_for_and_says_so():
    play(perturb={"action_gain": [0.5]}, steering="parts", policy=walks.parts)
    refused("were perturbed by action_gain=0.5. Give --perturbed", imagined=True)
    arrays = export(perturbed=True)
    asked = np.array([walks.box(observation) for observation in arrays["observations"]])
    np.testing.assert_allclose(arrays["actions/arm"], asked / 2)
    assert provenance()["perturbed_by"] == "action_gain=0.5"


def test_an_imagined_run_must_be_asked_for_and_loses_the_episodes_that_diverged():
    growths = iter([2, 2, 2, np.nan])

    def model(observations, actions):
        return (observations[-1] * next(growths))[None, None]

    options = {"imagined.judge": lambda *_: 1.0, "imagined.max_steps": 2}
    evaluate(env=walks.Walk, policy=walks.box, model=model, options=options, seeds=[3, 4])
    refused("were imagined by model. Give --imagined", perturbed=True)
    arrays, start = export(imagined=True), truth(seeds=[3])["observations"][0]
    np.testing.assert_array_equal(arrays["next_observations"], [2 * start, 4 * start])
    assert provenance()["imagined_by"] == "model"
    assert "were imagined by model." in evaluate(dataset=OUT, policy=walks.box).to_markdown()
    assert provenance()["description"].endswith(", imagined by model.")
    assert provenance()["left_out"][0].endswith("that diverged: 1")


@pytest.mark.parametrize(
    ("name", "data_format", "message"),
    [
        ("out", "npz", "must end in .npz"),
        ("out.npz", "minari", "writes a folder"),
        ("out.h5", "lerobot", "writes a folder"),
        ("taken.npz", "npz", "exists already"),
        ("taken.npz/out", "minari", "inside a file"),
        ("full", "minari", "exists already"),
    ],
)
def test_an_output_must_fit_its_format_and_be_free(name, data_format, message):
    Path("taken.npz").touch()
    Path("full/empty").mkdir(parents=True)
    check_output(Path("full/empty"), "minari")
    with pytest.raises(WorldForgeError, match=message):
        check_output(Path(name), data_format)


def test_a_file_that_appears_meanwhile_stays():
    with pytest.raises(WorldForgeError, match="exists already"), staged(OUT, "npz") as path:  # noqa: PT012
        path.write_text("ours")
        OUT.write_text("theirs")
    assert (written(), OUT.read_text()) == (["out.npz"], "theirs")


def test_a_missing_library_is_named():
    Path("h5py.py").write_text("raise ImportError('it is not installed')")
    done = wf(
        "export",
        "latest",
        "--output",
        "out",
        "--format",
        "minari",
        expect=2,
        env={"PYTHONPATH": "."},
    )
    assert "pip install 'minari[hdf5]'" in done.errors


def test_lerobot_gets_no_made_up_control_rate():
    assert "--fps" in wf("export", "x", "--output", "out", "--format", "lerobot", expect=2).errors


def test_a_full_disk_leaves_nothing():
    play(view="image", side=64)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = wf("export", "latest", "--output", OUT, expect=3, preexec_fn=limit)
    assert "File too large" in done.errors
    assert written() == []


@pytest.mark.slow
def test_a_kill_leaves_no_output_and_the_next_try_holds_few_frames_in_memory():
    play(view="image", side=256, seeds=[200])  # 39 MB in one episode
    with start_wf("export", "latest", "--output", OUT) as process:
        wait_until(lambda: list(Path().glob(".out.npz.*.partial/out.npz")))
        process.kill()
    assert not OUT.exists()
    tracemalloc.start()
    write_npz(ChosenEpisodes(Workspace.locate(), "latest", ExportFilter()), OUT)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6 < read()["observations"].nbytes / 7
