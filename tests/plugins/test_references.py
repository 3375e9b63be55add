"""`load_reference`: what a plugin gets for an option that names the user's code."""

from pathlib import Path

import pytest

from worldforge_host import WorldForgeError, load_reference


def test_a_file_is_run_once_however_often_it_is_named():
    Path("costs.py").write_text("class Costs:\n    table = [1]\n")
    assert load_reference("costs.py:Costs.table") == [1]
    assert load_reference("./costs.py:Costs") is load_reference("costs.py:Costs")
    assert load_reference("pathlib:Path") is Path


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("costs.py", "must be written file.py:attr"),
        ("absent.py:cost", "there is no file absent.py"),
        ("costs.py:cost", "cannot load costs.py:cost: ZeroDivisionError"),
        ("costs.ipynb:cost", "a file's name must end in .py"),
        ("models/costs:cost", "a file's name must end in .py"),
        ("named.py:Cost", "named.py has no attribute 'Cost'. It defines cost$"),
        ("pathlib:cost", "has no attribute 'cost'"),
    ],
)
def test_a_bad_reference_is_named(reference, message):
    Path("costs.py").write_text("1 / 0")
    Path("costs.ipynb").write_text("{}")
    Path("named.py").write_text("from math import hypot\ndef cost(): ...\ndef _part(): ...")
    with pytest.raises(WorldForgeError, match=message):
        load_reference(reference)
