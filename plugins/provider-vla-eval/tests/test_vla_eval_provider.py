import threading
from functools import partial

import anyio
import numpy as np
import pytest
from vla_eval import specs
from vla_eval.api import serve_background
from vla_eval.model_servers import lerobot, serve
from vla_eval.protocol import messages

from support.commands import wf
from support.logs import query
from support.vla_eval_servers import Model
from worldforge_host import ProviderError, WorldForgeError, evaluate, run_benchmark
from worldforge_provider_vla_eval import VlaEvalProvider

STATE = np.array([0.5, 1.0], np.float32)
FRONT, HAND = np.random.default_rng(0).integers(0, 256, (2, 16, 16, 3), np.uint8)
OFT = {
    "image": specs.IMAGE_RGB,
    "wrist_image": specs.IMAGE_RGB,
    "state": specs.STATE_EEF_POS_AA_GRIP,
    "language": specs.LANGUAGE,
}
PI0 = {
    "spec": {"image": specs.IMAGE_RGB, "language": specs.LANGUAGE},
    "wishes": {"send_wrist_image": True, "send_state": True},
}


def client(server, **options):
    return VlaEvalProvider(host="127.0.0.1", port=server.port, **options)


def echo(request):
    return request["states"]


def ramp(request):
    return np.arange(4.0)[:, None]


def damp(request):
    return -request["states"][2:]


def sent(observation, *, spec=None, wishes=None, **options):
    with serve_background(model := Model(ramp, spec=spec, wishes=wishes)) as server:
        client(server, **options).act(observation, instruction="lift")
    return model.requests[0]


def test_without_a_host_nothing_is_contacted():
    provider = VlaEvalProvider()
    assert provider.health().details == "needs --option vla-eval.host=HOST"
    with pytest.raises(WorldForgeError, match=r"vla-eval\.host"):
        provider.act(STATE)


def test_an_undescribed_server_gets_the_usual_keys():
    request = sent({"pixels": FRONT, "agent_pos": STATE})
    assert np.array_equal(request["images"]["pixels"], FRONT)
    assert request["states"].tolist() == request["state"].tolist() == [0.5, 1.0]
    assert request["task_description"] == "lift"


def test_of_two_states_none_is_guessed():
    observation = {"arm": STATE, "goal": np.zeros(3), "pixels": FRONT}
    with pytest.raises(WorldForgeError, match=r"arm \(2,\) or goal \(3,\)\. .*option inputs"):
        sent(observation)
    request = sent(observation, inputs={"states": ["goal[:1]", "arm"], "images.top": "pixels"})
    assert (request["states"].tolist(), list(request["images"])) == ([0, 0.5, 1], ["top"])


def test_cameras_go_in_the_order_of_the_servers_spec():
    observation = {"hand": HAND, "front": FRONT, "joints": np.zeros(8), "goal": STATE}
    with pytest.raises(WorldForgeError, match="image could be hand or front"):
        sent(observation, spec=OFT)
    request = sent(observation, spec=OFT, inputs={"wrist_image": "hand", "image": "front"})
    assert np.array_equal(list(request["images"].values()), [FRONT, HAND])
    assert (request["states"].shape, request["task_description"]) == ((8,), "lift")


@pytest.mark.parametrize("spec", [None, OFT])
def test_cameras_that_no_spec_orders_need_the_option_cameras(spec):
    observation = {"hand": HAND, "front": FRONT, "joints": np.zeros(8)}
    inputs = {"images.a": "hand", "images.b": "front"}
    for cameras in (None, ["a"], ["a", "b", "b"]):
        with pytest.raises(WorldForgeError, match=r'option cameras to \["a", "b"\]'):
            sent(observation, spec=spec, inputs=inputs, cameras=cameras)
    request = sent(observation, spec=spec, inputs=inputs, cameras=["b", "a"])
    assert np.array_equal(list(request["images"].values()), [FRONT, HAND])


