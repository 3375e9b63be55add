"""The SQL views for auditors. Their columns are a contract: they may be added, never changed.

`wf verify` compares a file's views with these, so after a release any change needs a new format.
"""

# The run of `start`, and those that it resumes or merges.
_ATTEMPTS = """
    WITH RECURSIVE attempts (attempt) AS (
        SELECT start.run_id
        UNION
        SELECT json_extract(cited.value, '$.run_id')
        FROM attempts JOIN events AS own ON own.run_id = attempt AND own.seq = 1, json_each(iif(
            json_extract(own.payload, '$.resumes'),
            json_array(json_extract(own.payload, '$.parent')),
            json_extract(own.payload, '$.merged_from'))) AS cited)"""
_ERRORS = f"""({_ATTEMPTS}
    SELECT count(*) FROM events WHERE run_id IN attempts AND kind <> 'provider.call'
        AND kind = 'scenario.outcome' AND phase = 'error') + ({_ATTEMPTS}
    SELECT count(*) FROM (
        SELECT 1 FROM events WHERE run_id IN attempts AND kind <> 'provider.call'
            AND kind = 'benchmark.finished'
        GROUP BY provider, operation
        HAVING sum(json_extract(payload, '$.errors')) = sum(json_extract(payload, '$.iterations'))
            AND sum(json_extract(payload, '$.errors')) > 0))"""
_STATUS = f"""CASE
    WHEN head.kind <> 'run.finished' OR head.phase <> 'completed' THEN 'incomplete'
    WHEN json_extract(start.payload, '$.imported.manifest.status') IS NOT NULL
        THEN json_extract(start.payload, '$.imported.manifest.status')
    WHEN start.operation = 'benchmark' AND json_extract(start.payload, '$.workloads') = '[]'
        THEN 'skipped'
    WHEN json_extract(start.payload, '$.unmeasured') IS NOT NULL OR {_ERRORS} OR EXISTS ({_ATTEMPTS}
        SELECT 1 FROM events WHERE run_id IN attempts AND kind <> 'provider.call' AND kind IN (
            'scenario.outcome', 'requirement.verdict', 'budget.verdict', 'paired.verdict',
            'gate.verdict', 'drift.compared', 'check.result', 'demo.summary')
        AND iif(kind = 'gate.verdict', phase <> 'passed',
            phase IN ('failed', 'regressed', 'differs'))
        AND (kind <> 'scenario.outcome' OR json_extract(start.payload, '$.suite.metrics') IS NULL))
        THEN 'failed'
    WHEN start.operation = 'demo_showcase' THEN coalesce(
        (SELECT phase FROM events WHERE run_id = start.run_id AND kind = 'demo.summary'),
        'completed')
    ELSE 'completed' END"""


def _inputs(key: str) -> str:
    """Return the files or modules of `model`, with those that any attempt opened later."""
    return f"""({_ATTEMPTS.replace("start.run_id", "model.run_id")}
        SELECT json_group_object(path, digest) FROM (
            SELECT json_extract(file.value, '$.path') AS path,
                json_extract(file.value, '$.digest') AS digest
            FROM (
                SELECT model.value AS source
                UNION ALL
                SELECT payload FROM events WHERE run_id IN attempts AND kind <> 'provider.call'
                    AND kind = 'inputs.observed' AND provider = json_extract(model.value, '$.name')
            ), json_each(source, '$.{key}') AS file GROUP BY 1, 2))"""


VIEWS = {
    "runs": f"""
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
            json_extract(start.payload, '$.tags') AS tags,
            {_STATUS} AS status,
            {_ERRORS} AS error_count,
            json_extract(start.payload, '$.shard') AS shard,
            json_extract(start.payload, '$.merged_from') AS merged_from
        FROM events AS start JOIN events AS head ON head.run_id = start.run_id
            AND head.seq = (SELECT max(seq) FROM events WHERE run_id = start.run_id)
        WHERE start.kind = 'run.started' AND start.kind <> 'provider.call'""",
    # Versions of SQLite differ on whether a subquery's JSON stays JSON, so `||` makes it text.
    "run_providers": f"""
        SELECT *,
            json_array(target, version, model, options || '',
                coalesce(source_digest, distribution, run_id), files || '', modules || ''
            ) AS identity
        FROM (
            SELECT
                run_id,
                json_extract(value, '$.name') AS provider,
                role,
                json_extract(value, '$.target') AS target,
                json_extract(value, '$.distribution') AS distribution,
                json_extract(value, '$.version') AS version,
                json_extract(value, '$.model') AS model,
                json_extract(value, '$.options') AS options,
                json_extract(value, '$.runtime') AS runtime,
                json_extract(value, '$.source_digest') AS source_digest,
                {_inputs("files")} AS files,
                {_inputs("modules")} AS modules,
                json_extract(git, '$.commit') AS git_commit,
                json_extract(git, '$.dirty') AS git_dirty
            FROM (
                SELECT run_id, json_extract(payload, '$.git') AS git, one.value,
                    iif(one.key = json_array_length(payload, '$.providers'),
                        'simulator', 'provider') AS role
                FROM events, json_each(json_insert(
                    json_extract(payload, '$.providers'), '$[#]',
                    json_extract(payload, '$.simulator')
                )) AS one
                WHERE kind = 'run.started' AND kind <> 'provider.call' AND one.type = 'object'
            ) AS model)""",
    "provider_calls": """
        SELECT
            run_id, seq, created_at, provider, operation, scenario, episode, phase, duration_ms,
            json_extract(payload, '$.warmup') IS NOT NULL AS is_warmup,
            json_extract(payload, '$.error_type') AS error_type,
            json_extract(payload, '$.message') AS message,
            json_extract(payload, '$.blobs.request') AS request_digest,
            json_extract(payload, '$.blobs.response') AS response_digest,
            json_extract(payload, '$.episodes') AS episodes,
            coalesce(json_extract(payload, '$.blobs.request'),
                json_extract(payload, '$.inline.request')) AS request_key,
            coalesce(json_extract(payload, '$.blobs.response'),
                json_extract(payload, '$.inline.response')) AS response_key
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
    "gate_verdicts": """
        SELECT
            verdict.run_id, verdict.created_at,
            json_extract(start.payload, '$.gate') AS gate,
            json_extract(start.payload, '$.parent.run_id') AS judged_run_id,
            json_extract(start.payload, '$.baselines[0].run_id') AS baseline_run_id,
            verdict.phase = 'passed' AS passed,
            json_extract(verdict.payload, '$.status') AS status,
            json_extract(verdict.payload, '$.metric') AS metric,
            json_extract(verdict.payload, '$.margin') AS margin,
            json_extract(verdict.payload, '$.detail') AS detail
        FROM events AS verdict
        JOIN events AS start ON start.run_id = verdict.run_id AND start.seq = 1
        WHERE verdict.kind = 'gate.verdict' AND verdict.kind <> 'provider.call'""",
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
