"""What resume, workers, drift and comparisons make of a file that has changed."""

import hashlib
import json
from pathlib import Path

import pytest

from support.commands import cut_short, new_run, wf
from support.own_code import SUITE, evaluation, provider, report, write

OPTIONS = "weights='', default: Path = Path('default.txt'), frames='', output_dir=''"
GIVEN = [
    *("--option=P.weights=ckpt", "--option=suite.data=cases.csv"),
    "--option=suite.cost=costs/my.py:cost",
]
BENCHMARK = ("benchmark", "--provider=p.py:P", "--iterations=5", GIVEN[0])


@pytest.fixture(autouse=True)
def project(in_a_new_folder):
    write(
        {
            "p.py": provider(options=OPTIONS, call="from model import value"),
            "model.py": "value = 1.0",
            "ckpt/w.txt": "1",
            "default.txt": "1",
            "cases.csv": "1",
            "costs/my.py": "import terms\ndef cost(): ...",
            "costs/terms.py": "",
        }
    )


@pytest.mark.slow
def test_resume_names_each_changed_file_and_works_once_it_is_restored():
    cut_short(*evaluation("p.py:P"), *GIVEN)
    for file, message in {
        "ckpt/w.txt": "'p' has changed, so the run cannot be resumed: its file ckpt/w.txt",
        "default.txt": "its file default.txt has other content",
        "model.py": "its module model.py has other content",
        "cases.csv": "the suite has changed, so the run cannot be resumed: its file cases.csv",
        "costs/terms.py": "its file costs/terms.py has other content",
    }.items():
        before = Path(file).read_text()
        write({file: "value = 0.0"})
        assert message in wf("resume", "latest", expect=2).errors
        write({file: before})
    Path("ckpt/w.txt").rename("w.txt")
    assert "its file ckpt/w.txt is missing" in wf("resume", "latest", expect=2).errors
    write({"ckpt/w.txt": "1", "ckpt/lora.txt": "1"})
    assert "ckpt/lora.txt is new" in wf("resume", "latest", "--workers=1", expect=2).errors
    Path("ckpt/lora.txt").unlink()
    write({"train.py": "unrelated = True"})
    wf("resume", "latest", "--check")


def test_files_written_by_a_provider_do_not_block_workers_or_resume():
    call = "value = 1.0; [Path(d, os.urandom(4).hex()).touch() for d in ('shots', 'kept')]"
    write({"p.py": provider(options=OPTIONS, call=call), "kept/earlier.png": ""})
    Path("shots").mkdir()
    cut_short(*evaluation("p.py:P"), "--option=P.frames=shots/", "--option=P.output_dir=kept/")
    wf("resume", "latest", "--check", "--workers=2")


def test_worker_with_a_different_file_is_refused():
    call = (
        "value = 1.0; w = Path('ckpt/w.txt'); w.stat().st_size > 1 or os._exit(w.write_text('22'))"
    )
    write({"p.py": provider(options=OPTIONS, call=call)})
    errors = wf(*evaluation("p.py:P"), *GIVEN, "--workers=1", expect=2).errors
    assert "a worker differs" in errors
    assert "its file ckpt/w.txt has other content" in errors


def test_an_instance_that_replaces_a_hung_one_does_not_load_other_weights():
    call = "os.system('echo 2 > ckpt/w.txt'); time.sleep(60)"
    write({"p.py": provider(top="import time", options=OPTIONS, call=call)})
    results = report(*evaluation("p.py:P"), *GIVEN, "--timeout=0.5", expect=3)["results"]
    assert "its file ckpt/w.txt has other content" in results[1]["error"]


def test_a_benchmark_is_not_resumed_with_other_weights():
    cut_short(*BENCHMARK)
    write({"ckpt/w.txt": "2"})
    assert "its file ckpt/w.txt has other content" in wf("resume", "latest", expect=2).errors


def test_a_benchmark_is_not_resumed_by_another_version_of_the_host():
    older = "import worldforge_host.log.journal as journal; journal.__version__ = os.environ['V']"
    write({"p.py": provider(top=older, options=OPTIONS)})
    cut_short(*BENCHMARK, env={"V": "0.6.0"})
    errors = wf("resume", "latest", expect=2, env={"V": "0.6.0"}).errors
    assert "the host has changed" in errors
    assert "its version went from '0.6.0'" in errors


