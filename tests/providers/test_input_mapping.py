import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image

from worldforge_host import InputMapping, ModelInput, WorldForgeError

FRAME = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
SEEN = {"pixels": FRAME, "agent_pos": np.arange(4.0), "state": np.arange(39.0)}


def image(name, shape=None, **more):
    return ModelInput(name, "image", shape, **more)


def state(name, width=None, **more):
    return ModelInput(name, "state", width and (width,), **more)


def refusal(wanted, observation=SEEN, instruction=None, **options):
    with pytest.raises(WorldForgeError) as raised:
        InputMapping(**options).fit(observation, instruction, wanted)
    return str(raised.value)


def test_each_input_gets_the_one_key_that_fits():
    wanted = [image("top"), state("observation.state", 4), ModelInput("prompt", "text")]
    fitted = InputMapping().fit(SEEN, "push", wanted)
    assert list(fitted) == ["top", "observation.state", "prompt"]
    assert np.array_equal(fitted["top"], FRAME)
    assert fitted["observation.state"].tolist() == [0, 1, 2, 3]  # Not `state`, which has 39.
    assert fitted["prompt"] == "push"


def test_names_decide_between_keys_of_one_shape():
    seen = {"pixels": {"wrist": FRAME, "front": FRAME // 2}}
    fitted = InputMapping().fit(seen, None, [image("video.front"), image("video/wrist")])
    assert np.array_equal(fitted["video.front"], FRAME // 2)
    assert np.array_equal(fitted["video/wrist"], FRAME)


@given(st.permutations([state("a", 2), state("b", 3), state("c", 4), image("d")]), st.randoms())
def test_key_and_input_order_do_not_change_the_mapping(wanted, chance):
    parts = [("x", np.zeros(2)), ("y", np.ones(3)), ("z", np.full(4, 2.0)), ("w", FRAME)]
    chance.shuffle(parts)
    fitted = InputMapping().fit(dict(parts), None, wanted)
    assert [fitted[name].flat[0] for name in "abc"] == [0, 1, 2]


def test_ambiguous_mapping_error_lists_keys_inputs_and_the_option():
    message = refusal([state("proprio"), image("top", (224, 224))])
    assert "proprio could be agent_pos or state" in message
    assert "pixels: image (48, 64, 3); agent_pos: state (4); state: state (39)" in message
    assert "The model takes proprio: state; top: image (224, 224)" in message
    assert 'inputs to {"proprio": "KEY", "top": "KEY"}' in message


def test_an_optional_input_is_filled_only_by_name_and_no_camera_is_dropped_unasked():
    main, spare = image("main"), image("spare", required=False)
    assert "nothing says whether the model's spare is pixels" in refusal([spare])
    assert list(InputMapping().fit(SEEN, None, [spare, main])) == ["main"]
    seen = {"main": FRAME, "side": FRAME}
    assert "whether the model's spare is side" in refusal([main, spare], seen)
    assert list(InputMapping(inputs={"spare": None}).fit(seen, None, [main, spare])) == ["main"]
    assert "spare" in InputMapping(inputs={"spare": "side"}).fit(seen, None, [main, spare])
    prompt = ModelInput("prompt", "text", required=False)
    assert "whether the model's prompt is scene" in refusal([prompt], {"scene": "kitchen"})


@pytest.mark.parametrize(
    ("make", "value"), [(image, FRAME), (lambda name: state(name, 3), np.zeros(3))]
)
@pytest.mark.parametrize(("first", "inputs"), [("top", None), ("front", {"top": "front"})])
def test_no_input_gets_a_key_just_because_the_others_are_taken(make, value, first, inputs):
    message = refusal([make("top"), make("hand")], {first: value, "goal": value}, inputs=inputs)
    assert "nothing says whether the model's hand is goal" in message


def test_a_last_word_that_several_names_share_decides_nothing():
    wanted = [image("left.rgb"), image("right.rgb")]
    assert "right.rgb is goal.rgb" in refusal(wanted, {"left.rgb": FRAME, "goal.rgb": FRAME})


def test_an_alias_counts_as_a_name():
    wanted = [image("a", aliases=["top"]), image("b", aliases=["hand"])]
    fitted = InputMapping().fit({"hand": FRAME, "top": FRAME // 2}, None, wanted)
    assert np.array_equal([fitted["a"], fitted["b"]], [FRAME // 2, FRAME])


@pytest.mark.parametrize(
    ("options", "seen", "instruction"),
    [({}, {}, "go"), ({"instruction": "go"}, {"b": "no"}, "no"), ({}, {"mission": "go"}, None)],
)
def test_one_instruction_serves_every_text_input(options, seen, instruction):
    wanted = [ModelInput(name, "text") for name in "ab"]
    assert InputMapping(**options).fit(seen, instruction, wanted) == {"a": "go", "b": "go"}


def test_keys_can_be_sliced_and_concatenated():
    mapping = InputMapping(inputs={"s": ["state[4:7]", "agent_pos[-1]", "state[37:]"]})
    assert mapping.fit(SEEN, None, [state("s", 6)])["s"].tolist() == [4, 5, 6, 3, 37, 38]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"s": "agent_pos[0:5]"}, "agent_pos[0:5] is no part of agent_pos, which is state (4)"),
        ({"s": "agent_pos[2:2]"}, "is no part of"),
        ({"s": "pixels[0:4]"}, "is no part of"),
        ({"s": "agentpos"}, "the observation has no key 'agentpos'"),
        ({"s": "state"}, "state is state (39), which the model's s cannot take"),
        ({"s": ["pixels", "state"]}, "only states can be joined"),
        ({"s": None}, "cannot do without s"),
        ({"t": "state"}, "the model has no input 't'"),
    ],
)
def test_an_impossible_mapping_is_refused(inputs, cause):
    assert cause in refusal([state("s", 4)], inputs=inputs)


@pytest.mark.parametrize(
    "options",
    [
        {"inputs": ["a"]},
        {"inputs": {"a": 3}},
        {"image_size": 0},
        {"image_size": [1, 2, 3]},
        {"image_size": 10**6},
        {"resize": "crop"},
        {"orientation": 180},
        {"chunk_steps": 0},
        {"chunk": 1},
    ],
)
def test_bad_options_are_refused_by_name(options):
    with pytest.raises(WorldForgeError, match=next(iter(options))):
        InputMapping(**options)


@pytest.mark.parametrize(
    ("orientation", "method"),
    [
        ("rotate180", Image.Transpose.ROTATE_180),
        ("flip_vertical", Image.Transpose.FLIP_TOP_BOTTOM),
        ("flip_horizontal", Image.Transpose.FLIP_LEFT_RIGHT),
    ],
)
def test_frame_orientation_matches_pillow(orientation, method):
    turned = InputMapping(orientation=orientation).fit(FRAME, None, [image("i")])["i"]
    assert np.array_equal(turned, Image.fromarray(FRAME).transpose(method))
    assert turned.flags.c_contiguous


def test_different_aspect_ratio_requires_the_resize_option():
    assert InputMapping().fit(FRAME, None, [image("i", (24, 32))])["i"].shape == (24, 32, 3)
    assert "resize to stretch or pad" in refusal([image("i", (32, 32))], FRAME)
    white = np.full_like(FRAME, 255)
    stretched = InputMapping(resize="stretch", image_size=32).fit(white, None, [image("i")])["i"]
    assert (stretched.shape, stretched.min()) == ((32, 32, 3), 255)
    padded = InputMapping(resize="pad").fit(white, None, [image("i", (32, 32))])["i"]
    assert padded.mean(axis=(1, 2)).tolist() == [0] * 4 + [255] * 24 + [0] * 4


def test_instruction_option_overrides_and_a_missing_instruction_is_reported():
    prompt = [ModelInput("prompt", "text")]
    assert InputMapping(instruction="go").fit(SEEN, "push-v3", prompt) == {"prompt": "go"}
    assert InputMapping().fit({"mission": "m"}, None, prompt) == {"prompt": "m"}
    assert InputMapping().fit({"mission": "m"}, "given", prompt) == {"prompt": "given"}
    assert "which the option instruction can give" in refusal(prompt)


def test_model_without_declared_inputs_gets_all_keys_or_the_inputs_option():
    assert list(InputMapping().fit((1, {"a": FRAME}), "go")) == ["0", "1.a", "instruction"]
    mapping = InputMapping(inputs={"i": "pixels", "p": "instruction"}, image_size=[12, 16])
    fitted = mapping.fit(SEEN, "go")
    assert (list(fitted), fitted["i"].shape, fitted["p"]) == (["i", "p"], (12, 16, 3), "go")


@pytest.mark.parametrize(
    "inputs",
    [
        None,
        {"top": "pixels", "s": "agent_pos"},
        {"s": ["a", "b"], "wrist": None},
        {"s": ["a[2:5]", "a[-1]", "b[3:]"], "prompt": "mission"},
    ],
)
def test_example_observation_fits_the_model(inputs):
    cameras = [image("top", (8, 6)), image("wrist", required=False)]
    wanted = [*cameras, state("s", 7), ModelInput("prompt", "text")]
    mapping = InputMapping(inputs=inputs)
    fitted = mapping.fit(mapping.example(wanted), None, wanted)
    assert (fitted["top"].shape, fitted["s"].shape) == ((8, 6, 3), (7,))
    assert mapping.fit(mapping.example())


def test_the_option_instruction_is_used_or_refused():
    seen, text = {"language": "theirs"}, ModelInput("language", "text")
    assert InputMapping(instruction="mine").fit(seen, None, [text]) == {"language": "mine"}
    for wanted, inputs in (([state("arm", 4)], None), (None, {"arm": "agent_pos"})):
        with pytest.raises(WorldForgeError, match="goes to no input"):
            InputMapping(instruction="mine", inputs=inputs).fit(SEEN, None, wanted)


@pytest.mark.parametrize("text", ["state[0-4]", "state[0 4]", "state[0,4]"])
def test_slice_with_two_numbers_needs_a_colon(text):
    assert f"has no key {text!r}" in refusal([state("arm")], inputs={"arm": text})
