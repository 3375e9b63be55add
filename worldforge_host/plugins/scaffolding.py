"""Filling in the templates of a provider's or a suite's package."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

import jinja2

from worldforge_host.core import checks
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.files import write_atomically
from worldforge_host.core.version import __version__
from worldforge_host.plugins.catalog import Catalog

_NAME = re.compile(r"[a-z][a-z0-9]*(?:-[a-z0-9]+)*")
_URL = re.compile(r"[a-z+]+://\S+")
_SCP_LIKE = re.compile(r"(\w+@[\w.-]+):(\S+)")
_ARCHIVES = (".whl", ".zip", ".tar.gz")
_LONGEST_NAME = 32
# The operations that each value of --capability adds to a provider.
_OPERATIONS = {
    "policy": ["act"],
    "act": ["act"],
    "rollout": ["rollout"],
    "encode": ["rollout", "encode"],
    "predict": ["predict"],
    "embed": ["embed"],
    "score": ["score"],
}


def write_package(
    kind: str, name: str, capabilities: Sequence[str], host: str | None, folder: Path | None
) -> Path:
    """Write a plugin package, and return its folder. A provider is a policy by default."""
    name = name.removeprefix(f"worldforge-{kind}-")
    if not _NAME.fullmatch(name) or len(name) > _LONGEST_NAME:
        raise WorldForgeError(
            f"the name must be up to {_LONGEST_NAME} lower-case letters, digits and hyphens, such "
            f"as my-model, not {name!r}"
        )
    taken = Catalog().find(kind, name)
    if taken and taken.distribution != f"worldforge-{kind}-{name}":
        raise WorldForgeError(f"the {kind} name {name!r} is taken by {taken.distribution}")
    if capabilities and kind == "suite":
        raise WorldForgeError("--capability is for providers")
    operations: set[str] = set()
    for capability in capabilities or (["policy"] if kind == "provider" else []):
        if capability not in _OPERATIONS:
            checks.refuse("--capability", f"one of {', '.join(_OPERATIONS)}", capability)
        operations.update(_OPERATIONS[capability])

    distribution = f"worldforge-{kind}-{name}"
    package, folder = distribution.replace("-", "_"), folder or Path(distribution)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise WorldForgeError(f"{folder} is in the way; choose another with --output")
    class_name = f"{name.title().replace('-', '')}Provider"
    next_major = int(__version__.partition(".")[0]) + 1
    values = {
        "kind": kind,
        "name": name,
        "distribution": distribution,
        "package": package,
        "target": class_name if kind == "provider" else "make_suite",
        "operations": operations,
        "uses_numpy": bool(operations & {"act", "rollout"}),
        "host_versions": f">={__version__},<{next_major}",
        "host_url": host and shlex.quote(_host_url(host)),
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


def _host_url(host: str) -> str:
    """Turn the value of `--host` into a URL that pip can install."""
    if scp_like := _SCP_LIKE.fullmatch(host):
        host = scp_like.expand(r"ssh://\1/\2")
    if _URL.fullmatch(host):
        is_direct = host.startswith(("git+", "file:")) or host.endswith(_ARCHIVES)
        return host if is_direct else f"git+{host}"
    path = Path(host).expanduser().resolve()
    if not (path if host.endswith(_ARCHIVES) else path / "pyproject.toml").is_file():
        raise WorldForgeError(f"--host {host} is not a clone of the host, a wheel or a URL")
    return path.as_uri()
