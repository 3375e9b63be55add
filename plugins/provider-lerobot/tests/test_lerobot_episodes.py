"""Whole closed-loop episodes, against LeRobot's own `rollout` on the same checkpoint and seed."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.processor import AbsoluteActionsProcessorStep, RelativeActionsProcessorStep
from PIL import Image
from safetensors.torch import load_file, save_file

import torch
from support.lerobot_rollout import STEPS, Table, batch_by_lerobot, by_lerobot
from support.tiny_lerobot import (
    CAMERAS,
    FEATURES,
    IMAGE,
    PUSHT_TASK,
    SCENE,
    STATE,
    ACTConfig,
    DiffusionConfig,
    SmolVLAConfig,
    TDMPCConfig,
    VQBeTConfig,
    saved_policy,
)
from worldforge_host import (
    EvaluationScenario,
    EvaluationSuite,
    Metric,
    ProviderError,
    WorldForge,
    WorldForgeError,
    evaluate,
    run_episode,
)
from worldforge_provider_lerobot import LeRobotProvider
from worldforge_suite_standard.control import ControlSuite


class Provider(LeRobotProvider):
    def reset(self, seed):
        self.seeds = [*getattr(self, "seeds", []), seed]
        super().reset(seed)


def assert_as_lerobot(
    forge, table=None, theirs=None, overrides=(), rename_map=None, suite_steps=None, **options
):
    """Run two episodes of `control`, and return the second's actions, after all that could leak."""
    table, provider = table or Table(), Provider(checkpoint="policy", **options)
    forge.register(provider)
    suite = ControlSuite(lambda: table, instruction=PUSHT_TASK, chunk_steps=suite_steps)
    report = suite.run_report("lerobot", forge=forge, episodes=2)
    assert [result.error for result in report.results] == [None, None]
    seed, actions = table.episodes.popitem()
    assert actions == by_lerobot(theirs or table, seed, provider.seeds[-1], overrides, rename_map)
    assert len(actions) == STEPS
    assert len(np.unique(actions, axis=0)) > 2
    return seed, provider.seeds[-1], actions


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (ACTConfig, {}),
        (ACTConfig, {"n_action_steps": 1, "temporal_ensemble_coeff": 0.01}),
        (DiffusionConfig, {"n_obs_steps": 4, "n_action_steps": 3}),
        (TDMPCConfig, {}),
        (TDMPCConfig, {"n_action_steps": 2, "n_action_repeats": 1}),
    ],
)
def test_policies_that_see_states(forge, kind, settings):
    saved_policy("policy", kind, **settings)
    assert_as_lerobot(forge)


def test_vqbet_with_its_five_frames(forge):
    assert saved_policy("policy", VQBeTConfig, (STATE, IMAGE))[0].config.n_obs_steps == 5
    assert_as_lerobot(forge, Table((32, 32)))


@pytest.mark.parametrize("empty_cameras", [0, 2])
def test_smolvla_with_one_camera_of_three_in_another_size(forge, empty_cameras):
    saved_policy("policy", SmolVLAConfig, (STATE, *CAMERAS), empty_cameras=empty_cameras)
    table, renamed = Table((48, 64)), {IMAGE: CAMERAS[0]}
    *seeds, actions = assert_as_lerobot(forge, table, rename_map=renamed)
    table.task_description = ""
    assert by_lerobot(table, *seeds, rename_map=renamed) != actions


@pytest.mark.parametrize(
    ("kind", "inputs", "settings"),
    [
        (ACTConfig, (STATE, SCENE), {"n_action_steps": 1, "temporal_ensemble_coeff": 0.01}),
        (DiffusionConfig, (STATE, SCENE), {"n_obs_steps": 4, "n_action_steps": 3}),
        (SmolVLAConfig, (STATE, *CAMERAS), {}),
    ],
)
def test_a_batch_is_lerobots_batch_and_each_row_has_its_instruction(kind, inputs, settings):
    saved_policy("policy", kind, inputs, **settings)
    reads_text, seeds, actions = kind is SmolVLAConfig, [4, 5, 6], {}
    tasks = dict(zip(seeds, (PUSHT_TASK, "Push the block.", "target"), strict=True))
    size, renamed = ((32, 32), {IMAGE: CAMERAS[0]}) if reads_text else (None, None)

    def push(context):
        table = Table(size)
        played = run_episode(context, table, instruction=tasks[context.seed])
        actions.update(table.episodes)
        return context.outcome(metrics={"return": played.total_reward})

    def theirs(instructions):
        tables = [Table(size) for _ in seeds]
        for table, instruction in zip(tables, instructions, strict=True):
            table.task_description = instruction
        return batch_by_lerobot(tables, seeds, provider.seeds[-1], rename_map=renamed)

    scenario = EvaluationScenario("push", "Push the block.", ["policy"], evaluator=push)
    suite = EvaluationSuite("Pushing", [scenario], suite_id="pushing", metrics=[Metric("return")])
    provider = Provider(checkpoint="policy")
    report = evaluate(suite=suite, policy=provider, seeds=seeds, num_envs=3)
    assert [result.error for result in report.results] == [None] * 3
    assert [actions[seed] for seed in seeds] == theirs(tasks.values())
    assert (actions[6] != theirs([PUSHT_TASK] * 3)[2]) == reads_text


