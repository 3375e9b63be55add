"""The code blocks of the docs and READMEs."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.commands import REPOSITORY, WF

_PATTERNS = ("README.md", "CONTRIBUTING.md", "docs/**/*.md", "*s/*/README.md", "contrib/*/*.md")
PAGES = sorted(page for pattern in _PATTERNS for page in REPOSITORY.glob(pattern))
# The tests' environment has the packages already, so only see that the folders exist.
_PIP = f'pip() {{ for p; do [[ $p != ./* ]] || test -d "{REPOSITORY}/${{p%[[]*}}"; done; }}\n'


def blocks(page, language, marked=""):
    pattern = rf"(?:<!-- ([^\n]*) -->\n)?```{language}\n(.*?)```"
    found = re.findall(pattern, page.read_text("utf-8"), re.DOTALL)
    return [code for mark, code in found if mark == marked]


def saving_of_files(page):
    """Commands that save each block which starts with a file's name, as a reader would."""
    found = re.findall(
        r"```\w+\n(# (\w+\.(?:py|toml))\n.*?)```", page.read_text("utf-8"), re.DOTALL
    )
    return "".join(f"cat > {name} <<'END'\n{code}END\n" for code, name in found)


def scripts(marked=""):
    """One for each page, as its later commands build on the earlier ones."""
    return [
        pytest.param(saving_of_files(page) + "".join(found), id=str(page.relative_to(REPOSITORY)))
        for page in PAGES
        if (found := blocks(page, "sh", marked))
    ]


def run_script(script, **variables):
    shutil.copytree(REPOSITORY / "examples", "examples")
    path = f"{Path(WF).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-euxo", "pipefail", "-c", _PIP + script],
        env=os.environ | variables | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
