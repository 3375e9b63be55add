"""A random policy that queues its actions gives LeRobot's answers however it is run."""

import json
from base64 import b64decode

import numpy as np
import pytest
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.envs.utils import preprocess_observation
from lerobot.policies.diffusion.modeling_diffusion import DiffusionModel

from support.commands import wf
from support.lerobot_rollout import STEPS, Table, by_lerobot
from support.logs import blob, query, tamper
from support.tiny_lerobot import (
    CAMERAS,
    FEATURES,
    IMAGE,
    STATE,
    DiffusionConfig,
    SmolVLAConfig,
    saved_policy,
)
from worldforge_host import ProviderBenchmarkHarness
from worldforge_host.log.seeds import provider_seed
from worldforge_provider_lerobot import LeRobotProvider

JSON = ("--format", "json")
LEROBOT = ("--provider", "lerobot", "--option", "lerobot.checkpoint=policy")


def decoded(value):
    match value:
        case {"$array": [dtype, shape, data]}:
            return np.frombuffer(b64decode(data), dtype).reshape(shape).copy()
        case {"$array": {"dtype": dtype, "shape": shape, "data": digest}}:
            return np.frombuffer(blob(digest), dtype).reshape(shape).copy()
    return value


def logged(document, episode):
    sql = "SELECT payload FROM events WHERE kind = 'provider.call' AND episode = ? ORDER BY seq"
    calls = [json.loads(payload, object_hook=decoded) for (payload,) in query(sql, episode)]
    return [
        call.get("inline", {}).get(document)
        or json.loads(blob(call["blobs"][document]), object_hook=decoded)
        for call in calls
    ]


def logged_actions(episode):
    return [response["action"].tolist() for response in logged("response", episode)]


def test_smolvla_on_pusht_control_on_a_worker_after_a_resume_and_in_drift():
    saved_policy("policy", SmolVLAConfig, (STATE, *CAMERAS))
    settings = ("observation=pixels", "frame_size=48", f"max_steps={STEPS}")
    options = [word for setting in settings for word in ("--option", f"pusht-control.{setting}")]
    command = ("eval", "--suite", "pusht-control", *options, *LEROBOT, "--seeds", "5,6")
    report = wf(*command, "--workers", 1, *JSON).json
    assert logged_actions(episode=1) == by_lerobot(
        Table((48, 48)), 6, provider_seed(6), rename_map={IMAGE: CAMERAS[0]}
    )
    (mapping,) = report["provenance"]["input_mappings"]
    sources = {row["input"]: row["source"] for row in mapping["inputs"]}
    assert [sources[name] for name in CAMERAS] == ["pixels: image (48, 48, 3)", *["nothing"] * 2]
    ((third_call,),) = query(
        "SELECT seq FROM events WHERE kind = 'provider.call' ORDER BY seq LIMIT 1 OFFSET ?",
        STEPS + 2,
    )
    tamper(f"DELETE FROM events WHERE seq > {third_call}")
    assert wf("resume", "latest", *JSON).json["results"] == report["results"]
    wf("drift", "latest", *LEROBOT, "--check")


def test_meta_world_with_options_alone():
    hand = PolicyFeature(FeatureType.STATE, (4,))
    policy, before, after = saved_policy(
        "policy", inputs={STATE: hand, IMAGE: FEATURES[IMAGE]}, action_size=4, action_range=(0, 0.3)
    )
    settings = ("tasks=reach-v3", "observation=both", "frame_size=32", "max_steps=6")
    options = [word for setting in settings for word in ("--option", f"metaworld-mt10.{setting}")]
    command = ("eval", "--suite", "metaworld-mt10", *options, *LEROBOT, "--episodes", 1, *JSON)
    (mapping,) = wf(*command).json["provenance"]["input_mappings"]
    assert mapping["unused"] == ["state"]
    expected = [
        after(policy.select_action(before(preprocess_observation(request["observation"]))))[
            0
        ].tolist()
        for request in logged("request", episode=0)
    ]
    assert logged_actions(episode=0) == expected
    assert len(np.unique(expected, axis=0)) == 6


@pytest.mark.parametrize("options", [{}, {"inputs": {STATE: "joints[1:3]"}}])
def test_every_call_of_a_benchmark_runs_the_network_once(forge, monkeypatch, options):
    saved_policy("policy", DiffusionConfig)
    forge.register(LeRobotProvider(checkpoint="policy", **options))
    passes, sample = [], DiffusionModel.generate_actions
    monkeypatch.setattr(
        DiffusionModel, "generate_actions", lambda *a, **k: passes.append(1) or sample(*a, **k)
    )
    report = ProviderBenchmarkHarness(forge).run(
        "lerobot", operations=["policy", "act"], iterations=6
    )
    assert [result.success_count for result in report.results] == [6, 6]
    (calls,) = query("SELECT count(*) FROM events WHERE kind = 'provider.call'")[0]
    assert len(passes) == calls + 1  # One is `warmup()`.
