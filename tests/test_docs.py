"""The manual's Python and SQL examples run, and its links lead somewhere."""

import re
import subprocess
import sys

import pytest

from support.commands import REPOSITORY, wf
from support.logs import query

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def examples(language):
    return [
        pytest.param(code, id=page.name)
        for page in PAGES
        if page.name != "auditing.md"  # Its queries have a test that knows their answers.
        for code in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    ]


@pytest.mark.parametrize("code", examples("python"))
def test_a_python_example_runs(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("sql", examples("sql"))
def test_a_query_finds_something(sql):
    wf("eval")
    assert query(sql)


def test_links_lead_to_files():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
