"""Starting `wf view`, and what its server refuses."""

import os
import shlex
import socket
from pathlib import Path

import httpx
import psutil
import pytest

from support.commands import obey_permissions, wait_until, wf
from support.logs import LOG
from support.plugins import PluginSite
from support.viewing import texts, viewing


def test_it_opens_the_browser_on_the_run_and_keeps_the_token_out_of_its_arguments(
    own_copy, browser
):
    Path("browser").write_text('#!/bin/sh\necho "$1" > partial && mv partial opened\n')
    Path("browser").chmod(0o755)
    with viewing("both", env=os.environ | {"BROWSER": "./browser"}):
        wait_until(Path("opened").exists)
        opened = Path("opened").read_text().strip()
        file = Path(opened.removeprefix("file://"))
        assert file.parent.stat().st_mode & 0o077 == 0
        browser.get(opened)
        browser.until(lambda: browser.title == "both · WorldForge")
        browser.until(lambda: "token" not in browser.current_url)
        browser.refresh()
        assert browser.title == "both · WorldForge"
        browser.get("about:blank")
    assert not file.exists()


@pytest.mark.parametrize(
    "path", ["/", "/runs/both/report/json", "/runs/both/episodes/0.0.0/tracks"]
)
def test_a_request_needs_the_token_or_its_cookie(viewer, path):
    bare = viewer.at(path).partition("?")[0]
    with httpx.Client(trust_env=False) as stranger:
        for query in ("", "?token=", "?token=wrong", "?token=é"):
            refusal = stranger.get(bare + query)
            assert (refusal.status_code, "wf view" in refusal.text) == (403, True)
        stranger.get(viewer.address)
        assert stranger.get(bare).status_code == 200


def test_an_empty_workspace_names_a_command_that_fills_it():
    with viewing("--no-open", "--workspace", "an other") as viewer:
        (command,) = texts(viewer.page("/"), "pre")
        assert not Path("an other").exists()
        wf(*shlex.split(command)[1:])
        assert texts(viewer.page("/"), ".runs .chip") == ["completed"]


def test_a_busy_port_and_an_unknown_run_are_named(own_copy):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} is in use" in wf("view", "--port", port, "--no-open", expect=2).errors
    assert "has no run 'absent'" in wf("view", "absent", "--port", 0, "--no-open", expect=2).errors


def test_it_listens_on_loopback_alone(viewer):
    sockets = psutil.Process(viewer.process.pid).net_connections()
    assert [one.laddr.ip for one in sockets if one.status == "LISTEN"] == ["127.0.0.1"]


@pytest.mark.parametrize("path", ["/", "/runs/both/report/json", "/static/style.css"])
def test_a_foreign_host_header_is_refused(viewer, path):
    viewer.get(path, 200, {"Host": "localhost:9000"})
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example"):
        assert viewer.get(path, 400, {"Host": host}).text == "Invalid host header"


@pytest.mark.parametrize("name", ["%2e%2e/app.py", "..%2fapp.py", "uplot/%2e%2e/%2e%2e/app.py"])
def test_no_file_outside_the_assets_is_served(viewer, workspace, name):
    viewer.get(f"/static/{name}", 404)
    viewer.get(f"/static/{workspace / LOG.name}", 404)


def test_it_only_reads(viewer):
    assert viewer.client.post(viewer.at("/runs/both")).status_code == 405


def test_it_works_on_read_only_storage_and_loads_no_provider_or_suite(own_copy, tmp_path_factory):
    site = PluginSite(tmp_path_factory.mktemp("site"))
    source = "open('loaded', 'w').close()"
    site.install("tripwire", source, providers={"steady": "x"}, suites={"tripwire": "x"})
    for leftover in LOG.parent.glob("*.sqlite3-*"):
        leftover.unlink()
    before = sorted(LOG.parent.iterdir()), LOG.read_bytes()
    LOG.chmod(0o444)
    LOG.parent.chmod(0o555)
    variables = os.environ | {"PYTHONPATH": str(site.folder), "PYTHONPROFILEIMPORTTIME": "1"}
    with viewing(preexec_fn=obey_permissions, env=variables) as viewer:
        for path in ("", "runs/both", "runs/model/episodes/0.0.0", "sweep?run=sweep"):
            viewer.page(path)
    assert (sorted(LOG.parent.iterdir()), LOG.read_bytes()) == before
    assert not Path("loaded").exists()
    assert "starlette" in viewer.said
    assert not any(name in viewer.said for name in ("worldforge_suite", "gymnasium"))
