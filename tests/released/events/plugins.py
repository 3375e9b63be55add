"""A suite of one episode, and a provider that kills the first worker that calls it."""

import os
from pathlib import Path

from worldforge_host import EmbeddingResult, EvaluationScenario, EvaluationSuite


def one_call():
    def ask(context):
        context.forge.embed(context.provider, text="a")
        return context.outcome(score=1, passed=True)

    return EvaluationSuite("One call", [EvaluationScenario("ask", "", ["embed"], ask)])


class DiesOnce:
    name = "dies-once"
    profile = None

    def __init__(self, api_key: str):
        self.api_key = api_key

    def embed(self, *, text):
        if not Path("died").exists():
            Path("died").touch()
            os._exit(1)
        return EmbeddingResult(self.name, "m", [1.0])
