"""The kinds of event that the host appends between `run.started` and `run.finished`."""

SCENARIO_STARTED = "scenario.started"
SCENARIO_OUTCOME = "scenario.outcome"
PROVIDER_CALL = "provider.call"
PROVIDER_NOTE = "provider.note"
