"""Fail unless all of WorldForge 0.5's public surface is either here or says what replaces it.

    python contrib/compat/surface/compare.py PEER_PYTHON

`PEER_PYTHON` is the interpreter of an environment with `worldforge-ai`. Without one, only the
names of `later_source.txt` are compared. `--table` prints the table for docs/from-0.5.md.
"""

import inspect
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, partial
from importlib import import_module
from importlib.metadata import distribution
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import Any

from describe import attributes_of, parameters_of
from typer.main import get_command

import worldforge
from worldforge_host.cli.commands import retired_flags
from worldforge_host.cli.main import build_app
from worldforge_host.core.retired import RETIRED, retirement_notice
from worldforge_host.forge.plans import PlanRequest
from worldforge_host.plugins.catalog import Catalog
from worldforge_host.providers.operations import OPERATIONS

HERE = Path(__file__).parent
MANUAL = HERE.parents[2] / "docs/from-0.5.md"
# These pass their `**settings` on.
_FORWARDED: dict[object, object] = {
    worldforge.World.plan: PlanRequest,
    worldforge.run_benchmark: worldforge.ProviderBenchmarkHarness.run,
    worldforge.EvaluationSuite.run_report_artifacts: worldforge.EvaluationSuite.run_report,
}
# The values of flags that take any text.
_VALUES: dict[str, Callable[[], Iterable[str]]] = {
    "--suite": partial(Catalog().names, "suite"),
    "--preset": partial(Catalog().names, "preset"),
    "--operation": OPERATIONS.keys,
    "--capability": worldforge.ProviderCapabilities().to_dict,
}


def use(kind: str, *words: str) -> None:
    """Use an item as a program would, as far as that has no effect, and raise what it would get."""
    if kind in ("module", "name", "member"):
        _find(words[0])
    elif kind == "keyword":
        _pass_keyword(*words)
    elif kind == "script":
        if words[0] not in distribution("worldforge-host").entry_points.names:
            raise LookupError(retirement_notice(f"$ {words[0]}") or "no such script")
    else:
        _type_command(words)


@cache
def _find(path: str) -> Any:
    owner_path, _, name = path.rpartition(".")
    if not owner_path:
        return import_module(path)
    owner = _find(owner_path)
    if inspect.ismodule(owner) and not hasattr(owner, name) and find_spec(path):
        return import_module(path)
    if inspect.isclass(owner) and name in _attributes(owner):
        return None
    return getattr(owner, name)


@cache
def _attributes(cls: type) -> set[str]:
    return set(attributes_of(cls))


def _pass_keyword(path: str, name: str, position: str) -> None:
    function = _find(path)
    if getattr(_find(path.rpartition(".")[0]), "_is_protocol", False):
        return  # Nobody calls a protocol's own method.
    ours = parameters_of(function)
    if function in _FORWARDED:
        ours = dict.fromkeys(parameters_of(_FORWARDED[function]), "-") | ours
    if name not in ours or position not in ("-", ours[name]):
        function(**{"an unknown keyword": None})


@cache
def _command(*names: str) -> Any:
    command: Any = get_command(build_app(names))
    for name in names:
        command = command.commands[name]
    return command


def _type_command(words: tuple[str, ...]) -> None:
    names = list(takewhile(lambda word: not word.startswith("-"), words))
    command, typed = _command(*names), words[len(names) :]
    if not typed or typed[0] in ("-h", "--help"):
        return
    flag, *values = typed
    for parameter in command.params:
        if flag in parameter.opts and (not values or values[0] in _choices(flag, parameter)):
            return
    raise LookupError(" ".join(retired_flags(typed)) or "no such flag or value")


def _choices(flag: str, parameter: Any) -> Iterable[str]:
    choices: Iterable[str] = (
        _VALUES[flag]() if flag in _VALUES else list(parameter.type_descriptor.annotation)
    )
    return choices


def compare(lines: Iterable[str]) -> tuple[Counter[str], list[str], set[str]]:
    """Return the counts, the items that fail with no notice, and the listed names that came up."""
    notices = {str(retirement_notice(name)): name for feature in RETIRED for name in feature.names}
    counts, unlisted, met = Counter[str](), [], set()
    for line in lines:
        try:
            use(*line.split())
            counts["present"] += 1
        except (AttributeError, ImportError, LookupError, TypeError, ValueError) as error:
            named = {name for notice, name in notices.items() if notice in str(error)}
            counts["listed" if named else "unlisted"] += 1
            met |= named
            unlisted += [] if named else [f"{line}: {error!r}"]
    return counts, unlisted, met


def table() -> str:
    """Format the table of retired features as the manual has it."""
    rows = ["| In 0.5 | Use instead | Names |", "| --- | --- | --- |"]
    for feature in RETIRED:
        names = ", ".join(f"`{name.removeprefix('$ ')}`" for name in feature.names)
        rows.append(f"| {feature.what} | {feature.instead} | {names} |")
    return "\n".join(rows)


def main(peer_python: str | None = None) -> int:
    text = (HERE / "later_source.txt").read_text("utf-8")
    if peer_python:
        text += subprocess.check_output([peer_python, HERE / "describe.py"], text=True)
    counts, faults, met = compare(line for line in text.splitlines() if not line.startswith("#"))
    if peer_python:
        # A value in a JSON file is no part of a surface.
        listed = {name for row in RETIRED for name in row.names if name[0] != '"'}
        faults += [
            f"{name}: listed, but present here or not in 0.5" for name in sorted(listed - met)
        ]
    if table() not in MANUAL.read_text("utf-8"):
        faults.append(f"{MANUAL.name} lacks the table that --table prints")
    print(*faults, ", ".join(f"{count} {state}" for state, count in counts.items()), sep="\n")
    return bool(faults)


if __name__ == "__main__":
    if sys.argv[1:] == ["--table"]:
        print(table())
    else:
        sys.exit(main(*sys.argv[1:]))
