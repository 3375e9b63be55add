"""Filling in the templates of a provider's or a suite's package."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

import jinja2

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.files import write_atomically
from worldforge_host.core.version import __version__
from worldforge_host.plugins.catalog import Catalog

_NAME = re.compile(r"[a-z][a-z0-9]*(?:-[a-z0-9]+)*")
_URL = re.compile(r"[a-z+]+://\S+")
_SCP_LIKE = re.compile(r"(\w+@[\w.-]+):(\S+)")
_ARCHIVES = (".whl", ".zip", ".tar.gz")
_LONGEST_NAME = 32


def write_package(
    kind: str, name: str, operations: Mapping[str, str], host: str | None, folder: Path | None
) -> Path:
    """`operations` are those of a provider, each with the capability that declares it."""
    name = name.removeprefix(f"worldforge-{kind}-")
    if not _NAME.fullmatch(name) or len(name) > _LONGEST_NAME:
        raise WorldForgeError(
            f"the name must be up to {_LONGEST_NAME} lower-case letters, digits and hyphens, such "
            f"as my-model, not {name!r}"
        )
    taken = Catalog().find(kind, name)
    if taken and taken.distribution != f"worldforge-{kind}-{name}":
        raise WorldForgeError(f"the {kind} name {name!r} is taken by {taken.distribution}")
    if operations and kind == "suite":
        raise WorldForgeError("--capability is for providers")

    distribution = f"worldforge-{kind}-{name}"
    package, folder = distribution.replace("-", "_"), folder or Path(distribution)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise WorldForgeError(f"{folder} is in the way; choose another with --output")
    values = {
        "kind": kind,
        "name": name,
        "distribution": distribution,
        "package": package,
        "target": _class_name(name) if kind == "provider" else "make_suite",
        "operations": list(operations) or ["predict"],
        "capabilities": list(dict.fromkeys(operations.values())) or ["predict"],
        "has_host": host is not None,
        "requirement": json.dumps(_requirement(host)),
    }
    files = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        f"{package}/__init__.py": f"{kind}.py",
        f"tests/test_{kind}.py": f"test_{kind}.py",
    }
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("package_templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    for path, template in files.items():
        write_atomically(folder / path, templates.get_template(f"{template}.jinja").render(values))
    write_atomically(folder / package / "py.typed", "")
    return folder


def _class_name(name: str) -> str:
    # The module imports BaseProvider, so its own class must have another name.
    return "OwnProvider" if name == "base" else f"{name.title().replace('-', '')}Provider"


def _requirement(host: str | None) -> str:
    if host is None:
        return f"worldforge-host>={__version__},<1"
    if scp_like := _SCP_LIKE.fullmatch(host):
        host = scp_like.expand(r"ssh://\1/\2")
    if _URL.fullmatch(host):
        is_direct = host.startswith(("git+", "file:")) or host.endswith(_ARCHIVES)
        return f"worldforge-host @ {host if is_direct else f'git+{host}'}"
    path = Path(host).expanduser().resolve()
    if not (path if host.endswith(_ARCHIVES) else path / "pyproject.toml").is_file():
        raise WorldForgeError(f"--host {host} is no clone of the host, wheel or URL")
    return f"worldforge-host @ {path.as_uri()}"
