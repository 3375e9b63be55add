import shutil

import pytest

from support.commands import FAKES, new_run, wf
from support.logs import query

pytestmark = pytest.mark.slow

PROVIDER = ("--provider", "toy.py:Doubler")
JSON = ("--format", "json")


def test_one_entry_is_enough_to_record_rescore_drift_benchmark_and_check_an_operation():
    shutil.copy(FAKES.with_name("toy.py"), "toy.py")
    slightly_off = (*PROVIDER, "--option", "Doubler.error=0.25")
    run = new_run("eval", "--suite", "toy.py:doubling", *slightly_off, "--check")
    call = wf("events", run, "--kind", "provider.call", "--blobs").json
    assert call["operation"] == "double"
    assert call["blobs"] == {"request": {"number": 4}, "response": {"doubled": 8.25}}

    (result,) = wf("rescore", run, "--option", "doubling.tolerance=0.1", *JSON).json["results"]
    assert (result["passed"], result["metrics"]) == (False, {"doubled": 8.25})
    assert query("SELECT count(*) FROM provider_calls") == [(1,)]

    wf("drift", run, *slightly_off, "--check")
    first = wf("drift", run, *PROVIDER, "--check", *JSON, expect=1).json["first_difference"]
    assert (first["field"], first["recorded"], first["answered"]) == ("doubled", 8.25, 8)

    (timed,) = wf("benchmark", *PROVIDER, "--iterations", 7, *JSON).json["results"]
    assert (timed["operation"], timed["success_count"]) == ("double", 7)

    checks = wf("plugins", "check", "toy.py:Doubler", *JSON).json
    assert {(check["operation"], check["status"]) for check in checks} == {("double", "passed")}
