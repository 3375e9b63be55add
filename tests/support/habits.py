"""A provider that runs the code that a test gives it, and a suite that reads a file after it."""

from pathlib import Path
from textwrap import indent

SUITE = """
from pathlib import Path
from worldforge_host import EvaluationScenario, EvaluationSuite

def judge(context):
    (answer,) = context.forge.embed(context.provider, text="x").vector
    weight = float(Path("weight.txt").read_bytes())
    return context.outcome(score=answer * weight, passed=True)

suite = EvaluationSuite("S", [EvaluationScenario("a", "", ["embed"], judge)], episodes=3)
"""
PROVIDER = """
import io, os, signal, sys, threading, time
from worldforge_host import EmbeddingResult
{on_import}
class P:
    name = "p"
    def __init__(self):
{on_build}
    def embed(self, *, text):
        answer = 1.0
{on_call}
        return EmbeddingResult("p", "m", [float(answer)])
{members}
"""
EVAL = ("eval", "--suite", "s.py:suite", "--provider", "p.py:P", "--format", "json")
ROUTES = [(), ("--timeout", 60), ("--workers", 1)]


def write_provider(on_import="", on_build="pass", on_call="", members=""):
    """`on_call` may set `answer`, which becomes the episode's score."""
    Path("weight.txt").write_text("1")
    Path("s.py").write_text(SUITE)
    source = PROVIDER.format(
        on_import=on_import,
        on_build=indent(on_build, " " * 8),
        on_call=indent(on_call, " " * 8),
        members=indent(members, " " * 4),
    )
    Path("p.py").write_text(source, encoding="utf-8")


def scores(done):
    return [result["score"] for result in done.json["results"]]
