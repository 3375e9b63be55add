"""torch's generator and its switch for gradients, on every route."""

import torch
from support.commands import wf
from support.habits import EVAL, scores, write_provider
from worldforge_host import EmbeddingResult, EvaluationScenario, EvaluationSuite, WorldForge


def test_an_episode_that_first_imports_torch_draws_as_any_other():
    draw = "import random, torch\nanswer = (torch.rand(1).item() + random.random()) / 2"
    write_provider(on_call=draw)
    late = scores(wf(*EVAL))
    write_provider(on_import="import torch\ntorch.manual_seed(7)", on_call=draw)
    assert scores(wf(*EVAL, "--workers", 1)) == late
    assert len(set(late)) == 3


def test_a_timeout_keeps_gradients_off_for_every_provider_of_a_module():
    write_provider(
        on_import="import torch\ntorch.set_grad_enabled(False)",
        on_build="self.layer = torch.nn.Linear(1, 1)",
        on_call="answer = self.layer(torch.ones(1)).sigmoid().numpy()[0]",
    )
    command = (*EVAL, "--provider", "again=p.py:P")
    assert scores(wf(*command, "--timeout", 60)) == scores(wf(*command))


def test_a_python_caller_keeps_its_generator_and_lends_its_no_grad():
    class Noisy:
        name, profile = "noisy", None

        def embed(self, *, text):
            return EmbeddingResult(
                "noisy", "m", [float(torch.is_grad_enabled()), torch.rand(1).item()]
            )

    def judge(context):
        tracks, drawn = context.forge.embed(context.provider, text="x").vector
        return context.outcome(score=drawn, passed=not tracks)

    suite = EvaluationSuite("S", [EvaluationScenario("a", "", ["embed"], judge)])
    torch.manual_seed(5)
    with WorldForge(timeout=60) as forge, torch.no_grad():
        forge.register(Noisy())
        assert suite.run_report("noisy", forge=forge).results[0].passed
    assert torch.rand(1) == torch.rand(1, generator=torch.Generator().manual_seed(5))