def test_a_key_beyond_the_spec_is_sent_if_the_user_names_it():
    observation = {"image": FRONT, "wrist_image": HAND, "joints": np.zeros(8), "goal": STATE}
    request = sent(observation, spec=OFT, inputs={"controller_states": "goal"})
    assert (request["controller_states"].tolist(), len(request["states"])) == ([0.5, 1.0], 8)


def test_a_wish_that_the_spec_leaves_out_is_met_or_refused_and_never_ignored():
    observation = {"image": FRONT, "agent_pos": STATE}
    with pytest.raises(WorldForgeError, match="model's wrist"):
        sent(observation, **PI0)
    assert list(sent(observation, **PI0, inputs={"wrist": None})["images"]) == ["image"]
    request = sent(observation | {"wrist": HAND}, **PI0)
    assert np.array_equal(list(request["images"].values()), [FRONT, HAND])
    assert request["states"].tolist() == [0.5, 1.0]


class LeRobotModelServer(Model):
    """Has the name, and below the description, that vla-eval's server of LeRobot policies sends."""


def fed_to_lerobot(observation, image_keys=None, **options):
    """Return the frame that each feature gets, by the real server's own choice of cameras."""
    with serve_background(model := LeRobotModelServer(ramp, **PI0)) as server:
        client(server, **options).act(observation | {"state": STATE}, instruction="lift")
    images = model.requests[0]["images"]
    real = lerobot.LeRobotModelServer.__new__(lerobot.LeRobotModelServer)  # It loads no policy.
    real._image_keys_arg, real._logged_image_map = image_keys, True
    real._expected_image_keys = features = ["observation.images.image", "observation.images.image2"]
    fed = {feature: images[name] for name, feature in real._resolve_image_map(images).items()}
    return [fed[feature] for feature in features]


@pytest.mark.parametrize("image_keys", [None, {"agentview": "image", "wrist": "image2"}])
def test_lerobots_server_gets_both_cameras_by_name_or_by_sorted_name(image_keys):
    fed = fed_to_lerobot({"wrist": HAND, "agentview": FRONT}, image_keys)
    assert np.array_equal(fed, [FRONT, HAND])
    chosen = {"inputs": {"images.agentview": "top", "images.wrist": "hand"}}
    chosen["cameras"] = ["agentview", "wrist"]
    fed = fed_to_lerobot({"top": FRONT, "hand": HAND}, image_keys, **chosen)
    assert np.array_equal(fed, [FRONT, HAND])


@pytest.mark.parametrize(
    "options",
    [
        {"inputs": {"image": "top", "wrist": "hand"}},
        {"inputs": {"images.top": "top", "images.hand": "hand"}, "cameras": ["top", "hand"]},
    ],
)
def test_cameras_that_lerobots_server_could_drop_or_swap_are_refused(options):
    with pytest.raises(WorldForgeError, match="by the names in its image_keys, or else by sorted"):
        fed_to_lerobot({"top": FRONT, "hand": HAND}, **options)


def test_lerobots_server_can_be_benchmarked(forge):
    with serve_background(LeRobotModelServer(ramp, **PI0)) as server:
        forge.register(client(server))
        assert run_benchmark("vla-eval", forge=forge, iterations=1).results[0].success_count == 1


def test_the_hello_is_in_the_provenance(forge):
    with serve_background(Model(ramp, **PI0)) as server:
        forge.register(client(server))
        report = run_benchmark("vla-eval", forge=forge, iterations=1).to_dict()
    manifest = report["provenance"]["runtime_manifests"]["vla-eval"]
    assert manifest["server"] == server.url
    hello = manifest["server_metadata"]
    assert (hello["model_server"], hello["protocol_version"]) == ("Model", 1)
    assert hello["observation_params"] == PI0["wishes"]
    assert hello["observation_spec"]["image"] == specs.IMAGE_RGB.to_dict()


