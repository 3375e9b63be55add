"""`wf plugins new`. `.ci/installs` also installs its packages with pip."""

import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support.commands import REPOSITORY, wf
from worldforge_host import __version__

pytestmark = pytest.mark.slow


def project_of(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def install(folder, site):
    """Copy a package and its entry points to where this test's commands find them."""
    project = project_of(folder)
    package = project["name"].replace("-", "_")
    shutil.copytree(folder / package, site.folder / package)
    info = site.folder / f"{package}-{project['version']}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    ((group, entries),) = project["entry-points"].items()
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("kind", "capabilities", "operations"),
    [
        ("provider", "", "act"),
        ("provider", "policy", "act"),
        ("provider", "rollout", "rollout"),
        ("provider", "predict", "predict"),
        ("provider", "embed", "embed"),
        ("provider", "score", "score"),
        ("provider", "act encode predict embed score", "act rollout encode predict embed score"),
        ("suite", "", ""),
    ],
)
def test_new_package_passes_its_checks_and_readme_commands(
    site, tmp_path_factory, kind, capabilities, operations
):
    name = "the-longest-name-that-is-allowed"
    flags = [f"--capability={capability}" for capability in capabilities.split()]
    folder = Path(wf("plugins", "new", kind, name, *flags).text.strip())
    install(folder, site)
    cache = tmp_path_factory.getbasetemp() / "mypy-cache"
    for tool in (
        "pytest -q",
        "ruff check --extend-select=E,I .",
        "ruff format --check .",
        f"mypy --strict --cache-dir={shlex.quote(str(cache))} .",
    ):
        command = [sys.executable, "-m", *shlex.split(tool)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    readme = (folder / "README.md").read_text().splitlines()
    commands = [line.split()[1:] for line in readme if line.startswith("wf ")]
    assert commands
    for command in commands:
        wf(*command)
    if kind == "provider":
        checks = wf("plugins", "check", name, "--format", "json").json
        passed = {check["operation"] for check in checks if check["status"] == "passed"}
        assert passed == set(operations.split())


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize(("capability", "flag"), [("policy", "--policy"), ("rollout", "--model")])
def test_new_provider_runs_with_discrete_and_continuous_actions(site, env, capability, flag):
    wf("plugins", "new", "provider", "acme", "--capability", capability, "--output", "out")
    install(Path("out"), site)
    report = wf("eval", "--env", env, flag, "acme", "--episodes", 2, "--format", "json").json
    assert [summary["error_count"] for summary in report["provider_summaries"]] == [0]


@pytest.mark.parametrize(
    ("host", "url"),
    [
        (REPOSITORY, REPOSITORY.as_uri()),
        ("git@host.test:org/wf.git", "git+ssh://git@host.test/org/wf.git"),
        ("https://host.test/wf.git@v1", "git+https://host.test/wf.git@v1"),
    ],
)
def test_host_url_goes_into_the_readme_and_not_the_dependencies(host, url):
    wf("plugins", "new", "provider", "acme", "--host", host, "--output", "out")
    assert f"pip install {shlex.quote(url)}\n" in Path("out/README.md").read_text()
    assert project_of(Path("out"))["dependencies"] == [
        "numpy>=1.26",
        f"worldforge-host>={__version__},<1",
    ]


def test_folder_with_files_is_not_overwritten():
    Path("out").mkdir()
    Path("out/README.md").write_text("mine")
    assert "in the way" in wf("plugins", "new", "suite", "a", "--output", "out", expect=2).errors
    assert Path("out/README.md").read_text() == "mine"


@pytest.mark.parametrize(
    "arguments",
    [
        ("provider", "../up"),
        ("provider", "a", "--capability", "fly"),
        ("provider", "mock"),
        ("suite", "a", "--capability", "policy"),
        ("suite", "a", "--host", "nowhere"),
        ("suite", "a", "--host", REPOSITORY / "README.md"),
    ],
)
def test_bad_arguments_write_nothing(arguments):
    wf("plugins", "new", *arguments, expect=2)
    assert list(Path().iterdir()) == []
