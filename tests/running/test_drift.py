import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

from support.commands import fake, new_run, trial, wf
from support.old_runs import saved
from worldforge_host.log.headers import Tolerance
from worldforge_host.providers.differences import compare_responses

SUITE = ("--suite", trial("lottery"))
LOTTERY = ("eval", *SUITE, "--provider", trial("Echo"), "--episodes", 5)
JSON = ("--format", "json")


def test_a_stateful_provider_that_missed_a_request_is_not_said_to_drift():
    Path("s.py").write_text(
        "from worldforge import *\n"
        "class P:\n"
        "    name = 'p'\n"
        "    def reset(self): self.n = 0\n"
        "    def embed(self, *, text): self.n += 1; return EmbeddingResult('p', 'm', [self.n])\n"
        "def ask(c):\n"
        "    for text in ('a', ('hf_' + 'a' * 34) * (c.episode == 0), 'c'):\n"
        "        c.forge.embed(c.provider, text=text)\n"
        "    return c.outcome(score=1, passed=True)\n"
        "s = EvaluationSuite('S', [EvaluationScenario('ask', '', ['embed'], ask)])\n"
    )
    wf("eval", "--suite", "s.py:s", "--provider", "s.py:P", "--episodes", 2)
    report = wf("drift", "latest", "--provider", "s.py:P", "--check", *JSON, expect=3).json
    counts = [report[f"{each}_count"] for each in ("compared", "differing", "not_comparable")]
    assert counts == [4, 0, 2]


def test_drift_ignores_only_provider_and_model_names():
    def answer(name):
        objects = {"cup": {"metadata": {"model": name}}}
        return {"provider": name, "state": {"metadata": {"provider": name}, "objects": objects}}

    found = compare_responses(answer("a"), answer("b"), Tolerance(0, 0))
    assert found["first"]["field"] == "state.objects.cup.metadata.model"


@pytest.mark.slow
@pytest.mark.parametrize("env", [{}, {"WORLDFORGE_JOURNAL_MODE": "delete"}])
def test_drift_finds_the_first_and_the_largest_difference(env):
    source = new_run(*LOTTERY, env=env)
    drift = ("drift", "latest", "--provider", trial("Echo"), "--check", *JSON)
    exact = wf(
        *drift, "--atol", 0, "--rtol", 0, env=env
    ).json  # Which takes a reset for each episode.
    assert (exact["compared_count"], exact["differing_count"], exact["largest_difference"]) == (
        20,
        0,
        None,
    )
    changed = (*drift, "--option", "Echo.loss=0.001")
    done = wf(*changed, env=env, expect=1)
    first, largest = done.json["first_difference"], done.json["largest_difference"]
    assert (done.json["differing_count"], first["call"], first["run_id"], first["seq"]) == (
        20,
        1,
        source,
        3,
    )
    assert (largest["field"], largest["difference"]) == ("vector[0]", pytest.approx(0.001))
    assert wf("replay", "latest", *JSON).raw == done.raw
    assert "| option loss | not set | 0.001 |" in wf("replay", "latest").text
    assert "vector[0]" in wf("replay", "latest", "--format", "html").text
    assert wf(*changed, "--atol", 0.002, env=env).json["largest_difference"] == largest
    wf(*changed, "--ignore", "vec*", env=env)
    wf("rescore", source, *SUITE, env=env)
    wf(
        "gate",
        new_run("benchmark", env=env),
        "--budget-file",
        saved("b.json", [{"max_error_count": 0}]),
        env=env,
    )


@pytest.mark.slow
def test_drift_counts_a_new_failure_and_needs_from_for_several_providers():
    wf("eval", "--suite", "planning", "--provider", fake("Exact"), "--provider", "mock")
    drift = ("drift", "latest", "--provider", fake("FailsToSpawn"))
    assert "--from: exact, mock" in wf(*drift, expect=2).errors
    first = wf(*drift, "--from", "exact", *JSON).json["first_difference"]
    assert (first["scenario"], first["field"], first["recorded"]) == (
        "object-spawn",
        "(outcome)",
        "success",
    )
    for asked in ("mock", "new=mock"):
        assert "Unchanged" in wf("drift", "latest", "--provider", asked, "--check").text
    errors = wf("drift", "latest", "--provider", trial("Echo"), "--from", "mock", expect=2).errors
    assert "does not support predict" in errors


@given(
    st.lists(st.tuples(st.floats(-1e6, 1e6), st.floats(-1, 1)), min_size=1),
    st.floats(0, 1),
    st.floats(0, 1e-3),
)
def test_tolerance_matches_numpy(pairs, atol, rtol):
    old, new = [a for a, _ in pairs], [a + b for a, b in pairs]
    found = compare_responses({"v": old}, {"v": new}, Tolerance(atol, rtol))
    assert ("first" not in found) == np.allclose(new, old, atol=atol, rtol=rtol)
    assert (
        found.get("largest", {"difference": 0})["difference"] == np.abs(np.subtract(new, old)).max()
    )


@pytest.mark.parametrize("size", [3, 300])
@given(data=st.data())
def test_arrays_are_compared_as_the_lists_of_their_values_are(size, data):
    changes = st.dictionaries(
        st.integers(0, size - 1),
        st.sampled_from([1.0, 1.05, 2.0, -7.0, np.nan, np.inf]),
        max_size=3,
    )
    old, new = np.ones(size), np.ones(size)
    for array in (old, new):
        for index, value in data.draw(changes).items():
            array[index] = value
    tolerance = Tolerance(0.1, 0.01)
    found = compare_responses({"a": old.reshape(3, -1)}, {"a": new.reshape(3, -1)}, tolerance)
    lists = ({"a": array.reshape(3, -1).tolist()} for array in (old, new))
    assert found == compare_responses(*lists, tolerance)
    assert ("first" not in found) == np.allclose(new, old, 0.01, 0.1, equal_nan=True)
    json.dumps(found, allow_nan=False)