def test_another_version_of_the_protocol_is_refused(monkeypatch):
    monkeypatch.setattr(messages, "PROTOCOL_VERSION", 99)
    with (
        serve_background(model := Model(echo)) as server,
        pytest.raises(ProviderError, match=f"{server.url} speaks version 99"),
    ):
        client(server).act(STATE)
    assert model.events == []


def test_each_episode_is_started_and_ended_and_empties_the_servers_queue():
    with serve_background(model := Model(ramp, chunk_size=4)) as server:
        provider = client(server, task={"suite": "libero_goal"})
        for seed in (5, 6):
            provider.reset(seed)
            assert [provider.act(STATE).tolist() for _ in range(2)] == [[[0]], [[1]]]
        assert model.events == ["start", "predicted", "end", "start", "predicted"]
    assert model.tasks == [{"seed": seed, "suite": "libero_goal"} for seed in (5, 6)]


def test_chunk_steps_cuts_a_chunk_and_is_refused_where_the_server_keeps_it():
    with serve_background(Model(ramp)) as server:
        assert client(server, chunk_steps=2).act(STATE).tolist() == [[0], [1]]
    with (
        serve_background(Model(ramp, chunk_size=4)) as server,
        pytest.raises(WorldForgeError, match="chunk_steps can have no effect"),
    ):
        client(server, chunk_steps=2).act(STATE)


def test_a_failed_start_fails_its_own_episode_before_any_observation():
    class Unready(Model):
        async def on_episode_start(self, config, ctx):
            assert config["task"]["seed"], "no such level"

    with serve_background(model := Unready(echo)) as server:
        provider = client(server)
        with pytest.raises(ProviderError, match=f"{server.url} failed: .*no such level"):
            provider.reset(0)
        provider.reset(1)
        assert provider.act(STATE).tolist() == [[0.5, 1.0]]
    assert len(model.requests) == 1


def test_a_second_answer_is_not_taken_for_the_next():
    class Stuttering(Model):
        async def on_observation(self, obs, ctx):
            for _ in range(2):
                await ctx.send_action({"actions": obs["states"]})

    with serve_background(Stuttering(echo)) as server:
        provider = client(server)
        assert [provider.act(np.array([n])).item() for n in range(3)] == [0, 1, 2]


class Faulty(Model):
    """Its second observation meets `fault`."""

    def __init__(self, fault):
        super().__init__(damp)
        self.fault, self.seen = fault, []

    async def on_observation(self, obs, ctx):
        self.seen.append(obs["states"].tobytes())
        if len(self.seen) != 2:
            return await super().on_observation(obs, ctx)
        return await self.fault(self, obs, ctx)


async def slow(model, obs, ctx):
    await anyio.sleep(1.7)
    await Model.on_observation(model, obs, ctx)


async def silent(model, obs, ctx):
    pass


async def hung(model, obs, ctx):
    with anyio.fail_after(30):
        while len(model.seen) == 2:
            await anyio.sleep(0.05)


async def raising(model, obs, ctx):
    raise MemoryError("CUDA")


