"""A user's own folder of suites, providers and files, written as a test needs them."""

from pathlib import Path
from textwrap import dedent

from support.commands import wf

SUITE = """
    from worldforge_host import EvaluationScenario, EvaluationSuite, load_reference

    def suite(data: str = "", cost: str = ""):
        cost and load_reference(cost)

        def judge(context):
            value = context.forge.embed(context.provider, text="x").vector[0]
            return context.outcome(score=value, passed=value > 0.5)

        return EvaluationSuite("s", [EvaluationScenario("a", "d", ["embed"], judge)], episodes=2)
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(dedent(text))


def provider(*, top="", call="value = 1.0", options=""):
    """The source of a provider `P` that answers with the `value` that `call` sets."""
    return f"""
import importlib, os, pickle, sys
from pathlib import Path
from worldforge_host import EmbeddingResult
{top}

class P:
    name, profile = "p", None

    def __init__(self, {options}):
        self.options = locals()

    def embed(self, *, text):
        {call}
        return EmbeddingResult("p", "m", [value])
"""


def evaluation(*providers):
    write({"s.py": SUITE})
    return ["eval", "--suite", "s.py:suite", *(f"--provider={name}" for name in providers)]


def report(*command, **options):
    return wf(*command, "--format", "json", **options).json


def scores(*command, **options):
    return [result["score"] for result in report(*command, **options)["results"]]
