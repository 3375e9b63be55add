"""`--output`: the suffix chooses the format, in every command."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image

from support.commands import FAKES, new_run, wf
from support.environments import swing
from support.world_models import half_gravity, late
from worldforge_host import evaluate


def texts_in(file):
    nodes = ElementTree.parse(file).iter("{http://www.w3.org/2000/svg}text")
    return {"".join(node.itertext()).strip() for node in nodes}


@pytest.mark.slow
def test_each_command_writes_the_format_that_the_suffix_names():
    first, second = new_run("eval", "--output", "out/a.JSON"), new_run("eval", "--output", "a.xml")
    assert json.loads(Path("out/a.JSON").read_text())["provenance"]["run_id"] == first
    assert ElementTree.parse("a.xml").getroot().tag == "testsuites"
    for command in (["replay", first], ["runs", "compare", first, second], ["table", first]):
        wf(*command, "--output", "page.html")
        assert Path("page.html").read_text().startswith("<!doctype html>")
        Path("page.html").unlink()
    wf("table", first, "--output", "table.dat", "--format", "csv")
    assert Path("table.dat").read_text().startswith("run,mean")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("eval --output a.csv --format json", "asks for csv"),
        ("eval --output a.xlsx", "cannot be written as .xlsx"),
        ("eval --format png", "goes to a file"),
        ("eval --seed 1 --seed 2", "--seed takes one value"),
        ("runs list --workspace a --workspace-dir b", "--workspace takes one value"),
        ("runs compare a b --output a.pdf", "cannot be written as pdf"),
        ("agreement a b --output a.tex", "cannot be written as latex"),
        ("core-performance --output a.md", "cannot be written as markdown"),
        ("evidence --output a.pdf", "writes a folder"),
    ],
)
def test_a_contradiction_is_refused_before_anything_is_done(command, message):
    assert message in wf(*command.split(), expect=2).errors
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_figures_have_labelled_axes_and_names_stay_text():
    policies = {"_$a$ & <b>": swing, "plain": swing}
    settings = {"env": "Pendulum-v1", "episodes": 3, "options": {"control.max_steps": 5}}
    done = evaluate(policy=policies, perturb={"delay": [1, 2], "action_gain": [0.5]}, **settings)
    done.save("curves.svg")
    assert {*policies, "delay", "action_gain", "mean return (95 % interval)"} <= texts_in(
        "curves.svg"
    )
    for suffix in ("pdf", "png"):
        wf("table", "sweep", "--output", f"curves.{suffix}")
    assert Path("curves.pdf").read_bytes().startswith(b"%PDF")
    with Image.open("curves.png") as image:
        assert image.width > image.height

    evaluate(env="Pendulum-v1", model=[half_gravity, late], episodes=3)
    wf("replay", "latest", "--output", "horizon.svg")
    wanted = {
        "horizon, in predicted steps",
        "mean mse (95 % interval)",
        "last observation, repeated",
    }
    assert {"half_gravity", "late", *wanted} <= texts_in("horizon.svg")


@pytest.mark.slow
def test_a_report_that_cannot_be_written_does_not_hide_a_failed_gate():
    shutil.copy(FAKES.with_name("measuring.py"), "m.py")
    command = ("eval", "--suite", "m.py:targets", "--policy", "m.py:half", "--output", "m.py/a.md")
    assert "cannot write the report" in wf(*command, expect=3).errors
    wf(*command, "--require", "error == 0", expect=1)
