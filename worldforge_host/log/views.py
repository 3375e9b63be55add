"""The SQL views for auditors. Their columns are a contract: they may be added, never changed.

`wf verify` compares a file's views with these, so after a release any change needs a new format.
"""

VIEWS = {
    "runs": """
        SELECT
            start.run_id,
            start.operation AS kind,
            start.created_at AS started_at,
            iif(head.kind = 'run.finished', head.created_at, NULL) AS finished_at,
            iif(head.kind = 'run.finished', head.phase, NULL) AS ending,
            json_extract(start.payload, '$.suite.id') AS suite_id,
            coalesce(
                json_extract(start.payload, '$.suite.suite_version'),
                json_extract(start.payload, '$.suite_version')) AS suite_version,
            json_extract(start.payload, '$.providers') AS providers,
            json_extract(start.payload, '$.command') AS command,
            json_extract(start.payload, '$.worldforge_version') AS worldforge_version,
            json_extract(start.payload, '$.host') AS host,
            json_extract(start.payload, '$.parent.run_id') AS parent_run_id,
            iif(json_extract(start.payload, '$.resumes'),
                json_extract(start.payload, '$.parent.run_id'), NULL) AS resumed_from,
            json_extract(start.payload, '$.rescored_from') AS rescored_from,
            json_extract(start.payload, '$.imported') IS NULL AS per_call_evidence,
            head.seq AS event_count,
            head.hash AS log_head,
            json_extract(start.payload, '$.name') AS name,
            json_extract(start.payload, '$.tags') AS tags
        FROM events AS start JOIN events AS head ON head.run_id = start.run_id
            AND head.seq = (SELECT max(seq) FROM events WHERE run_id = start.run_id)
        WHERE start.kind = 'run.started' AND start.kind <> 'provider.call'""",
    "provider_calls": """
        SELECT
            run_id, seq, created_at, provider, operation, scenario, episode, phase, duration_ms,
            json_extract(payload, '$.warmup') IS NOT NULL AS is_warmup,
            json_extract(payload, '$.error_type') AS error_type,
            json_extract(payload, '$.message') AS message,
            json_extract(payload, '$.blobs.request') AS request_digest,
            json_extract(payload, '$.blobs.response') AS response_digest,
            json_extract(payload, '$.episodes') AS episodes
        FROM events WHERE kind = 'provider.call'""",
    "steps": """
        SELECT
            run_id, provider, scenario, episode,
            json_extract(payload, '$.first_step') + reward.key AS step,
            reward.atom AS reward,
            json_extract(payload, '$.terminated') IS 1
                AND reward.key + 1 = json_array_length(payload, '$.rewards') AS terminated,
            json_extract(payload, '$.truncated') IS 1
                AND reward.key + 1 = json_array_length(payload, '$.rewards') AS truncated,
            seq - json_extract(payload, '$.call_offsets[' || reward.key || ']') AS call_seq
        FROM events, json_each(payload, '$.rewards') AS reward
        WHERE kind = 'episode.steps' AND kind <> 'provider.call'""",
    "scenario_outcomes": """
        SELECT
            run_id, seq, created_at, provider, scenario, episode, phase, duration_ms,
            iif(json_type(payload, '$.passed') = 'null', NULL, phase = 'passed') AS passed,
            json_extract(payload, '$.score') AS score,
            json_extract(payload, '$.metrics') AS metrics,
            json_extract(payload, '$.error_type') AS error_type,
            json_extract(payload, '$.message') AS message,
            json_extract(payload, '$.seed') AS seed
        FROM events WHERE kind = 'scenario.outcome' AND kind <> 'provider.call'""",
    "episode_metrics": """
        SELECT
            outcome.run_id, outcome.seq, outcome.provider, outcome.scenario, outcome.episode,
            json_extract(outcome.payload, '$.seed') AS seed,
            reported.key AS metric,
            reported.atom AS value,
            json_extract(declared.value, '$.higher_is_better') AS higher_is_better,
            json_extract(declared.value, '$.unit') AS unit,
            json_extract(declared.value, '$.low') AS low,
            json_extract(declared.value, '$.high') AS high
        FROM events AS outcome
        JOIN events AS start ON start.run_id = outcome.run_id AND start.seq = 1
        JOIN json_each(outcome.payload, '$.metrics') AS reported
        LEFT JOIN json_each(start.payload, '$.suite.metrics') AS declared
            ON json_extract(declared.value, '$.name') = reported.key
        WHERE outcome.kind = 'scenario.outcome' AND outcome.kind <> 'provider.call'
            AND reported.type IN ('integer', 'real')""",
    "requirement_verdicts": """
        SELECT
            run_id, seq, created_at, provider,
            phase = 'passed' AS passed,
            json_extract(payload, '$.metric') AS metric,
            json_extract(payload, '$.operator') AS operator,
            json_extract(payload, '$.threshold') AS threshold,
            json_extract(payload, '$.observed') AS observed,
            json_extract(payload, '$.episodes') AS episodes,
            json_extract(payload, '$.lacking') AS lacking
        FROM events WHERE kind = 'requirement.verdict' AND kind <> 'provider.call'""",
    "budget_verdicts": """
        SELECT
            run_id, seq, created_at,
            coalesce(
                (SELECT json_extract(payload, '$.parent.run_id') FROM events
                 WHERE run_id = verdict.run_id AND seq = 1 AND operation = 'gate'),
                run_id) AS judged_run_id,
            provider, operation,
            phase = 'passed' AS passed,
            json_extract(payload, '$.metric') AS metric,
            json_extract(payload, '$.observed') AS observed,
            json_extract(payload, '$.threshold') AS threshold,
            json_extract(payload, '$.condition') AS condition,
            json_extract(payload, '$.budget_selector') AS budget_selector
        FROM events AS verdict WHERE kind = 'budget.verdict' AND kind <> 'provider.call'""",
}
