import json
import resource
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from support.commands import wf
from worldforge_host import WorldForgeError, load_benchmark_budgets, load_benchmark_inputs
from worldforge_host.benchmark.files import read_budget_file, read_inputs_file

BUDGET = '{\n  "budgets": [\n    {"provider": "mock", "max_error_count": 5}\n  ]\n}\n'
INPUTS = '{\n  "inputs": {"prediction_steps": 5},\n  "metadata": {"by": "抓取"}\n}\n'


def saved(content):
    Path("file.json").write_bytes(content if isinstance(content, bytes) else content.encode())
    return "file.json"


@pytest.mark.parametrize(("read", "text"), [(read_budget_file, BUDGET), (read_inputs_file, INPUTS)])
def test_byte_order_mark_crlf_and_whole_floats_are_accepted(read, text):
    clean = read(saved(text))
    assert read(saved("\ufeff" + text.replace("\n", "\r\n"))) == clean
    assert repr(read(saved(text.replace("5", "5.0"))).value) == repr(clean.value)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[{"max_eror_count": 1}]', "$[0]: unknown key 'max_eror_count'; did you mean 'max_error"),
        ('{"budget": []}', "$: unknown key 'budget'; did you mean 'budgets'?"),
        ('[{"max_error_count": 1,\n"max_error_count": 2}]', "line 2, column 1: the key"),
        ('[{"max_error_count": "1"}]', "$[0].max_error_count: expected a whole number, found '1'"),
        ('[{"max_error_count": 1.5}]', "$[0].max_error_count: expected a whole number"),
        ('[{"max_error_count": true}]', "$[0].max_error_count: expected a whole number"),
        ('[{"max_p95_latency_ms": NaN}]', "$[0].max_p95_latency_ms must be finite"),
        ('[{"max_p95_latency_ms": 1e999}]', "$[0].max_p95_latency_ms must be finite"),
        ('[{"min_success_rate": 95}]', "min_success_rate must be between 0 and 1"),
        ('[{"operation": "embedd", "max_error_count": 1}]', "operation must be one of predict"),
        ('[{"provider": "mock"}]', "$[0]: a budget needs at least one of"),
        ("[]", "at least one budget"),
        ('"budgets"', "$: expected an object"),
        ('[{"max_error_count": 1},]', "line 1, column"),
        ('[{"max_error_count": 1,\n}]', "comma"),
        ('[{"max_error_count": 1} // none\n]', "line 1, column 25: JSON allows no comments"),
        ("", "line 1, column 1"),
        pytest.param("[" * 100_000, "nested more than 100", id="deep"),
        pytest.param(" " * 5_000_001, "larger than the limit of 5 MB", id="large"),
        pytest.param(BUDGET.encode("utf-16"), "save it as UTF-8", id="utf-16"),
    ],
)
def test_a_bad_budget_file_names_the_file_the_place_and_the_cause(text, complaint):
    with pytest.raises(WorldForgeError, match=r"^file\.json: ") as refused:
        read_budget_file(saved(text))
    assert complaint in str(refused.value)


def move(**parameters):
    return {"prediction_action": {"type": "move_to", "parameters": parameters}}


@pytest.mark.parametrize(
    ("payload", "complaint"),
    [
        ({}, "$: there must be at least one input field"),
        ({"input": {}}, "did you mean 'inputs'?"),
        ({"inputs": {"embeding_text": "a"}}, "$.inputs: unknown key 'embeding_text'; did you mean"),
        ({"inputs": {"embedding_text": " "}}, "$.inputs.embedding_text must be text that is not"),
        ({"prediction_steps": 0}, "$.prediction_steps must be an integer, 1 or more"),
        ({"score_info": {}}, "$.score_info must be a dict with some key"),
        ({"policy_info": [1]}, "$.policy_info must be a dict"),
        ({"score_action_candidates": "a"}, "$.score_action_candidates must be a list"),
        ({"prediction_action": {"type": "a", "params": {}}}, "unknown key 'params'"),
        ({"prediction_action": {"parameters": {}}}, "prediction_action.type: this key is missing"),
        ({"prediction_action": {"tpye": "a"}}, "unknown key 'tpye'"),
        (move(target={"x": 1, "y": 2, "z": 3}, speed=-3), "speed must be greater than 0"),
        (move(taget={}), "parameters: unknown key 'taget'; did you mean 'target'?"),
        (move(target={"x": 1, "y": "2", "z": 3}), "parameters.target.y: expected a number"),
        ({"score_info": {"a": [[1, float("nan")]]}}, "$.score_info.a[0][1] must be finite"),
    ],
)
def test_a_bad_input_file_names_the_file_the_place_and_the_cause(payload, complaint):
    with pytest.raises(WorldForgeError, match=r"^file\.json: ") as refused:
        read_inputs_file(saved(json.dumps(payload)))
    assert complaint in str(refused.value)


@pytest.mark.parametrize(("levels", "is_accepted"), [(98, True), (99, False)])
def test_the_nesting_limit_is_100_levels_whatever_the_texts_hold(levels, is_accepted):
    text = (
        f'{{"score_info": {{"t": "]]\\"]}}", "a": {"[" * levels}{"]" * levels}, "b": [[], []]}}}}'
    )
    if is_accepted:
        assert read_inputs_file(saved(text)).value.score_info["t"] == ']]"]}'
    else:
        with pytest.raises(WorldForgeError, match="more than 100 levels"):
            read_inputs_file(saved(text))


def test_fields_that_only_0_5_uses_are_read_and_ignored():
    unused = {"reason_query": "how many?", "transfer_clip": {"frames_base64": ["AA=="]}}
    used = {"embedding_text": "a"}
    assert load_benchmark_inputs(unused | used) == load_benchmark_inputs(used)


keys = st.sampled_from(["budgets", "inputs", "max_error_count", "prediction_action", "type", "x"])
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2),
)


@pytest.mark.slow
@given(anything, st.sampled_from([load_benchmark_budgets, load_benchmark_inputs]))
def test_any_json_is_either_loaded_or_refused_with_a_place(payload, load):
    try:
        outcome = load(payload)
    except WorldForgeError as error:
        outcome = str(error).startswith("$")
    assert outcome


@pytest.mark.slow
def test_a_file_with_more_values_than_memory_can_hold_is_refused():
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (1_500_000_000, 1_500_000_000))

    items = "[]," * 10_000_000
    Path("many.json").write_text(f'{{"score_info": {{"a": [{items}0]}}}}')
    done = wf("benchmark", "--input-file", "many.json", expect=2, preexec_fn=limit_memory)
    assert "many.json: the JSON has too many values" in done.errors
