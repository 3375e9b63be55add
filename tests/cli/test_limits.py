"""A count that is far too large is refused at once, with its limit."""

from pathlib import Path

import pytest

from support.commands import wf
from worldforge_host import WorldForgeError, evaluate

HUGE = 10**12
CONTROL = "eval --env Pendulum-v1 --option control."
MPC = "eval --suite mpc --env Pendulum-v1 --option mpc."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "limit"),
    [
        (f"eval --episodes {HUGE}", "1,000,000"),
        (f"eval --workers {HUGE}", "1,024"),
        (f"benchmark --iterations {HUGE}", "100,000,000"),
        (f"benchmark --warmup {HUGE}", "100,000,000"),
        (f"benchmark --paired --provider a=mock --provider b=mock --pairs {HUGE}", "100,000"),
        ("benchmark --input-file steps.json", "100,000"),
        (f"{CONTROL}max_steps={HUGE}", "1,000,000,000"),
        (f"{CONTROL}chunk_steps={HUGE}", "1,000,000,000"),
        (f"{MPC}horizon={HUGE}", "10,000"),
        (f"{MPC}samples={HUGE}", "1,000,000"),
        (f"{MPC}rounds={HUGE}", "1,000"),
        (f"{MPC}samples=100000 --option mpc.horizon=1000", "30,000,000"),
        (f"eval --env Pendulum-v1 --model copy --option prediction.max_start={HUGE}", "100,000"),
        ("eval --env Pendulum-v1 --model my.py:rollout", "4,096"),
        ("eval --config decimal.toml", "digits"),
        ("eval --config hexadecimal.toml", "digits"),
        ("eval --config dots.toml", "100 levels"),
    ],
)
def test_a_command_past_a_limit_starts_no_run(command, limit):
    Path("steps.json").write_text(f'{{"prediction_steps": {HUGE}}}')
    Path("my.py").write_text(f"context = {HUGE}\ndef rollout(observations, actions): ...")
    Path("decimal.toml").write_text("episodes = " + "9" * 5000)
    Path("hexadecimal.toml").write_text("episodes = 0x" + "f" * 5000)
    Path("dots.toml").write_text("a" + '.a . "b"' * 100_000 + " = 1")
    assert limit in " ".join(wf(*command.split(), expect=2).errors.split())
    assert not Path(".worldforge").exists()


def test_seeds_from_python_have_the_same_limit():
    with pytest.raises(WorldForgeError, match="1,000,000 seeds"):
        evaluate(seeds=range(HUGE))
