import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.commands import FAKES, cut_short, wf
from support.habits import EVAL, SUITE, scores, write_provider
from worldforge_host import EmbeddingResult, EvaluationScenario, EvaluationSuite
from worldforge_host.testing import check_provider

DRAW = "import random, numpy\nanswer = (random.random() + numpy.random.rand() + self.weight) / 3"


@pytest.mark.slow
@pytest.mark.parametrize(
    "on_build",
    [
        "import random, numpy\nrandom.seed(7), numpy.random.seed(7)\nself.weight = 0",
        "import random\nself.weight = random.random()",  # NumPy arrives in the first call.
    ],
    ids=["seeded once", "never seeded"],
)
def test_episodes_differ_from_each_other_and_are_the_same_on_every_route(on_build):
    write_provider(on_build=on_build, on_call=DRAW)
    command = (*EVAL, "--episodes", 8)
    expected = scores(wf(*command))
    assert len(set(expected)) == 8
    wf("drift", "latest", "--provider", "p.py:P", "--check")
    assert scores(wf(*command, "--workers", 2, "--timeout", 60)) == expected
    cut_short(*command, last_seq=10)
    assert scores(wf("resume", "latest", "--format", "json")) == expected
    assert not set(scores(wf(*command, "--seed", 1))) & set(expected)


class Dice:
    name, profile = "dice", None

    def embed(self, *, text):
        return EmbeddingResult("dice", "m", [random.random(), np.random.rand()])


def roll(context):
    noise = random.random()
    vector = context.forge.embed(context.provider, text=str(noise)).vector
    return context.outcome(score=vector[1], passed=True, metrics={"python": vector[0]})


suite = EvaluationSuite("Dice", [EvaluationScenario("roll", "", ["embed"], roll)], episodes=3)


def test_rescored_suite_draws_the_same_random_numbers():
    write_provider()
    noisy = SUITE.replace("answer * weight", "random.random()")
    Path("s.py").write_text(f"import random\n{noisy}")
    drawn = scores(wf(*EVAL))
    assert len(set(drawn)) == 3
    assert scores(wf("rescore", "latest", "--format", "json")) == drawn


def test_callers_random_state_is_restored(forge):
    forge.register(Dice())
    results = []
    for seed in (1, 2):
        random.seed(seed), np.random.seed(seed)
        results.append(suite.run_report("dice", forge=forge).results)
        check_provider(Dice(), live=True)
        assert random.random() == random.Random(seed).random()
        assert np.random.rand() == np.random.RandomState(seed).rand()
    assert results[0] == results[1]


def test_a_library_that_a_run_imported_is_left_unseeded():
    write_provider(on_build="self.weight = 0", on_call=DRAW)
    script = """if True:
        import sys, s, p, worldforge_host
        forge, finders = worldforge_host.WorldForge(), list(sys.meta_path)
        forge.register(p.P())
        assert "numpy.random" not in sys.modules
        s.suite.run_report("p", forge=forge)
        assert sys.meta_path == finders
        print(sys.modules["numpy.random"].rand())
    """
    assert len({subprocess.check_output([sys.executable, "-c", script]) for _ in range(2)}) == 2


def test_weights_drawn_in_the_suites_own_file_are_the_same_on_a_worker():
    weighted = "\nimport random\nWEIGHT = random.random()\nact = lambda seen: seen * WEIGHT\n"
    Path("m.py").write_text(FAKES.with_name("measuring.py").read_text() + weighted)
    command = ("eval", "--suite", "m.py:targets", "--policy", "m.py:act", "--format", "json")
    assert wf(*command).json["results"] == wf(*command, "--workers", 1).json["results"]


def test_every_instance_starts_from_the_random_state_after_import():
    net = (
        "\nimport random\nrandom.seed(7)\n"
        "class Net:\n"
        "    def __init__(self):\n        self.weight = random.random()\n"
        "    def act(self, observation):\n        return observation + self.weight\n"
    )
    Path("m.py").write_text(FAKES.with_name("measuring.py").read_text() + net)
    policies = ("--policy", "a=m.py:Net", "--policy", "b=m.py:Net")
    cut_short("eval", "--suite", "m.py:targets", *policies, last_seq=9)
    results = wf("resume", "latest", "--format", "json").json["results"]
    error = pytest.approx(3 * random.Random(7).random())
    assert [result["metrics"]["error"] for result in results] == [error] * 8
