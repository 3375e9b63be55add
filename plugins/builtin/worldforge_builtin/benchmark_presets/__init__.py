"""The built-in benchmark presets."""

from pathlib import Path
from typing import Any

from worldforge_host import BenchmarkPreset

_ROBOT_RUNTIMES = ("leworldmodel", "lerobot", "gr00t")


def _on_the_mock(name: str, **fields: Any) -> BenchmarkPreset:
    return BenchmarkPreset(
        name=name,
        providers=("mock",),
        operations=("predict", "embed"),
        inputs_file="inputs-mock.json",
        budget_file=f"budget-{name}.json",
        data_directory=Path(__file__).with_name("_data"),
        **fields,
    )


MOCK_SMOKE = _on_the_mock(
    "mock-smoke",
    title="Mock smoke test",
    summary="A few calls to the mock, of which none may fail or be retried.",
    category="checkout-safe",
    iterations=5,
    notes="It has no latency limit, so a busy machine cannot fail it.",
    tags=("mock", "smoke"),
)
PARSER_OVERHEAD = _on_the_mock(
    "parser-overhead",
    title="Parser overhead",
    summary="The cost of reading an action and building a result, with no model behind it.",
    category="checkout-safe",
    iterations=20,
    notes="The limits are loose. They catch a slowdown by orders of magnitude.",
    tags=("mock", "latency"),
)
RELEASE_EVIDENCE = _on_the_mock(
    "release-evidence",
    title="Release evidence",
    summary="The mock on two threads, with limits on errors, latency and throughput.",
    category="release",
    iterations=10,
    concurrency=2,
    notes="Pass --workspace to keep the run directory.",
    tags=("mock", "release"),
)
PREPARED_HOST = BenchmarkPreset(
    name="prepared-host",
    title="Prepared host",
    summary="Each robot runtime that this host is configured for, on inputs that fit its model.",
    category="prepared-host",
    providers=_ROBOT_RUNTIMES,
    operations=("score", "policy"),
    iterations=3,
    failure_tolerance="skip-when-env-missing",
    requires_provider_choice=_ROBOT_RUNTIMES,
    notes="It has no budget: latency depends on the checkpoint and the device.",
    tags=("robot", "optional-runtime"),
)
