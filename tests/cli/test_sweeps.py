import shutil
from pathlib import Path

import pytest

from support.commands import FAKES, wf
from support.logs import query
from worldforge_host import WorldForgeError
from worldforge_host.running.checkpoint_patterns import find_checkpoints

NET = """
import weakref
from pathlib import Path

alive = weakref.WeakSet()

class Net:
    def __init__(self, checkpoint: Path):
        assert not alive, "two models are in memory"
        self.gain = float(checkpoint.read_text())
        self.myself = self  # As models with hooks have cycles.
        alive.add(self)

    def act(self, observation):
        return self.gain * observation
"""
SWEEP = ("eval", "--suite", "m.py:targets", "--policy", "net.py:Net", "--format", "json")
SWEEP += ("--checkpoints", "runs/s{seed}/{step}.pt", "--option", "targets.reports_hits=no")


def save(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.fixture(autouse=True)
def _users_files():
    shutil.copy(FAKES.with_name("measuring.py"), "m.py")
    save("net.py", NET)
    for path, gain in {"s1/10": 1, "s1/9": 0.5, "s2/10": 0.75}.items():
        save(f"runs/{path}.pt", str(gain))


def run_count():
    return query("SELECT count(*) FROM runs")[0][0]


@pytest.mark.slow
def test_each_checkpoint_is_evaluated_once_for_each_content_and_setting():
    rows = wf(*SWEEP).json["rows"]
    assert [tuple(row["keys"].values()) for row in rows] == [("1", "9"), ("1", "10"), ("2", "10")]
    assert (rows[1]["mean"], rows[0]["mean"]) == (0, pytest.approx(2 * rows[2]["mean"]))
    assert (wf(*SWEEP).json["rows"], run_count()) == (rows, 3)

    save("runs/s1/9.pt", "1.0")
    assert (wf(*SWEEP).json["rows"][0]["mean"], run_count()) == (0, 4)
    table = wf("table", "Net", "--by", "step", "--over", "seed", "--format", "json").json
    assert [(row["mean"], row["count"]) for row in table["rows"]] == [
        (0, 1),
        (pytest.approx(rows[2]["mean"] / 2), 2),
    ]
    for _ in range(2):  # A skipped checkpoint keeps its verdict.
        wf(*SWEEP, "--require", "error == 0", expect=1)
    assert run_count() == 7


def test_a_checkpoint_that_does_not_load_fails_only_its_own_run():
    save("runs/s1/9.pt", "half written")
    done = wf(*SWEEP, expect=3)
    assert (len(done.json["rows"]), "half written" in done.errors) == (2, True)


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("./odd [1]/{lr}.pt", [{"lr": "1e-4"}, {"lr": "0.01"}]),
        ("runs/s{n}/{n}0.pt", [{"n": "1"}]),
        ("runs/s2/*.pt", [{"checkpoint": "10"}]),
        ("runs/s{seed}/", [{"seed": "1"}, {"seed": "2"}]),
        ("runs/s1/9.pt", "needs fields"),
        ("runs/{a}{b}", "needs fields"),
        ("runs/{step:d}", "needs fields"),
        ("nowhere/{step}", "no file or folder matches"),
        ("odd [1]/{a}.{b}", "more than one way"),
    ],
)
def test_checkpoint_patterns(pattern, found):
    save("odd [1]/0.01.pt")
    save("odd [1]/1e-4.pt")
    if isinstance(found, str):
        with pytest.raises(WorldForgeError, match=found):
            find_checkpoints(pattern)
    else:
        assert [match.tags for match in find_checkpoints(pattern)] == found


def test_no_checkpoint_is_skipped_for_an_option_that_only_looks_the_same():
    net = NET.replace("checkpoint: Path", "checkpoint: Path, url: str")
    save("net.py", net.replace("read_text())", "read_text()) * int(url[-1])"))
    first, second = (
        wf(*SWEEP, "--option", f"Net.url=model://act?gain={gain}").json["rows"] for gain in (1, 2)
    )
    assert (first[0]["mean"] > 0, second[0]["mean"]) == (True, 0)
