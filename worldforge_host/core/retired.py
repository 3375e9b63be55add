"""What WorldForge 0.5 has and the host has not, with what to use instead.

docs/from-0.5.md shows this table. A name is a module, a name in one, `Class.member`, a command, a
flag with or without its value, `$ program`, or `function()` for a call with 0.5's arguments.
"""

from typing import NamedTuple


class Retired(NamedTuple):
    what: str
    instead: str
    listed: str

    @property
    def names(self) -> list[str]:
        return [name.strip() for name in self.listed.split(",")]


RETIRED = (
    Retired(
        "Video generation, transfer and reasoning",
        "Give a model that predicts frames a `rollout` method, and run the suite `prediction`.",
        """Generator, Reasoner, Transferer, GenerationOptions, ReasoningResult, VideoClip,
        GenerationEval, GenerationEvaluationSuite, ReasoningEval, ReasoningEvaluationSuite,
        TransferEval, TransferEvaluationSuite, validate_generation_request,
        validate_transfer_request, assert_generate_conformance, assert_reason_conformance,
        assert_transfer_conformance, BaseProvider.generate, BaseProvider.reason,
        BaseProvider.transfer, WorldForge.generate, WorldForge.reason, WorldForge.transfer,
        WorldForge.register_generator, WorldForge.register_reasoner,
        WorldForge.register_transferer, RunnableModel.generator, RunnableModel.reasoner,
        RunnableModel.transferer, wf generate, wf transfer, --suite generation,
        --suite reasoning, --suite transfer, --operation generate, --operation reason,
        --operation transfer, --preset remote-media-dryrun""",
    ),
    Retired(
        "Adapter classes in the core package",
        "Install the plugin `gr00t`, `lerobot` or `leworldmodel`, and pass its name as the "
        "provider.",
        """GrootPolicyClientProvider, LeRobotPolicyProvider, LeWorldModelProvider,
        EmbodimentActionTranslator, EmbodimentTranslatorContract, worldforge.providers.gr00t,
        worldforge.providers.lerobot, worldforge.providers.leworldmodel,
        worldforge.providers.embodiment""",
    ),
    Retired(
        "Adapters for Cosmos, Runway, Genie and JEPA",
        "Start an adapter of your own with `wf plugins new provider NAME`.",
        """CosmosProvider, CosmosPolicyProvider, GenieProvider, JepaProvider, RunwayProvider,
        StubRemoteProvider, worldforge.providers.cosmos, worldforge.providers.cosmos_policy,
        worldforge.providers.jepa_wms, worldforge.providers.remote,
        worldforge.providers.runway""",
    ),
    Retired(
        "HTTP request policies and routing",
        "Retry in your HTTP client, report each retry with `_emit_event`, and bound a call with "
        "`--timeout`.",
        """ProviderRequestPolicy, RequestOperationPolicy, RetryPolicy,
        ProviderProfile.request_policy, worldforge.providers.http_utils,
        worldforge.provider_routing, ProviderRoutingPolicy, RoutingAttempt, RoutingResult,
        ROUTING_ATTEMPT_STATUSES, route_capability""",
    ),
    Retired(
        "The provider catalog and its diagnostics",
        "`wf plugins` and `wf doctor` list every provider and what it lacks. From Python, call "
        "`forge.provider_health(name)` or `forge.entry_point_discovery()`.",
        """worldforge.providers.catalog, worldforge.providers.entry_points,
        worldforge.providers.observable, worldforge.capability_negotiation, PROVIDER_CATALOG,
        ProviderCatalogEntry, create_known_providers, discover_entry_point_providers,
        EntryPointSkip, DoctorReport, ProviderDoctorStatus, ProviderLifecycleStatus,
        CAPABILITY_NEGOTIATION_SCHEMA_VERSION, CapabilityNegotiationReport,
        CapabilityProviderStatus, CapabilityRequirement, WorkflowNegotiation, WorkflowSpec,
        get_workflow, list_workflow_names, list_workflows, negotiate_capabilities,
        WorldForge.doctor, WorldForge.builtin_provider_profiles, wf negotiate,
        wf provider docs""",
    ),
    Retired(
        "Tables of capabilities and variables",
        "Read `capabilities` and `required_env_vars` of `forge.provider_profile(name)`.",
        """CAPABILITY_FIELD_NAMES, CAPABILITY_FIELD_TO_NAME, CAPABILITY_NAME_TO_FIELD,
        CAPABILITY_PROTOCOLS, RunnableModel.capability_fields,
        ProviderProfile.credential_env_var""",
    ),
    Retired(
        "Event sinks",
        "Every call is in the log: read it with `wf events` or `wf query`, or pass any function "
        "as `event_handler`.",
        "worldforge.observability, RerunEventSink, create_rerun_event_handler",
    ),
    Retired(
        "Planner plugins and candidate helpers",
        "Pass lists of `Action.move_to(...)` to `world.plan` as `candidate_actions`. The suite "
        "`mpc` searches with a world model.",
        """Planner, RunnableModel.planner, WorldForge.register_planner,
        worldforge.action_candidates, ActionCandidatePlan, ActionCandidatePlans,
        action_candidates_to_score_payload, bounded_move_grid_candidates,
        cartesian_offset_candidates, normalize_action_candidates, object_near_candidates,
        swap_action_candidates""",
    ),
    Retired(
        "Condition goals",
        "Write the goal as `StructuredGoal.object_at`, `object_near`, `swap_objects` or "
        "`spawn_object` does in `to_json()`.",
        '"type": "condition"',
    ),
    Retired(
        "Editing and managing worlds",
        "Edit what `world.to_dict()` gives, which has the history too, and pass it to "
        "`World.from_state`. `save_world` and `load_world` keep a JSON file for each world in "
        "`state_dir`.",
        """HistoryEntry, SceneObjectPatch, SceneObject.apply_patch, World.history,
        World.history_length, World.max_history, World.history_state, World.restore_history,
        World.scene_objects, World.remove_object_by_id, World.update_object_patch,
        WorldForge.create_world_from_prompt, WorldForge.delete_world, WorldForge.export_world,
        WorldForge.fork_world, WorldForge.import_world, WorldForge.list_worlds,
        worldforge.world_diff, OBJECT_CHANGE_KINDS, ObjectChange, WORLD_DIFF_SCHEMA_VERSION,
        WORLD_FIELD_NAMES, WorldDiff, WorldFieldChange, WorldPatch, apply_patch, diff_worlds,
        diff_worlds_from_paths, worldforge.scene_artifacts, SCENE_ARTIFACT_KIND,
        SCENE_ARTIFACT_MAX_METADATA_BYTES, SCENE_ARTIFACT_SCHEMA_VERSION,
        validate_scene_artifact, wf world""",
    ),
    Retired(
        "Predictions and scenarios outside a suite",
        "Call `world.predict` from Python, or run a suite: `suite.run_report(providers, "
        "world=world)`.",
        """Comparison, World.compare, World.evaluate, worldforge.scenarios,
        SCENARIO_ACTION_KINDS, SCENARIO_SCHEMA_VERSION, Scenario, ScenarioAction,
        ScenarioExpectationCheck, ScenarioExpectedArtifact, ScenarioObjectSpec,
        ScenarioResult, load_scenario, parse_scenario, run_scenario, wf predict, wf scenario""",
    ),
    Retired(
        "Building a world directly",
        "Call `forge.create_world`, `World.from_state` or `world.execute_plan`.",
        "World(), PlanExecution()",
    ),
    Retired(
        "Reports built from a list of results",
        "Reports come from runs. Read a saved one with `wf runs import FILE` and "
        "`worldforge_host.replay(run_id)`.",
        """BenchmarkGateReport(), BenchmarkReport(), EvaluationReport(), ProvenanceEnvelope(),
        ProvenanceEnvelope.from_dict, ProvenanceEnvelope.with_overrides""",
    ),
    Retired(
        "Rendering functions and their constants",
        "Call a report's `to_html()`, and read its `provenance`. `wf runs compare` and `wf runs "
        "bundle` take `--format html`.",
        """worldforge.html_report, HTML_REPORT_SCHEMA_VERSION, render_benchmark_html,
        render_comparison_html, render_evaluation_html, render_evidence_bundle_html,
        render_issue_bundle_html, EVALUATION_CLAIM_BOUNDARY, EVALUATION_METRIC_SEMANTICS,
        BENCHMARK_SUITE_CONTRACT_VERSION, EVALUATION_SUITE_CONTRACT_VERSION,
        collect_runtime_manifests, runtime_manifest_id_for""",
    ),
    Retired(
        "Some arguments by position, and the parts of a model for retired operations",
        "Pass the arguments by keyword, without `generator`, `reasoner`, `transferer`, `planner`, "
        "`credential_env_var` and `request_policy`.",
        "BenchmarkInputs(), ProviderProfile(), RunnableModel()",
    ),
    Retired(
        "The keywords `impl` and `payload`",
        "Pass the argument by position.",
        "WorldForge.register(), StructuredGoal.from_json()",
    ),
    Retired(
        "A preset's raw files",
        "Call `load_preset_inputs` and `load_preset_budgets`, or run `wf benchmark --show-preset "
        "NAME --format json`.",
        "PRESET_CATEGORIES, preset_budget_payload, preset_inputs_payload",
    ),
    Retired(
        "General helpers",
        "Use `statistics`, `json`, `pathlib`, `random` and `uuid`. Result types check their own "
        "values.",
        """average, deterministic_floats, dump_json, ensure_directory, generate_id, require_bool,
        require_finite_number, require_json_dict, require_non_negative_int,
        require_positive_int, require_probability""",
    ),
    Retired(
        "Checks of single operations, and their fixtures",
        "Call `worldforge_host.testing.assert_conforms(provider)`, or run `wf plugins check NAME` "
        "with `--input-file`.",
        """assert_embed_conformance, assert_policy_conformance, assert_predict_conformance,
        assert_score_conformance, assert_provider_events_conform,
        assert_provider_metadata_conformance, worldforge.testing.capability_fixtures,
        worldforge.testing.determinism, worldforge.testing.fixture_snapshots,
        CapabilityFixture, iter_all_fixtures, iter_capability_fixtures, list_fixture_names,
        load_capability_fixture, DeterministicClock, DeterministicIdFactory,
        deterministic_run_workspace, stable_json_dumps, stable_path, stable_snapshot,
        CAPABILITY_FIXTURE_NAMES, FIXTURE_SCHEMA_VERSION,
        FIXTURE_SNAPSHOT_MANIFEST_SCHEMA_VERSION, FIXTURE_SNAPSHOT_RESULT_STATUSES,
        FIXTURE_SNAPSHOT_REVIEW_STATUSES, FixtureSnapshotEntry, FixtureSnapshotIssue,
        FixtureSnapshotManifest, FixtureSnapshotReport, build_fixture_snapshot_manifest,
        default_fixture_snapshot_paths, load_fixture_snapshot_manifest,
        render_fixture_snapshot_review, validate_fixture_snapshot_manifest,
        wf provider workbench, --score-info, --score-candidates, --policy-info""",
    ),
    Retired(
        "The inner parts of the pytest plugin",
        "pytest loads the plugin by itself. `provider_profile_skip_reason` tells whether a "
        "runtime is configured.",
        """worldforge.testing.pytest_plugin, PROVIDER_RUNTIME_PROFILES,
        PROVIDER_RUNTIME_PROFILES_BY_NAME, RUNTIME_MARKERS, RUNTIME_MARKERS_BY_NAME,
        ProviderRuntimeProfile, RuntimeMarker, pytest_marker_definitions,
        runtime_marker_skip_reason""",
    ),
    Retired(
        "Configuration profiles",
        "Keep the flags in a TOML file, and pass it to `wf eval` or `wf benchmark` as `--config "
        "FILE`.",
        "--profile, worldforge.config_profiles",
    ),
    Retired(
        "The index of runs",
        "Use `wf runs list`, which filters by `--name` and `--tag`, or `wf query`.",
        "wf runs index",
    ),
    Retired(
        "Deleting runs",
        "The log only grows. Bundle the runs to keep with `wf evidence --run-id RUN`, and import "
        "that into a new workspace. Run directories are copies, which you may delete.",
        "wf runs cleanup, wf runs prune",
    ),
    Retired(
        "The scripts' modules, and the command line as a module",
        "Run `wf calibrate` or `wf evidence`. `python -m worldforge_host` is the same as `wf`.",
        "worldforge.benchmark_calibration, worldforge.evidence_bundle, worldforge.cli",
    ),
    Retired(
        "The terminal interface, demos, drills and smoke tests",
        "Run `wf eval` on the provider, and open its report with `wf replay latest --format html`.",
        """worldforge.demos, worldforge.harness, worldforge.smoke,
        worldforge.live_smoke_evidence, LIVE_SMOKE_EVIDENCE_SCHEMA_VERSION,
        LIVE_SMOKE_EVIDENCE_STATUSES, render_live_smoke_registry_table,
        validate_live_smoke_entry, validate_live_smoke_registry, wf drills, wf examples,
        wf harness, $ lewm-lerobot-real, $ lewm-real,
        $ worldforge-build-leworldmodel-checkpoint, $ worldforge-demo-lerobot,
        $ worldforge-demo-leworldmodel, $ worldforge-harness, $ worldforge-robotics-showcase,
        $ worldforge-smoke-lerobot-leworldmodel, $ worldforge-smoke-leworldmodel""",
    ),
)
_BY_NAME = {name: feature for feature in RETIRED for name in feature.names}


def retirement_notice(name: str) -> str | None:
    """Say what to use in place of a name that the table has."""
    if name not in _BY_NAME:
        return None
    subject = f"This form of `{name}`" if name.endswith("()") else f"`{name}`"
    return f"{subject} of WorldForge 0.5 is not in WorldForge Host. {_BY_NAME[name].instead}"
