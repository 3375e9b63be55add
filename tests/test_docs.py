"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys

import pytest

from support import manual
from support.commands import cut_short, wf
from support.logs import query

pytestmark = pytest.mark.slow

README = manual.REPOSITORY / "README.md"


def examples(language):
    return [
        pytest.param(code, id=page.name)
        for page in manual.PAGES
        if page.name != "auditing.md"  # Its queries have a test that knows their answers.
        for code in manual.blocks(page, language)
        if code not in manual.saving_of_files(page)  # The page's commands run those.
    ]


@pytest.mark.parametrize("code", examples("python"))
def test_a_python_example_runs(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("sql", examples("sql"))
def test_a_query_finds_something(sql):
    wf("eval")
    assert query(sql)


@pytest.mark.parametrize("script", [one for one in manual.scripts() if one.id != "README.md"])
def test_the_commands_of_a_page_work(script):
    if script.startswith("wf resume"):
        cut_short("eval")
    manual.run_script(script)


def test_the_readme_works_and_prints_what_it_shows():
    (first,) = manual.blocks(README, "sh", "not run: .ci/installs runs it")
    after_installing = first.replace(".venv/bin/", "").split(" && ")[2:]
    script = "\n".join([*after_installing, *manual.blocks(README, "sh")])
    printed = manual.run_script(manual.saving_of_files(README) + script)
    shown = "".join(manual.blocks(README, "text")).splitlines()
    assert shown
    assert [line for line in shown if line not in printed.splitlines()] == []


def test_links_lead_to_files_and_headings():
    def leads_somewhere(page, target, anchor):
        path = page.parent / target if target else page
        headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M) if anchor else []
        anchors = [re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings]
        return anchor in anchors if anchor else path.exists()

    links = [
        (page, *link)
        for page in manual.PAGES
        for link in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    ]
    assert len(links) > 50
    assert [link for link in links if not leads_somewhere(*link)] == []
