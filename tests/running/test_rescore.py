import re
import shutil
from pathlib import Path

import pytest

from support.commands import cut_short, fake, new_run, trial, wf
from support.fakes import Chooser
from support.logs import LOG, query
from support.old_runs import evaluation_report, saved
from worldforge_host.providers.operations import POLICY, SCORE

JSON = ("--format", "json")
CALLS = "SELECT count(*) FROM provider_calls"


@pytest.mark.slow
def test_rescoring_needs_no_provider_and_is_marked_in_every_report(site):
    site.install(
        "mine", "from worldforge.providers import MockProvider", providers={"mine": "MockProvider"}
    )
    providers = ("--provider", "mine", "--provider", fake("FailsToSpawn"))
    original = wf("eval", "--suite", "planning", *providers, *JSON, expect=3).json
    source, calls = original["provenance"]["run_id"], query(CALLS)
    site.uninstall_all()
    for _ in range(2):  # A rescored run can be rescored too.
        rescored = wf("rescore", "latest", *JSON, "--workspace", LOG.parent, expect=3).json
        assert rescored["results"] == original["results"]
        assert rescored["provenance"]["rescored_from"] == source
        assert rescored["provenance"]["plugins"][0]["version"] == "1.2.3"
    assert query(CALLS) == calls
    folder = LOG.parent / "runs" / rescored["provenance"]["run_id"]
    texts = [each.read_text() for each in (folder / "run_manifest.json", *folder.glob("reports/*"))]
    texts += [wf("replay", "latest", "--format", "junit").text]
    pair = (source, rescored["provenance"]["run_id"])
    wf("runs", "bundle", "latest", "--output", "bundle")
    texts += [
        each.read_text() for each in (folder / "results/summary.json", Path("bundle/issue.md"))
    ]
    texts += [wf("runs", "compare", *pair, "--format", "csv").text]
    texts += [wf("runs", "list", "--format", "markdown").text]
    assert query("SELECT count(*) FROM runs WHERE rescored_from = ?", source) == [(2,)]
    assert all(source in text and "rescored" in text.lower() for text in texts)


def test_changed_scoring_gives_what_a_new_run_would():
    shutil.copy(trial("")[:-1], "trials.py")
    command = ("eval", "--suite", "trials.py:lottery", "--provider", trial("Echo"), "--episodes", 9)
    command += ("--option", "lottery.calls=3", *JSON)
    before, stricter = wf(*command).json, ("--option", "lottery.threshold=0.8")
    Path("built").unlink()
    rescored = wf("rescore", "latest", *stricter, "--check", *JSON, expect=1).json
    assert not Path("built").exists()
    assert before["results"] != rescored["results"] == wf(*command, *stricter).json["results"]


def test_a_call_that_was_not_recorded_is_an_error_even_if_the_suite_catches_it():
    Path("s.py").write_text(
        "from contextlib import suppress\nfrom worldforge import *\n"
        "def s(text: str = 'a', calls: int = 1):\n"
        "    def ask(c):\n"
        "        for _ in range(calls):\n"
        "            with suppress(Exception): c.forge.embed(c.provider, text=text)\n"
        "        return c.outcome(score=1, passed=True)\n"
        "    idle = EvaluationScenario('idle', '', [], lambda c: c.outcome(score=1, passed=True))\n"
        "    return EvaluationSuite('S', [EvaluationScenario('ask', '', ['embed'], ask), idle])\n"
    )
    source = new_run("eval", "--suite", "s.py:s")
    for option, why in (
        ("s.text=b", "call 1 .* its request differs"),
        ("s.calls=2", "call 2 .* no such call"),
    ):
        asked, idle = wf("rescore", source, "--option", option, *JSON, expect=3).json["results"]
        assert (re.search(why, asked["error"]) is not None, idle["passed"]) == (True, True)