@pytest.mark.slow
def test_suite_files_count_as_inputs_and_provider_files_do_not():
    command = [*evaluation("p.py:P"), *GIVEN]
    first = new_run(*command)
    write({"ckpt/w.txt": "2", "s.py": SUITE + "\n    # A comment."})
    compare = ("runs", "compare", first, new_run(*command), "--check")
    assert "the suite's module s.py is sha256:" in wf(*compare, expect=2).errors
    assert "the suite's code changed" in wf(*compare, "--vary", "files").text
    write({"cases.csv": "2"})
    third = report(*command)["provenance"]
    before = report("replay", first)["provenance"]
    assert third["input_digest"] != before["input_digest"]
    errors = wf("runs", "compare", first, third["run_id"], "--check", expect=2).errors
    assert "the suite's file cases.csv is sha256:" in errors


@pytest.mark.slow
def test_reports_hold_the_digests_and_an_import_keeps_them():
    made = report(*evaluation("p.py:P"), *GIVEN)
    digest = f"sha256:{hashlib.sha256(b'1').hexdigest()}"
    described, suite = made["provenance"]["plugins"]
    assert described["files"][0]["members"] == [{"path": "w.txt", "digest": digest}]
    assert suite["files"][0] == {"option": "data", "path": "cases.csv", "digest": digest}
    for page in ("markdown", "html"):
        assert f"cases.csv {digest[:19]}" in wf("replay", "latest", "--format", page).text
    write({"report.json": json.dumps(made)})
    wf("runs", "import", "report.json", "--workspace=other")
    imported = report("replay", "latest", "--workspace=other")
    assert imported["provenance"]["plugins"] == [described, suite]


def test_drift_lists_the_files_that_have_changed():
    write({"p.py": provider(top="from model import value", options=OPTIONS, call="pass")})
    wf(*evaluation("p.py:P"), *GIVEN)
    write({"ckpt/w.txt": "2", "model.py": "value = 0.5"})
    changes = report("drift", "latest", "--provider=p.py:P", GIVEN[0])["setup_changes"]
    named = [change["setting"] for change in changes]
    assert named == ["file ckpt", "file ckpt/w.txt", "module model.py"]


@pytest.mark.slow
def test_a_run_of_a_release_without_digests_can_still_be_compared():
    older = """
import worldforge_host.log.journal as journal, worldforge_host.running.runner as runner
if "OLD" in os.environ:
    import attrs
    describe, journal.__version__ = runner.describe_suite, "0.6.0"
    runner.describe_suite = lambda *given: attrs.evolve(describe(*given), files=[])
"""
    write({"p.py": provider(top=older, options=OPTIONS)})
    command = [*evaluation("p.py:P"), *GIVEN]
    old, new = (report(*command, env=env)["provenance"] for env in ({"OLD": "1"}, {}))
    assert old["input_digest"] != new["input_digest"]
    wf("runs", "compare", old["run_id"], new["run_id"], "--check")
    wf("runs", "compare", old["run_id"], new_run(*command, "--seed=1"), "--check", expect=2)


def test_a_run_with_a_secret_and_a_hidden_path_can_be_resumed(tmp_path_factory):
    write({"p.py": provider(options="api_key, weights")})
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    given = ["--option=P.api_key=0123abcd", f"--option=P.weights={elsewhere}"]
    cut_short(*evaluation("p.py:P"), *given)
    assert wf("resume", "latest", expect=2).errors.endswith(": --option p.api_key=VALUE\n")
    wf("resume", "latest", given[0], "--check")


def test_module_with_the_host_prefix_is_still_user_code():
    write({"worldforge_adapter.py": provider(top="import worldforge_net"), "worldforge_net.py": ""})
    cut_short(*evaluation("worldforge_adapter:P"))
    write({"worldforge_net.py": "edited = True"})
    assert "its module worldforge_net.py has other" in wf("resume", "latest", expect=2).errors
