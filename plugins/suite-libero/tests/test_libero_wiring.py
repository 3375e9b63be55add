"""What a model gets and does here, against vla-eval's adapter and against LIBERO's own loop."""

import numpy as np
import pytest
from PIL import Image
from vla_eval import specs
from vla_eval.api import serve_background
from vla_eval.recording import NullEpisodeRecorder

from support.openpi_server import Server, encode
from support.vla_eval_servers import Model
from worldforge_host import evaluate
from worldforge_suite_libero import library

library.tasks_of("libero_spatial")  # This chooses a renderer, before vla-eval can.

# The drawer of this task is a fixture with a joint, so its place depends on all earlier resets.
DRAWER = 4
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (20, 7)).astype(np.float32)
ACTIONS[1, -1] = 0  # vla-eval closes the gripper at this value, and LIBERO alone holds it.
STATE_ALONE = {"state": specs.RAW, "language": specs.LANGUAGE}


def run(suite, provider, start, provider_options=(), **options):
    options = {f"{suite}.{key}": value for key, value in options.items()}
    options |= {f"{provider}.{key}": value for key, value in dict(provider_options).items()}
    how = {"provider" if isinstance(provider, str) else "policy": provider}
    report = evaluate(suite=suite, seeds=[start], options=options, **how)
    assert report.results[0].error is None
    return report


def served(suite, start, actions, spec, wishes, **options):
    """Play `actions` from behind vla-eval's server, and return its requests with the report."""
    model = Model(lambda _: actions[len(model.requests) - 1], spec=spec, wishes=wishes)
    with serve_background(model) as server:
        report = run(suite, "vla-eval", start, {"host": server.url}, **options)
    return model.requests, report


def by_vla_eval(suite, number, start, actions, wishes):
    """Return the observation before each action, and the success after it."""
    from vla_eval.benchmarks.libero.benchmark import LIBEROBenchmark

    benchmark = LIBEROBenchmark(suite.replace("-", "_"), **wishes)
    benchmark._recorder, task = NullEpisodeRecorder(), benchmark.get_tasks()[number]
    for episode in range(start + 1):
        benchmark.num_steps_wait = 10 if episode == start else 0  # Steps draw no random numbers.
        raw = benchmark.reset(task | {"episode_idx": episode})
    seen, successes = [], []
    for action in actions:
        seen.append(benchmark.make_obs(raw, task))
        raw = (result := benchmark.step({"actions": action})).obs
        successes.append(benchmark.get_step_result(result)["success"])
    benchmark.cleanup()
    return seen, successes


@pytest.fixture
def _their_cameras_off(monkeypatch):
    from libero.libero import envs

    def blind(**options):
        made = envs.env_wrapper.OffScreenRenderEnv(**options, use_camera_obs=False)
        sensors = made.env._get_observations
        black = {"agentview_image": np.zeros((1, 1, 3), np.uint8)}
        made.env._get_observations = lambda **keywords: sensors(**keywords) | black
        return made

    monkeypatch.setattr(envs, "OffScreenRenderEnv", blind)


def assert_same_states(ours, theirs):
    for own, other in zip(ours, theirs, strict=True):
        assert own["task_description"] == other["task_description"]
        # vla-eval rounds the rotation, and nothing else, to float32.
        assert np.array_equal(np.float32(own["states"]), np.float32(other["states"]))
        assert np.array_equal(own["states"][:3], other["states"][:3])
        assert own["controller_states"] == pytest.approx(other["controller_states"], abs=1e-6)


def test_a_vla_eval_server_gets_what_vla_evals_own_adapter_sends():
    wishes = {"send_wrist_image": True, "send_state": True}
    spec = {"image": specs.IMAGE_RGB} | STATE_ALONE
    ours, report = served("libero-spatial", 1, ACTIONS, spec, wishes, tasks=DRAWER, max_steps=4)
    theirs, _ = by_vla_eval("libero-spatial", DRAWER, 1, ACTIONS[:4], wishes)
    assert_same_states(ours, theirs)
    for own, other in zip(ours, theirs, strict=True):
        assert list(own["images"]) == list(other["images"]) == ["agentview", "wrist"]
        assert np.array_equal(list(own["images"].values()), list(other["images"].values()))
    assert not np.array_equal(ours[0]["images"]["wrist"], ours[1]["images"]["wrist"])
    assert "states ← state_with_shortest_rotation" in report.to_markdown().replace("\\", "")


