"""A provider that uses `InputMapping`, queues its actions and shares its state, in commands."""

import shutil

import pytest

from support.commands import FAKES, wf
from support.logs import query

POLICY = ("--env", "Pendulum-v1", "--policy", "m.py:Chunked")
FITTED = (*POLICY, "--option", 'Chunked.inputs={"proprio": "observation[1:3]"}')
SHORT = ("--episodes", 2, "--option", "control.max_steps=6")
JSON = ("--format", "json")


@pytest.fixture(autouse=True)
def _users_file():
    shutil.copy(FAKES.with_name("mapped.py"), "m.py")


@pytest.mark.slow
def test_the_mapping_is_logged_once_an_episode_and_shown_once():
    more = ("--option", "Chunked.chunk_steps=2", "--option", "Chunked.instruction=<b>up")
    report = wf("eval", *FITTED, *SHORT, *more, *JSON).json
    assert report["provenance"]["input_mappings"] == [
        {
            "provider": "Chunked",
            "inputs": [
                {"input": "proprio", "source": "observation[1:3]"},
                {"input": "prompt", "source": "the text '<b>up'"},
            ],
            "unused": [],
            "chunk_steps": 2,
        }
    ]
    assert query("SELECT episode FROM events WHERE kind = 'inputs.mapped'") == [(0,), (1,)]
    assert "proprio ← observation[1:3]" in wf("replay", "latest").text
    assert "← the text &#39;&lt;b&gt;up&#39;" in wf("replay", "latest", "--format", "html").text


def test_unmatched_input_is_an_episode_error():
    (result, _) = wf("eval", *POLICY, *SHORT, *JSON, expect=3).json["results"]
    assert "observation: state (3). The model takes proprio: state (2)" in result["error"]


def test_mapping_options_are_provider_options():
    errors = wf("eval", *POLICY, "--option", "Chunked.size=3", expect=2).errors
    assert "stateless, inputs, image_size, resize, orientation, instruction, chunk_steps" in errors


def test_suite_chunk_steps_is_refused_where_it_cannot_shorten_a_queue():
    errors = wf("eval", *FITTED, *SHORT, "--option", "control.chunk_steps=1", expect=2).errors
    assert "chunk_steps would have no effect on 'Chunked'" in errors


def test_benchmark_does_not_time_queued_actions():
    report = wf("benchmark", *FITTED, "--iterations", 8, *JSON).json
    assert report["results"][0]["min_latency_ms"] >= 5
    assert len(report["provenance"]["input_mappings"]) == 1
    assert "queue of actions" in wf("benchmark", *FITTED, "--concurrency", 2, expect=2).errors


@pytest.mark.slow
def test_workers_are_refused_where_they_would_share_a_servers_state():
    errors = wf("eval", *FITTED, *SHORT, "--workers", 2, expect=2).errors
    assert "--option Chunked.stateless=true" in errors
    alone = wf("eval", *FITTED, *SHORT, "--workers", 1, *JSON).json
    stateless = ("--option", "Chunked.stateless=true", "--workers", 2)
    shared = wf("eval", *FITTED, *SHORT, *stateless, *JSON).json
    assert shared["results"] == alone["results"]
    assert shared["provenance"]["input_mappings"] == alone["provenance"]["input_mappings"]
