"""Programs written for 0.5: what is here works, and what is not says what to use."""

import json
import subprocess
import sys

import pytest

import worldforge
from support.commands import REPOSITORY
from worldforge import (
    Action,
    ActionPolicyResult,
    ActionScoreResult,
    EmbeddingResult,
    EvaluationSuite,
    ProviderCapabilities,
    WorldForge,
    WorldForgeError,
)
from worldforge.benchmark_presets import get_preset
from worldforge.provenance import ProvenanceEnvelope, digest_payload
from worldforge.providers import BaseProvider, ProviderError, RemoteProvider
from worldforge.providers.mock import MockProvider
from worldforge.testing import assert_provider_contract, sample_contract_world_state

COMPARE = REPOSITORY / "contrib/compat/surface/compare.py"


class Model:
    name, profile = "model", None

    def score_actions(self, *, info, action_candidates):
        return ActionScoreResult("model", [2.0, 1.0], 1)

    def select_actions(self, *, info):
        return ActionPolicyResult("model", [Action("noop")])


class Service(RemoteProvider):
    env_var = "WORLDFORGE_SERVICE_KEY"

    def __init__(self, answers_as="service", is_guarded=True):
        super().__init__("service", capabilities=ProviderCapabilities(embed=True))
        self.answers_as, self.is_guarded = answers_as, is_guarded

    def embed(self, *, text):
        if self.is_guarded:
            self._require_credentials()
        return self.answers_as and EmbeddingResult(self.answers_as, "m", [1.0])


