"""Resets, the bounds on getting ready, and letting go."""

import gc
import time
import weakref

import pytest

from support.commands import wf
from support.habits import EVAL, scores, write_provider
from support.logs import LOG, payloads
from support.trials import lottery
from worldforge_host import (
    BenchmarkBudget,
    EmbeddingResult,
    ProviderError,
    WorldForge,
    WorldForgeError,
    run_benchmark,
    seconds_left,
)


class Plain:
    name, profile = "plain", None

    def embed(self, *, text):
        return EmbeddingResult("plain", "m", [1.0])


def with_reset(definition):
    """Return a provider, and the list of the arguments that its `reset` gets."""
    scope = {"seen": []}
    exec(f"{definition}: seen.append(locals())", scope)
    return type("Policy", (Plain,), {"reset": scope["reset"]})(), scope["seen"]


@pytest.mark.parametrize(
    ("definition", "seed_in", "others"),
    [
        ("def reset(self)", None, {}),
        ("def reset(self, episode_seed)", "episode_seed", {}),
        ("def reset(self, rng_seed=None)", "rng_seed", {}),
        ("def reset(self, seed, /)", "seed", {}),
        ("def reset(self, hard=True, seed=0, /)", "seed", {"hard": True}),
        ("def reset(self, seed, options)", "seed", {"options": None}),
        ("def reset(self, *, seed=None, options=None)", "seed", {"options": None}),
        ("def reset(self, env_seed=3, seed=0)", "seed", {"env_seed": 3}),
        (
            "def reset(self, env_ids=None, use_seed=False)",
            None,
            {"env_ids": None, "use_seed": False},
        ),
        ("def reset(self, *given)", None, {"given": ()}),
        ("def reset(self, **given)", "given", {}),
        ("async def reset(self, seed)", "seed", {}),
    ],
)
def test_every_shape_of_reset_is_called_before_each_episode(forge, definition, seed_in, others):
    provider, seen = with_reset(definition)
    forge.register(provider)
    lottery().run_report("plain", forge=forge)
    first, second = seen
    assert {name: first[name] for name in first.keys() - {"self", seed_in}} == others
    assert seed_in is None or first[seed_in] != second[seed_in]


@pytest.mark.parametrize("route", [(), ("--workers", 1)], ids=str)
def test_a_reset_that_cannot_be_called_is_refused_before_the_run(route):
    write_provider(members="def reset(self, observation): pass")
    assert "P.reset needs the argument 'observation'" in wf(*EVAL, *route, expect=2).errors
    assert not LOG.exists()


def test_a_reset_that_is_a_generator_is_refused_but_may_be_benchmarked(forge):
    forge.register(type("Policy", (Plain,), {"reset": lambda self: (yield)})())
    with pytest.raises(WorldForgeError, match="is a generator"):
        lottery().run_report("plain", forge=forge)
    assert run_benchmark("plain", forge=forge).results[0].success_count == 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hang", "route", "step"),
    [
        ({"on_import": "time.sleep(600)"}, (), "building it"),
        ({"on_build": "time.sleep(600)"}, ("--workers", 1), "building it"),
        ({"members": "def runtime_manifest(self): time.sleep(600)"}, (), "runtime_manifest()"),
    ],
)
def test_load_timeout_limits_loading(hang, route, step):
    write_provider(**hang)
    errors = wf(*EVAL, *route, "--load-timeout", 2, expect=2).errors
    assert f"{step} did not end within 2 s" in errors


@pytest.mark.slow
def test_each_timeout_bounds_only_its_own_part():
    write_provider(on_build="time.sleep(1.5)")
    assert scores(wf(*EVAL, "--timeout", 1)) == [1, 1, 1]
    write_provider(on_call="time.sleep(2.5)")
    assert scores(wf(*EVAL, "--load-timeout", 2, "--episodes", 1)) == [1]


@pytest.mark.slow
def test_after_a_warm_up_that_hangs_calls_fail_at_once():
    write_provider(members="def warmup(self): time.sleep(600)")
    flags = ("--provider", "p.py:P", "--load-timeout", 2, "--iterations", 500)
    assert "warmup() did not end within 2 s" in wf("benchmark", *flags, expect=3).errors
    assert len(payloads("provider.call")) == 500


@pytest.mark.parametrize(
    ("limits", "in_warmup", "in_call"),
    [
        ({}, None, None),
        ({"timeout": 50}, 50, 50),
        ({"load_timeout": 500}, 500, None),
        ({"timeout": 50, "load_timeout": 500}, 500, 50),
    ],
)
def test_a_provider_is_told_how_long_it_may_wait(limits, in_warmup, in_call):
    class Client(Plain):
        async def warmup(self):
            told.append(seconds_left())

        def embed(self, *, text):
            told.append(seconds_left())
            return super().embed(text=text)

    told = []
    with WorldForge(**limits) as forge:
        forge.register(Client())
        run_benchmark("plain", forge=forge, iterations=1)
    assert told == pytest.approx([in_warmup, in_call], abs=10)
    assert seconds_left() is None


def test_wait_that_exhausts_the_time_is_reported_as_the_hosts_timeout():
    class Client(Plain):
        def embed(self, *, text):
            time.sleep(seconds_left())
            raise ProviderError("the client gave up")

    with WorldForge(timeout=0.05) as forge, pytest.raises(ProviderError, match="no answer within"):
        forge.embed(Client(), text="a")


@pytest.mark.parametrize("timeout", [None, 60])
def test_closing_a_forge_releases_unregistered_providers(timeout):
    providers = [Plain() for _ in range(5)]
    alive = weakref.WeakSet(providers)
    with WorldForge(timeout=timeout) as forge:
        while providers:
            forge.embed(providers.pop(), text="a")
    gc.collect()
    assert not alive


@pytest.mark.parametrize("discovers", [False, True])
def test_a_gate_has_the_observers_of_the_forge_that_ran_its_benchmark(site, tmp_path, discovers):
    source = """
        import pathlib, worldforge_host

        @worldforge_host.hookimpl
        def event_committed(event):
            if event.operation == "gate":
                pathlib.Path("observed").touch()
    """
    site.install("onlooker", source, hooks=True)
    with WorldForge(discover_entry_points=discovers) as forge:
        run_benchmark("mock", forge=forge).evaluate_budgets([BenchmarkBudget(max_error_count=0)])
    assert (tmp_path / "observed").exists() == discovers
