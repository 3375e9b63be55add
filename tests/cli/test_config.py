import shutil
from pathlib import Path

import pytest

from support.commands import FAKES, wf

pytestmark = pytest.mark.slow

JSON = ("--format", "json")
CONFIG = """
suite = "m.py:targets"
policy = ["m.py:Scaled"]
seeds = [3, "5-6"]
require = "error < 9"
name = "größe"
format = "json"

[tags]
step = 100

[option.targets]
steps = 2
reports_hits = false

[option.Scaled]
gain = 0.5
"""
FLAGS = """--suite m.py:targets --policy m.py:Scaled --seeds 3,5-6 --name größe --tag step=100
--option targets.steps=2 --option targets.reports_hits=false --require error<9"""


def outcome(report):
    provenance = report["provenance"]
    kept = {key: provenance[key] for key in ("input_digest", "result_digest", "name", "tags")}
    return kept, report["requirements"]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_file_gives_what_its_flags_would_and_a_flag_overrides_it(encoding, newline):
    shutil.copy(FAKES.with_name("measuring.py"), "m.py")
    Path("eval.toml").write_text(CONFIG, encoding, newline=newline)
    for flags, gain in (((), 0.5), (("--option", "Scaled.gain=0.25"), 0.25)):
        by_flags = wf("eval", *FLAGS.split(), "--option", f"Scaled.gain={gain}", *JSON).json
        assert outcome(wf("eval", "--config", "eval.toml", *flags).json) == outcome(by_flags)
    assert len(wf("eval", "--config", "eval.toml", "--seeds", "1").json["results"]) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epsiodes = 3", "did you mean 'episodes'?"),
        ("episodes = 2.5", "--episodes"),
        ("check = 'yes'", "check must be true or false"),
        ("suite = ['a', 'b']", "one value"),
        ("suite = physics", "this is not TOML"),
        ("tag = ['a=1']\ntags = ['b=1']", "more than once"),
        ("x = " + "[" * 5000, "this is not TOML"),
        ("\n", "eval.toml: the file is empty"),
    ],
    ids=range(8),
)
def test_a_mistake_in_the_file_is_named(text, message):
    Path("eval.toml").write_text(text)
    assert message in wf("eval", "--config", "eval.toml", expect=2).errors