def test_the_later_names_of_0_5_are_here_or_in_the_manuals_table():
    done = subprocess.run([sys.executable, COMPARE], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_comparison_finds_each_kind_of_unlisted_difference(monkeypatch):
    monkeypatch.syspath_prepend(COMPARE.parent)
    from compare import compare

    absent = [
        "module worldforge.nowhere",
        "name worldforge.models.Nothing",
        "member worldforge.World.nothing",
        "keyword worldforge.World.plan nothing -",
        "keyword worldforge.Action.move_to speed 0",
        "command runs nothing",
        "flag eval --nothing",
        "choice eval --format nothing",
        "script nothing",
    ]
    counts, faults, met = compare([*absent, "flag eval --suite", "member worldforge.World.history"])
    assert [fault.partition(":")[0] for fault in faults] == absent
    assert (counts["present"], met) == (1, {"World.history"})


@pytest.mark.parametrize(
    ("code", "error", "advice"),
    [
        ("from worldforge import VideoClip", ImportError, "`rollout` method"),
        ("from worldforge.providers import RunwayProvider", ImportError, "wf plugins new"),
        ("from worldforge.models import RetryPolicy", ImportError, "_emit_event"),
        ("worldforge.models.VideoClip", AttributeError, "`rollout` method"),
        ("from worldforge import observability", ModuleNotFoundError, "wf events"),
        ("import worldforge.harness.workspace", ModuleNotFoundError, "wf replay"),
        ("forge.create_world('w').history()", AttributeError, "to_dict"),
        ("forge.doctor()", AttributeError, "wf doctor"),
        ("worldforge.World('w', 'mock', forge=forge)", TypeError, "create_world"),
        ("worldforge.EvaluationReport('id', 'name', [])", TypeError, "come from runs"),
        ("forge.create_world('w').plan(goal_json=condition)", WorldForgeError, "object_at"),
    ],
)
def test_what_is_absent_says_what_to_use(forge, code, error, advice):
    condition = json.dumps({"type": "condition", "condition": {"SpawnObject": {"object": "mug"}}})
    with pytest.raises(error, match=advice):
        exec(code, {"worldforge": worldforge, "forge": forge, "condition": condition})


def test_a_retired_member_hides_none_of_a_providers_own():
    class Generating:
        def generate(self):
            return "tokens"

    class Provider(BaseProvider, Generating):
        pass

    provider = Provider("p")
    provider.reason = "its own"
    assert (provider.generate(), provider.reason) == ("tokens", "its own")
    assert not hasattr(provider, "transfer")


def test_a_program_can_still_ask_whether_a_name_is_there():
    assert not any(hasattr(worldforge, name) for name in ("never_was", "VideoClip", "harness"))
    with pytest.raises(ImportError, match="cannot import name 'NeverWas'"):
        from worldforge.models import NeverWas  # noqa: F401


def test_a_provider_may_be_named_by_its_protocol(forge):
    state, noop = sample_contract_world_state(), Action("noop")
    assert forge.score_actions(cost=Model(), info={}, action_candidates=[0, 1]).best_score == 1
    assert forge.select_actions(policy=Model(), info={}).actions == [noop]
    assert forge.embed(embedder="mock", text="hello").vector[:2] == [0.1034, 0.1931]
    assert forge.predict(state, noop, 3, predictor="mock").state["step"] == 3
    for given in ({}, {"provider": "mock", "embedder": "mock"}):
        with pytest.raises(WorldForgeError, match="one of provider and embedder"):
            forge.embed(text="a", **given)


def test_providers_are_listed_with_their_health(monkeypatch):
    with WorldForge(discover_entry_points=False) as forge:
        forge.register(Model())
        forge.register(Service())
        listed = {info.name: info.supported_tasks for info in forge.list_providers()}
        assert listed == {
            "mock": ["predict", "embed"],
            "model": ["score", "policy"],
            "service": ["embed"],
        }
        mock, service = forge.provider_healths("embed")
        assert (mock.healthy, service.healthy) == (True, False)
        assert "WORLDFORGE_SERVICE_KEY" in service.details
        with pytest.raises(ProviderError, match="unknown"):
            forge.provider_health("nobody")
        found = forge.entry_point_discovery()
        assert (found.enabled, found.discovered_count) == (False, 0)
    found = WorldForge().entry_point_discovery()
    assert found.enabled
    assert found.discovered_count == len(found.entries) > 0


def test_the_shorthands_run_the_built_in_suites(forge):
    assert worldforge.list_eval_suites() == ["physics", "planning"]
    results = worldforge.run_eval("physics", "mock", forge=forge)
    assert [result.passed for result in results] == [True, True]
    suite = worldforge.PhysicsEval()
    report = json.loads(suite.run_report_artifacts(providers="mock", forge=forge)["json"])
    assert report["results"] == [result.to_dict() for result in results]
    assert digest_payload(report["results"]) == report["provenance"]["result_digest"]
    assert isinstance(suite.run_report("mock", forge=forge).provenance, ProvenanceEnvelope)


def test_run_with_world_starts_from_that_world(forge):
    scenario = worldforge.EvalScenario(
        "s", "d", evaluator=lambda c: c.outcome(score=1, passed=c.world.name == "kitchen")
    )
    world = forge.create_world("kitchen")
    (result,) = EvaluationSuite("s", [scenario]).run_with_world("mock", world=world, forge=forge)
    assert result.passed


def test_an_override_that_would_never_run_is_refused():
    class Stricter(worldforge.PlanningEval):
        def evaluate_scenario(self, *arguments, **keywords): ...

    with pytest.raises(WorldForgeError, match="never be called"):
        Stricter()


def test_a_preset_says_what_it_lacks():
    preset, ready = get_preset("prepared-host"), {"LEWM_POLICY": "pusht"}
    assert "GROOT_POLICY_HOST" in preset.skip_reason()
    assert preset.configured_providers() == ()
    assert (preset.skip_reason(ready), preset.configured_providers(ready)) == (
        None,
        ("leworldmodel",),
    )
    smoke = get_preset("mock-smoke")
    assert (smoke.skip_reason(), smoke.configured_providers()) == (None, ("mock",))


def test_a_manifest_needs_no_source():
    file = REPOSITORY / "examples/dataset-manifests/mock-evaluation-fixtures.json"
    manifest = worldforge.parse_dataset_manifest(json.loads(file.read_text()), root=REPOSITORY)
    assert manifest.schema_version == worldforge.DATASET_MANIFEST_SCHEMA_VERSION


def test_the_contract_is_checked(monkeypatch):
    report = assert_provider_contract(MockProvider()).to_dict()
    assert json.loads(json.dumps(report))["exercised_operations"] == ["predict", "embed"]
    assert assert_provider_contract(Service()).exercised_operations == []
    with pytest.raises(AssertionError, match="must raise ProviderError"):
        assert_provider_contract(Service(is_guarded=False))
    monkeypatch.setenv(Service.env_var, "set")
    assert assert_provider_contract(Service()).exercised_operations == ["embed"]
    for answers_as, fault in ((None, "broke the contract"), ("other", "names the provider")):
        with pytest.raises(AssertionError, match=fault):
            assert_provider_contract(Service(answers_as))
