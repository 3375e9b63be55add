"""Describe the commands in lines of text, and find where they break an earlier description.

    python tests/released/surface/command_line.py > tests/released/surface/command_line.txt

Do that for a release, and only when the tests pass. A line is `COMMAND: NAME [TRAIT ...]`, where
the name is a flag, `#1` for the first argument, or `-` for the command itself.
"""

import sys
from enum import EnumType
from importlib.metadata import entry_points
from typing import Literal, get_args, get_origin
from unittest.mock import patch

from typer.core import TyperGroup


def describe(command, path="wf"):
    yield f"{path}: -"
    arguments = [parameter for parameter in command.params if parameter.param_type_name != "option"]
    for parameter in command.params:
        names = [*parameter.opts, *parameter.secondary_opts]
        if parameter in arguments:
            names = [f"#{arguments.index(parameter) + 1}"]
        yield from (" ".join([f"{path}:", name, *_traits(parameter)]) for name in names)
    for name, member in getattr(command, "commands", {}).items():
        yield from describe(member, f"{path} {name}")


def _traits(parameter):
    if getattr(parameter, "is_flag", False):
        yield "switch"
    elif isinstance(annotation := parameter.type_descriptor.annotation, EnumType):
        yield from (f"choice={choice.value}" for choice in annotation)
    elif get_origin(annotation) is Literal:
        yield from (f"choice={choice}" for choice in get_args(annotation))
    else:
        yield "value"
    if parameter.multiple or parameter.nargs == -1:
        yield "repeatable"
    default = getattr(parameter.default, "value", parameter.default)
    yield "required" if parameter.required else f"default={default}"


def breaks(released, current):
    """Yield a sentence for each thing that could be typed with `released`, and no longer can."""
    old, new = _parse(released), _parse(current)
    for (path, name), traits in old.items():
        if (path, name) not in new:
            yield f"{path} lost {name}" if name != "-" else f"{path} is gone"
        elif lost := traits - new[path, name] - {"required"}:
            yield f"{path} {name} lost {' '.join(sorted(lost))}"
    for (path, name), traits in new.items():
        if "required" in traits and (path, "-") in old and (path, name) not in old:
            yield f"{path} {name} is new and required"


def _parse(lines):
    parts = ((path, *rest.split()) for path, rest in (line.split(": ", 1) for line in lines))
    return {(path, name): set(traits) for path, name, *traits in parts}


def _print_in_place_of_help(group, *_, **__):
    print(*describe(group), sep="\n")


if __name__ == "__main__":
    (script,) = entry_points(group="console_scripts", name="wf")
    sys.argv[1:] = ["--help"]  # For this, every command is loaded.
    with patch.object(TyperGroup, "main", _print_in_place_of_help):
        script.load()()
