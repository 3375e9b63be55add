"""Whatever a program could call or type in a release, it still can. Additions are free."""

import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal

import attrs
import pytest
import typer
from typer.main import get_command

from released.surface import command_line, python_api


def released(name):
    return Path(__file__).with_name(name).read_text("utf-8").splitlines()


def test_the_python_api_keeps_what_was_released():
    assert list(python_api.breaks(released("python_api.txt"), python_api.describe_api())) == []


def test_the_commands_keep_what_was_released():
    current = subprocess.check_output([sys.executable, command_line.__file__], text=True)
    assert list(command_line.breaks(released("command_line.txt"), current.splitlines())) == []


def api_breaks(old, new):
    return list(python_api.breaks(python_api.describe("x", old), python_api.describe("x", new)))


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        (lambda a, b=1, *, c, d=2, e=None: 0, []),
        (lambda a, b=1, e=None, *, d=2, c: 0, []),
        (lambda a=0, b=1, c=0, d=2, **more: 0, []),
        (lambda a, b=1, *, c: 0, ["x: d is gone"]),
        (lambda z, b=1, *, c, d=2: 0, ["x: a is gone", "x: z is new and required"]),
        (lambda a, e=None, b=1, *, c, d=2: 0, ["x: b moved"]),
        (lambda a, *, b=1, c, d=2: 0, ["x: b became keyword-only"]),
        (lambda a, /, b=1, *, c, d=2: 0, ["x: a became positional-only"]),
        (lambda a, b=True, *, c, d=2: 0, ["x: b=1 became b=True"]),
        (lambda a, b=1, *, c, d: 0, ["x: d=2 became d"]),
        (lambda a, b=1, *, c, d=2, e: 0, ["x: e is new and required"]),
        (3, ["x is no longer a function"]),
    ],
)
def test_a_change_of_parameters_is_judged(changed, expected):
    assert api_breaks(lambda a, b=1, *, c, d=2: 0, changed) == expected


def box(factory=list, frozen=False, **changes):
    members = {"size": property(len), "open": lambda self: 0, "of": classmethod(lambda cls: 0)}
    body = {name: member for name, member in (members | changes).items() if member}
    return attrs.make_class(
        "Box", {"items": attrs.field(factory=factory)}, class_body=body, frozen=frozen
    )


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        (box(close=lambda self: 0, size=property(len, print)), []),
        (box(open=None), ["x.open is no longer a method"]),
        (box(open=lambda self, key: 0), ["x.open: key is new and required"]),
        (box(of=lambda self: 0), ["x.of is no longer a classmethod"]),
        (box(size=lambda self: 0), ["x lost size (readable)"]),
        (box(frozen=True), ["x lost items (writable)"]),
        (box(factory=dict), ["x: items=[] became items={}"]),
    ],
)
def test_a_change_of_members_is_judged(changed, expected):
    assert api_breaks(box(), changed) == expected


def test_an_error_may_gain_a_base_but_not_lose_one():
    old = type("Old", (ValueError,), {})
    assert api_breaks(old, type("New", (ValueError, KeyError), {})) == []
    assert api_breaks(old, type("New", (KeyError,), {})) == ["x lost ValueError (bases)"]


def test_a_change_of_flags_is_judged():
    def old(run: str, seed: int = 0, form: Literal["a", "b"] = "a", check: bool = False): ...

    def grown(
        run: Annotated[str, typer.Argument()] = "latest",
        seed: int = 0,
        form: Literal["a", "b", "c"] = "a",
        check: bool = False,
        more: int = 1,
    ): ...

    def broken(run: str, other: str, seed: int = 1, form: Literal["a", "c"] = "a"): ...

    def described(function):
        app = typer.Typer(add_completion=False)
        app.command()(function)
        return command_line.describe(get_command(app))

    assert list(command_line.breaks(described(old), described(grown))) == []
    assert list(command_line.breaks(described(old), described(broken))) == [
        "wf --seed lost default=0",
        "wf --form lost choice=b",
        "wf lost --check",
        "wf lost --no-check",
        "wf #2 is new and required",
    ]
