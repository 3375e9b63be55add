import shutil

import pytest

from support import counting
from support.commands import wf
from support.counting import MARKUP, reference
from support.logs import LOG
from support.viewing import Browser, viewing
from worldforge_host import evaluate


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a workspace")
    here = {"workspace": folder}
    counting.evaluate("steady", "fickle", name="both", **here)
    for step, policy in ((20, "fickle"), (100, "steady")):
        named = {"net": reference(policy)}
        settings = {"seeds": "0-7", "name": "sweep", "tags": {"step": step}}
        evaluate(env=counting.ENV, policy=named, **settings, **here)
    counting.evaluate("in_fours", seeds="2", name="chunks", env_kwargs={"camera": ""}, **here)
    counting.evaluate("steady", seeds="2", name="digests", record="digests", **here)
    counting.evaluate("steady", seeds="2", name="long", env_kwargs={"steps": 600}, **here)
    marked = {"options": {"control.instruction": MARKUP}, "env_kwargs": {"camera": MARKUP}}
    counting.evaluate("crashing", seeds="2", name=MARKUP, tags={"note": MARKUP}, **marked, **here)
    world = {"model": reference("frozen"), "options": {"prediction.max_start": 0}}
    evaluate(env=counting.ENV, seeds="3", name="model", **world, **here)
    counting.evaluate("steady", seeds="2", name="filmed", video="all", **here)
    (budget := folder.with_name("budget.json")).write_text('[{"max_average_latency_ms": 0}]')
    timed = "--operation", "embed", "--budget-file", budget, "--name", "timed"
    wf("benchmark", *timed, "--workspace", folder, expect=1)
    return folder


@pytest.fixture(scope="session")
def viewer(workspace):
    with viewing("--no-open", "--workspace", workspace) as running:
        yield running


@pytest.fixture
def own_copy(workspace):
    """The same runs, in the test's default workspace."""
    shutil.copytree(workspace, LOG.parent)


@pytest.fixture(scope="session")
def chromium():
    with Browser() as running:
        yield running


@pytest.fixture
def browser(chromium):
    chromium.look_like()
    yield chromium
    errors = chromium.errors()
    chromium.get("about:blank")
    assert errors == []