class PickAndPlace:
    """Carries the first object into the second, from the state."""

    def __init__(self):
        self.actions, self._stage, self._waited = [], 0, 0

    def act(self, observation):
        poses = observation["objects"].reshape(-1, 14)
        (x, y, z), (basket_x, basket_y, _) = poses[0, :3], poses[1, :3]
        # Each stage is the hand's goal, the gripper, and the steps to stay.
        goal, gripper, stay = [
            ([x, y, 0.2], -1, 0),
            ([x, y, z + 0.01], -1, 0),
            ([x, y, z + 0.01], 1, 10),
            ([x, y, 0.3], 1, 0),
            ([basket_x, basket_y, 0.3], 1, 0),
            ([basket_x, basket_y, 0.3], -1, 1000),
        ][self._stage]
        error = goal - observation["state"][:3]
        self._waited += np.linalg.norm(error) < 0.012 or stay > 0
        if self._waited > stay:
            self._stage, self._waited = self._stage + 1, 0
        self.actions.append(np.float32([*np.clip(15 * error, -1, 1), 0, 0, 0, gripper]))
        return self.actions[-1]


@pytest.mark.usefixtures("_their_cameras_off")
def test_a_whole_episode_succeeds_at_the_step_at_which_vla_evals_does():
    expert, options, wishes = PickAndPlace(), {"tasks": 0, "observation": "state"}, {}
    run("libero-object", expert, 0, **options)
    ours, report = served("libero-object", 0, expert.actions, STATE_ALONE, wishes, **options)
    theirs, successes = by_vla_eval("libero-object", 0, 0, expert.actions, {"send_state": True})
    assert_same_states(ours, theirs)
    metrics = report.results[0].metrics
    assert (metrics["success"], metrics["steps"]) == (1, successes.index(True) + 1)
    # The hand has been on both sides of half a turn, where the convention matters.
    assert {np.sign(one["states"][3]) for one in ours} == {-1, 1}


@pytest.mark.usefixtures("_their_cameras_off")
@pytest.mark.parametrize(
    ("wishes", "options"),
    [
        ({"quat_no_antipodal": True, "env_seed": 0}, {"layout_seed": 0}),
        ({"absolute_action": True}, {"control": "absolute"}),
    ],
    ids=["as OFT asks", "as X-VLA asks"],
)
def test_a_servers_wishes_have_the_effect_that_they_have_in_vla_eval(wishes, options):
    wishes = wishes | {"send_state": True}
    options = options | {"tasks": DRAWER, "observation": "state", "max_steps": len(ACTIONS)}
    ours, _ = served("libero-spatial", 0, ACTIONS, STATE_ALONE, wishes, **options)
    assert_same_states(ours, by_vla_eval("libero-spatial", DRAWER, 0, ACTIONS, wishes)[0])


def test_a_blank_state_leaves_a_server_no_pose_of_the_hand():
    options = {"tasks": 0, "observation": "state", "max_steps": 1, "idle_steps": 1}
    options = {f"libero-spatial.{key}": value for key, value in options.items()}
    with serve_background(model := Model(lambda _: ACTIONS[0], spec=STATE_ALONE)) as server:
        options["vla-eval.host"] = server.url
        how = {"seeds": [0], "options": options, "perturb": {"blank": ["state"]}}
        evaluate(suite="libero-spatial", provider="vla-eval", **how)
    for key in ("states", "controller_states"):
        assert [request[key].any() for request in model.requests] == [True, False]


def test_an_openpi_server_gets_the_bytes_of_openpis_loop():
    """The reference follows openpi's LIBERO example, with LIBERO's own cameras and resets."""
    from libero.libero.envs import OffScreenRenderEnv
    from robosuite.utils.transform_utils import quat2axisangle

    with Server(lambda _: ACTIONS[len(server.requests) :][:10]) as server:
        options = {"host": f"127.0.0.1:{server.port}", "robot": "libero"}
        run("libero-spatial", "openpi", 1, options, tasks=DRAWER, max_steps=11)

    def frame(raw):
        turned = Image.fromarray(raw).transpose(Image.Transpose.ROTATE_180)
        return np.asarray(turned.resize((224, 224), Image.Resampling.BILINEAR))

    task = library.tasks_of("libero_spatial")[DRAWER]
    theirs = OffScreenRenderEnv(
        bddl_file_name=task.definition, camera_heights=256, camera_widths=256
    )
    theirs.seed(7)
    theirs.reset()
    theirs.reset()
    theirs.set_init_state(task.start_states()[1])
    expected = []
    for chunk in ([[0] * 6 + [-1]] * 10, ACTIONS[1:6].tolist(), ACTIONS[2:7].tolist()):
        *_, seen = (theirs.step(action)[0] for action in chunk)
        hand = *seen["robot0_eef_pos"], *quat2axisangle(seen["robot0_eef_quat"])
        request = {
            "observation/image": frame(seen["agentview_image"]),
            "observation/wrist_image": frame(seen["robot0_eye_in_hand_image"]),
            "observation/state": np.array([*hand, *seen["robot0_gripper_qpos"]]),
            "prompt": task.benchmark.get_task(DRAWER).language,
        }
        expected.append(encode(request))
    theirs.close()
    assert [own == other for own, other in zip(server.frames, expected, strict=True)] == [True] * 3