def answering(payload):
    return lambda model, obs, ctx: ctx.send_action(payload)


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (slow, "gave no answer in"),
        (silent, "gave no answer in"),
        (hung, "gave no answer in"),
        (raising, "failed: observation_failed: MemoryError: CUDA"),
        pytest.param(answering({"frame": b"\xc1"}), "cannot be read", id="garbled"),
        pytest.param(answering({"seq": 99}), "answers no request", id="misnumbered"),
        pytest.param(answering({"type": "hello"}), "in place of 'action'", id="mistyped"),
        pytest.param(answering({"actions": FRONT}), "must be numbers", id="png"),
        pytest.param(answering({"frame": bytes(65 * 2**20)}), "more than 64 MiB", id="oversized"),
    ],
)
def test_a_fault_costs_one_episode_and_no_request_is_repeated(fault, complaint, monkeypatch):
    def pack(message):
        message.seq = message.payload.get("seq", message.seq)
        message.type = messages.MessageType(message.payload.get("type", message.type))
        return message.payload.get("frame") or messages.pack_message(message)

    monkeypatch.setattr(serve, "pack_message", pack)
    pendulum = partial(evaluate, env="Pendulum-v1", episodes=3)
    steps = {"control.max_steps": 3}
    with serve_background(model := Faulty(fault)) as server:
        limit = 1500 if "no answer" in complaint else 60_000
        options = {"vla-eval.host": server.url, "vla-eval.timeout_ms": limit}
        failed, *rest = pendulum(provider="vla-eval", options=options | steps).results
    assert server.url in failed.error
    assert complaint in failed.error
    in_process = pendulum(policy=lambda observation: -observation[2:], options=steps).results
    assert [result.metrics for result in rest] == [result.metrics for result in in_process[1:]]
    assert len(model.seen) == len(set(model.seen)) == 2 + 3 + 3
    notes = query("SELECT phase FROM events WHERE kind = 'provider.note'")
    assert notes == [("reconnect",)] * (fault is hung)


def test_an_overdue_inference_ends_before_the_next_episode_starts():
    def slow_once(request):
        assert may_finish.wait(30)
        return echo(request)

    may_finish = threading.Event()
    with serve_background(model := Model(slow_once)) as server:
        provider = client(server, timeout_ms=1500)
        with pytest.raises(ProviderError, match="gave no answer"):
            provider.act(STATE)
        threading.Timer(0.1, may_finish.set).start()
        provider.reset()
        assert provider.act(-STATE).tolist() == [[-0.5, -1.0]]
        assert model.events == ["start", "predicted", "end", "start", "predicted"]


def test_a_server_that_cannot_decode_a_request_closes_politely_which_is_an_error(monkeypatch):
    with serve_background(Model(echo)) as server:
        provider = client(server)
        provider.reset()
        with monkeypatch.context() as patch:
            patch.setattr(serve, "unpack_message", lambda _: messages.unpack_message(b"\xc1"))
            with pytest.raises(ProviderError, match=f"{server.url} closed the connection.*1000"):
                provider.act(STATE)
        provider.reset()
        assert provider.act(STATE).tolist() == [[0.5, 1.0]]


def test_a_restart_fails_the_episode_that_it_falls_in_and_no_other():
    with serve_background(Model(echo)) as server:
        provider = client(server)
        provider.act(STATE)
    with serve_background(model := Model(echo), port=server.port):
        with pytest.raises(ProviderError, match=f"{server.url} closed the connection"):
            provider.act(STATE)
        assert model.events == []
        provider.reset()
        provider.act(STATE)
    with serve_background(model := Model(echo), port=server.port):
        provider.reset()
        provider.act(STATE)
        assert model.events == ["start", "predicted"]
    with (
        serve_background(Model(echo, spec=OFT), port=server.port),
        pytest.raises(ProviderError, match="not the one that the run began with"),
    ):
        provider.reset()


@pytest.mark.parametrize("spec", [None, OFT])
def test_a_benchmark_needs_no_input_file_and_times_only_inference(spec):
    with serve_background(model := Model(ramp, spec=spec, chunk_size=4)) as server:
        host = f"vla-eval.host={server.url}"
        command = ("benchmark", "--provider", "vla-eval", "--option", host, "--iterations", 5)
        wf(*command)
        assert "queue of actions" in wf(*command, "--concurrency", 2, expect=2).errors
    assert len(model.requests) == 1 + 5
    assert query("SELECT phase FROM events WHERE kind = 'provider.call'") == [("success",)] * 5
    request = model.requests[-1]
    assert [image.shape for image in request["images"].values()] == [(224, 224, 3)] * (
        2 if spec else 1
    )
    assert request["task_description"]