CATCHER = """
import json
from worldforge import *
from worldforge.providers import MockProvider, ProviderError
from worldforge_host import ProviderBudgetExceededError as Late

class Own(ProviderError, KeyError): pass

def fail(text):
    if text == "json": json.loads("{")
    if text == "bytes": b"\\xff".decode()
    raise {"key": KeyError("k"), "own": Own("o"), "late": Late("t"),
           "input": WorldForgeError("i"), "file": OSError(2, "gone"), "exit": SystemExit(1)}[text]

class Based(MockProvider):
    def embed(self, *, text): fail(text)

class Bare:
    name = "bare"
    def embed(self, *, text): fail(text)

def ask(c):
    profile = c.forge.provider_profile(c.provider).to_dict()
    try:
        c.forge.embed(c.provider, text=c.scenario.name)
    except Exception as error:
        kinds = ValueError, KeyError, OSError, WorldForgeError, ProviderError, Late
        seen = [type(error).__name__, str(error), [isinstance(error, each) for each in kinds]]
        return c.outcome(score=1, passed=True, metrics={"seen": seen, "profile": profile})

names = ("json", "bytes", "key", "own", "late", "input", "file", "exit")
suite = EvaluationSuite("S", [EvaluationScenario(name, "", ["embed"], ask) for name in names])
"""


def test_a_suite_sees_the_same_failures_and_profiles_when_rescored():
    Path("c.py").write_text(CATCHER)
    providers = ("--provider", "c.py:Based", "--provider", "c.py:Bare")
    original = wf("eval", "--suite", "c.py:suite", *providers, "--check", *JSON).json
    rescored = wf("rescore", "latest", *JSON).json
    assert original["results"][0]["metrics"]["profile"]["deterministic"]
    assert rescored["results"] == original["results"]
    assert rescored["provenance"]["result_digest"] == original["provenance"]["result_digest"]


def test_failures_on_both_sides_do_not_pass_a_drift_check():
    Path("c.py").write_text(CATCHER + "class Other(Based):\n def embed(self, *, text): 1 / 0")
    wf("eval", "--suite", "c.py:suite", "--provider", "c.py:Based")
    assert "Nothing to compare" in wf("drift", "latest", "--provider", "c.py:Based", expect=3).text
    report = wf("drift", "latest", "--provider", "c.py:Other", "--check", *JSON, expect=1).json
    assert (report["differing_count"], report["both_failed_count"]) == (8, 0)


@pytest.mark.slow
def test_a_run_that_was_cut_short_is_not_rescored_and_passes_no_drift_check():
    cut_short("eval", "--suite", "planning", last_seq=8)
    assert "wf resume" in wf("rescore", "latest", expect=2).errors
    drift = ("drift", "latest", "--provider", "mock")
    assert "Compared only in part" in wf(*drift).text
    wf(*drift, "--check", expect=3)
    wf("resume", "latest")
    assert "Unchanged" in wf(*drift, "--check").text


@pytest.mark.slow
def test_a_redacted_response_or_an_imported_run_is_not_rescored():
    Path("p.py").write_text(
        "from worldforge.providers import MockProvider\n"
        "class P(MockProvider):\n"
        "    def predict(self, *a):\n"
        "        r = super().predict(*a); r.metadata['password'] = 'sesame'; return r\n"
    )
    wf("eval", "--provider", "p.py:P")
    assert "the response was redacted" in wf("rescore", "latest", expect=3).errors
    report = wf("drift", "latest", "--provider", "p.py:P", *JSON, expect=3).json
    assert report["not_comparable_reasons"] == {"the response was redacted": 2}
    wf("runs", "import", saved("old.json", evaluation_report(a=1.0)))
    assert "has no calls" in wf("rescore", "latest", expect=2).errors


def test_digests_are_enough_to_rescore_and_not_to_drift():
    suite, viewer = ("--suite", trial("pictures")), ("--provider", trial("Viewer"))
    original = wf("eval", *suite, *viewer, "--record", "digests", *JSON).json
    assert wf("rescore", "latest", *suite, *JSON).json["results"] == original["results"]
    report = wf("drift", "latest", *viewer, "--check", *JSON, expect=3).json
    assert (report["compared_count"], report["not_comparable_count"]) == (0, 4)


def test_scores_and_actions_are_restored_from_the_log():
    for request in (
        SCORE.request(info={"a": 1}, action_candidates=[[1], [2]]),
        POLICY.request(info={"a": 1}),
    ):
        result = request.bind(Chooser())()
        assert request.operation.decode(request.operation.encode(result), {}) == result