def two_cameras(seen):
    return seen | {"pixels": {"top": seen["pixels"], "wrist": 255 - seen["pixels"]}}


def test_cameras_go_by_the_rename_map_of_training(forge):
    renamed = {"observation.images.top": CAMERAS[1], "observation.images.wrist": CAMERAS[0]}
    _, before, _ = saved_policy("policy", SmolVLAConfig, (STATE, *CAMERAS))
    before.steps[0].rename_map = renamed
    before.save_pretrained("policy")
    assert_as_lerobot(forge, Table((32, 32), two_cameras), rename_map=renamed)


def test_cameras_that_could_be_swapped_need_the_option_inputs(forge):
    saved_policy("policy", SmolVLAConfig, (STATE, *CAMERAS))
    table = Table((32, 32), two_cameras)
    with pytest.raises(WorldForgeError, match=r"pixels\.top or pixels\.wrist.*option inputs"):
        LeRobotProvider(checkpoint="policy").act(table.reset(seed=0)[0])
    renamed = {"observation.images.top": CAMERAS[2], "observation.images.wrist": CAMERAS[0]}
    inputs = {CAMERAS[2]: "pixels.top", CAMERAS[0]: "pixels.wrist"}
    assert_as_lerobot(forge, table, rename_map=renamed, inputs=inputs)


def test_meta_worlds_form_of_observation_upside_down(forge):
    def upright(seen):
        return seen | {"agent_pos": np.tile(seen["agent_pos"], 2)}

    def turned(seen):
        return upright(seen) | {"pixels": seen["pixels"][::-1, ::-1], "state": np.zeros(39)}

    inputs = {STATE: PolicyFeature(FeatureType.STATE, (4,)), IMAGE: FEATURES[IMAGE]}
    saved_policy("policy", inputs=inputs)
    ours, theirs = Table((32, 32), turned), Table((32, 32), upright)
    assert_as_lerobot(forge, ours, theirs, orientation="rotate180")


def test_an_environment_may_give_the_features_themselves(forge):
    def ready(seen):
        image = (seen["pixels"] / np.float32(255)).transpose(2, 0, 1)
        return {STATE: seen["agent_pos"], IMAGE: image}

    saved_policy("policy", inputs=(STATE, IMAGE))
    assert_as_lerobot(forge, Table((32, 32), ready), Table((32, 32)))


def test_agent_pos_is_the_state_though_another_key_has_its_shape(forge):
    saved_policy("policy")
    assert_as_lerobot(forge, Table(change=lambda seen: seen | {"goal": seen["agent_pos"] / 2}))


def test_frames_are_resized_only_if_the_user_asks(forge):
    def halved(seen):
        image = Image.fromarray(seen["pixels"]).resize((32, 32), Image.Resampling.BILINEAR)
        return seen | {"pixels": np.array(image)}

    saved_policy("policy", inputs=(STATE, IMAGE))
    *_, as_drawn = assert_as_lerobot(forge, Table((64, 64)))
    with WorldForge() as other:
        *_, resized = assert_as_lerobot(
            other, Table((64, 64)), Table((64, 64), halved), image_size=32
        )
    assert resized != as_drawn
    wide = Table((48, 64)).reset(seed=0)[0]
    stretched, padded = (
        LeRobotProvider(checkpoint="policy", resize=how) for how in ("stretch", "pad")
    )
    assert np.array_equal(
        action := stretched.act(wide), LeRobotProvider(checkpoint="policy").act(halved(wide))
    )
    assert not np.array_equal(action, padded.act(wide))


def test_the_option_instruction_outranks_the_environments_task():
    saved_policy("policy", SmolVLAConfig, (STATE, *CAMERAS))
    seen = Table((32, 32)).reset(seed=0)[0]
    expected = LeRobotProvider(checkpoint="policy").act(seen, instruction=PUSHT_TASK)
    told = LeRobotProvider(checkpoint="policy", instruction=PUSHT_TASK)
    assert np.array_equal(told.act(seen | {"task": "target."}, instruction="block"), expected)


@pytest.mark.parametrize(("kind", "steps"), [(ACTConfig, 2), (ACTConfig, 6), (DiffusionConfig, 3)])
def test_chunk_steps_is_lerobots_n_action_steps(forge, kind, steps):
    saved_policy("policy", kind)
    assert_as_lerobot(forge, overrides=[f"--n_action_steps={steps}"], chunk_steps=steps)


