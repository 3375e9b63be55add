"""Signed runs, with the real `ssh-keygen` and an agent of the test's own."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from support.commands import cut_short, fake, new_run, start_wf, wait_until, wf
from support.logs import forge_run, payloads, query, tamper
from support.old_runs import saved

pytestmark = pytest.mark.slow

SIGNERS = ("--signers", "allowed_signers")


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def new_key(name, kind="ed25519", passphrase=""):
    run("ssh-keygen", "-t", kind, "-N", passphrase, "-C", "", "-f", name)
    return Path(f"{name}.pub").read_text().strip()


@pytest.fixture
def key():
    public = new_key("key")
    Path("allowed_signers").write_text(f"ci@example.org {public}\n")
    return public


def sign(run_id, key="key", **options):
    return new_run("sign", run_id, "--key", key, **options)


def test_signature_is_a_run_that_cites_the_head_and_is_skipped_by_latest(key):
    run_id = new_run("eval")
    assert "nobody has signed it" in wf("verify", *SIGNERS, expect=1).text
    signature = sign("latest")
    ((head,),) = query("SELECT log_head FROM runs WHERE run_id = ?", run_id)
    listed = wf("runs", "list").json[0]
    assert (listed["run_id"], listed["kind"]) == (signature, "signature")
    assert listed["input_summary"] == {"parent": {"run_id": run_id, "log_head": head}}
    assert listed["result_summary"]["fingerprint"] in run("ssh-keygen", "-l", "-f", "key.pub")
    report = wf("replay", "latest", "--format", "json").json
    assert report["provenance"]["run_id"] == run_id
    for what in ((), ("latest",), (signature,), ("--report", saved("report.json", report))):
        assert f"head {head}, signed by ci@example.org" in wf("verify", *what, *SIGNERS).text
    unsigned = new_run("benchmark")
    assert f"UNSIGNED {unsigned}" in wf("verify", *SIGNERS, expect=1).text
    wf("verify", run_id, *SIGNERS)


def test_a_forger_who_rechains_the_signature_too_is_caught(key):
    run_id = new_run("eval")
    signature = sign(run_id)
    forge_run(run_id, "phase = 'failed'", "kind = 'scenario.outcome'")
    assert signature in wf("verify", run_id, expect=1).text
    ((head, start),) = query(
        "SELECT log_head, hash FROM runs JOIN events USING (run_id) WHERE run_id = ? AND seq = 1",
        run_id,
    )
    assert payloads("run.started")[1]["previous_run"]["hash"] == start
    forge_run(signature, f"payload = json_set(payload, '$.parent.log_head', '{head}')", "seq = 1")
    wf("verify")
    assert "not a signature of this head" in wf("verify", *SIGNERS, expect=1).text
    new_key("forger")
    sign(run_id, "forger")
    assert "does not allow its key" in wf("verify", run_id, *SIGNERS, expect=1).text


def test_results_cannot_hide_in_a_run_that_needs_no_signature(key):
    sign(new_run("eval"))
    other = new_run("eval")
    forge_run(other, "operation = 'import'", "seq = 1")
    assert f"UNSIGNED {other}" in wf("verify", *SIGNERS, expect=1).text


def test_the_signers_file_is_read_as_openssh_reads_it(key):
    sign(new_run("eval"))
    other = new_key("other")
    for text, code in {
        f"\ufeffme {key}\r\n# A comment\r\n\r\nyou {other}\r\n": 0,
        f'git namespaces="git" {key}\nme namespaces="worldforge-*" {key}': 0,
        f'me namespaces="git" {key}': 1,
        f'me valid-before="20200101" {key}': 1,
        f"# me {key}": 1,
        key: 1,
        "": 1,
    }.items():
        Path("allowed_signers").write_bytes(text.encode())
        assert ("signed by me" in wf("verify", *SIGNERS, expect=code).text) == (code == 0)
    assert "cannot be read" in wf("verify", "--signers", "missing", expect=2).errors


def test_signing_works_with_ssh_agent_and_a_certificate_authority():
    authority = new_key("authority")
    new_key("key", "ecdsa")
    run("ssh-keygen", "-s", "authority", "-I", "ci", "-n", "ci@example.org", "key.pub")
    Path("allowed_signers").write_text(f"*@example.org cert-authority {authority}\n")
    run_id = new_run("eval")
    with TemporaryDirectory() as folder:  # A socket's path must be short.
        env = {"SSH_AUTH_SOCK": f"{folder}/agent"}
        command = ["ssh-agent", "-D", "-a", env["SSH_AUTH_SOCK"]]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as agent:
            try:
                wait_until(Path(env["SSH_AUTH_SOCK"]).exists)
                run("env", f"SSH_AUTH_SOCK={env['SSH_AUTH_SOCK']}", "ssh-add", "key")
                Path("key").unlink()
                sign(run_id, "key-cert.pub", env=env)
            finally:
                agent.terminate()
    assert "signed by ci@example.org" in wf("verify", *SIGNERS).text


def test_bundles_carry_signatures_to_ssh_keygen_and_to_other_logs(key):
    benchmark = new_run("benchmark")
    gate = new_run("gate", "latest", "--budget-file", saved("b.json", [{"max_error_count": 0}]))
    sign(gate)
    wf("runs", "bundle", gate, "--output", "half")
    assert f"UNSIGNED {benchmark}" in wf("verify", "--bundle", "half", *SIGNERS, expect=1).text
    signature = sign(benchmark)
    wf("runs", "bundle", gate, "--output", "bundle")
    assert wf("verify", "--bundle", "bundle", *SIGNERS).text.count("signed by") == 2

    ((head,),) = query("SELECT log_head FROM runs WHERE run_id = ?", benchmark)
    file = Path("bundle/signatures", benchmark, f"{signature}.sig")
    assert file.with_suffix(".head").read_text() == f"{head}\n"
    options = ("-f", "allowed_signers", "-I", "ci@example.org", "-n", "worldforge-run", "-s", file)
    assert run("ssh-keygen", "-Y", "verify", *options, input=f"{head}\n").startswith("Good")

    assert gate in wf("events", "bundle", "--seq", 1).text  # It is still a bundle of one run.
    wf("runs", "import", "bundle", "--workspace", "elsewhere")
    assert wf("verify", *SIGNERS, "--workspace", "elsewhere").text.count("signed by") == 2


def test_what_cannot_be_signed_is_refused_and_logs_nothing(key):
    run_id = new_run("eval")
    new_key("locked", passphrase="a passphrase")
    Path("public.pub").write_text(key)
    for file, says in {
        "missing": "no key file",
        "allowed_signers": "cannot sign",
        "public.pub": "cannot sign",
        "locked": "passphrase",
    }.items():
        no_prompt = {"start_new_session": True, "env": {"SSH_ASKPASS_REQUIRE": "never"}}
        done = wf("sign", run_id, "--key", file, expect=2, input=b"", **no_prompt)
        assert says in done.errors
    assert "OpenSSH" in wf("sign", run_id, "--key", "key", expect=2, env={"PATH": "/none"}).errors
    tamper("UPDATE blobs SET data = x'00' WHERE rowid = (SELECT max(rowid) FROM blobs)")
    assert "is broken" in wf("sign", run_id, "--key", "key", expect=1).errors
    assert query("SELECT count(*) FROM runs") == [(1,)]


def test_a_live_run_cannot_be_signed_and_a_killed_one_can(key):
    with start_wf("eval", "--suite", "planning", "--provider", fake("SleepsOnSpawn")) as process:
        wait_until(Path("hanging").exists)
        try:
            assert "still running" in wf("sign", "latest", "--key", "key", expect=2).errors
        finally:
            process.kill()
    sign("latest")
    assert "(incomplete)" in wf("verify", *SIGNERS).text


def test_a_signed_run_can_be_resumed(key):
    killed = cut_short("eval")
    sign(killed)
    sign(new_run("resume", "latest"))
    wf("verify", *SIGNERS)