def test_a_suites_chunk_steps_cuts_the_queue(forge):
    saved_policy("policy")
    assert_as_lerobot(forge, overrides=["--n_action_steps=2"], suite_steps=2)


def test_chunk_steps_also_cuts_a_chunk_that_has_no_such_setting(forge):
    saved_policy("policy", TDMPCConfig, n_action_repeats=3)
    assert_as_lerobot(forge, overrides=["--n_action_repeats=1"], chunk_steps=1)


def test_use_amp(forge):
    saved_policy("policy", DiffusionConfig, use_amp=True)
    *seeds, actions = assert_as_lerobot(forge)
    assert by_lerobot(Table(), *seeds, ["--use_amp=false"]) != actions


def test_relative_actions_keep_the_anchor_of_their_chunk(forge):
    _, before, after = saved_policy("policy")
    relative = RelativeActionsProcessorStep(enabled=True)
    before.steps = [*before.steps[:-1], relative, before.steps[-1]]
    after.steps = [*after.steps, AbsoluteActionsProcessorStep(True, relative)]
    for part in (before, after):
        part.save_pretrained("policy")
    assert_as_lerobot(forge)


def test_other_draws_between_two_steps_change_nothing():
    saved_policy("policy", DiffusionConfig, n_action_steps=1)
    seen = Table().reset(seed=0)[0]
    one, other = (LeRobotProvider(checkpoint="policy", seed=seed) for seed in (1, 2))
    alone = [one.act(seen).tolist() for _ in range(3)]
    other.warmup()
    one.reset()
    for expected in alone:
        torch.rand(1)
        outside = torch.get_rng_state()
        assert other.act(seen).tolist() != one.act(seen).tolist() == expected
        assert torch.equal(torch.get_rng_state(), outside)


def saved_adapter():
    policy, *processors = saved_policy("base")
    policy.config.pretrained_path = Path("base")
    lora = {"method_type": "LORA", "target_modules": ["action_head"], "init_type": False}
    adapted = policy.wrap_with_peft(peft_cli_overrides=lora)
    for name, weights in adapted.named_parameters():
        if "lora_" in name:
            torch.nn.init.normal_(weights, std=0.1)
    for part in (adapted, policy.config, *processors):
        part.save_pretrained("policy")


def test_a_peft_adapter_on_its_base(forge):
    saved_adapter()
    *seeds, actions = assert_as_lerobot(forge)
    manifest = LeRobotProvider(checkpoint="policy").runtime_manifest()
    assert "adapter_model.safetensors" in manifest["files"]
    assert list(manifest["base"]["files"]) == ["model.safetensors"]
    shutil.rmtree("policy")
    Path("base").rename("policy")
    assert by_lerobot(Table(), *seeds) != actions


def test_an_adapter_that_lacks_a_weight_or_its_base_is_refused():
    saved_adapter()
    weights = load_file("policy/adapter_model.safetensors")
    lost, _ = weights.popitem()
    save_file(weights, "policy/adapter_model.safetensors")
    with pytest.warns(UserWarning, match="missing"), pytest.raises(ProviderError, match=lost):
        LeRobotProvider(checkpoint="policy").warmup()
    shutil.rmtree("base")
    with pytest.raises(ProviderError, match=r"base policy is missing.*base_model_name_or_path"):
        LeRobotProvider(checkpoint="policy").warmup()


PLUGIN = {
    "lerobot_policy_mirror-1.2.dist-info/METADATA": "Name: lerobot_policy_mirror\nVersion: 1.2",
    "lerobot_policy_mirror/__init__.py": "from . import configuration_mirror",
    "lerobot_policy_mirror/configuration_mirror.py": """
from dataclasses import dataclass
from lerobot.configs.policies import PreTrainedConfig
from lerobot.policies.act.configuration_act import ACTConfig

@PreTrainedConfig.register_subclass("mirror")
@dataclass
class MirrorConfig(ACTConfig): ...
""",
    "lerobot_policy_mirror/modeling_mirror.py": """
from lerobot.policies.act.modeling_act import ACTPolicy

class MirrorPolicy(ACTPolicy):
    def select_action(self, batch):
        return -super().select_action(batch) + len(batch["task"][0]) / 100
""",
}


def test_a_third_partys_policy(forge, monkeypatch):
    saved_policy("policy", inputs=(STATE, SCENE))
    config = Path("policy/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"type": "mirror"}))
    with pytest.raises(ProviderError, match=r"type mirror.*lerobot_policy_\*"):
        LeRobotProvider(checkpoint="policy").warmup()
    for name, text in PLUGIN.items():
        Path("site", name).parent.mkdir(parents=True, exist_ok=True)
        Path("site", name).write_text(text)
    monkeypatch.syspath_prepend(Path("site").resolve())
    assert_as_lerobot(forge)
    versions = LeRobotProvider(checkpoint="policy").runtime_manifest()["versions"]
    assert versions["lerobot_policy_mirror"] == "1.2"
