"""Drawn numbers as the events of a run, read by the host's own projection. No file is written."""

import numpy as np
from numpy.typing import NDArray

from worldforge_host.compare.episodes import EpisodeRow, by_provider, values_of
from worldforge_host.compare.verdicts import Judgement, judge
from worldforge_host.log.events import ScenarioOutcome
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.origins import MetricRecord, ProviderRecord, ScenarioRecord, SuiteRecord
from worldforge_host.log.runs import RunInfo
from worldforge_host.reports.outcome import Verdict
from worldforge_host.results.episodes import planned_rows, row_of
from worldforge_host.results.evaluation import Evaluation
from worldforge_host.tables.settings import TableSettings
from worldforge_host.tables.table import tables_of

# A value for each provider, scenario and episode.
Draws = NDArray[np.float64]


def evaluation_of(
    draws: Draws, metric: MetricRecord, units: int = 0, unpaired: bool = False
) -> Evaluation:
    """With `units`, the episodes are windows of so many recordings."""
    providers, scenarios, episodes = draws.shape
    suite = SuiteRecord(
        id="simulated",
        name="Simulated",
        suite_version="1",
        claim_boundary="",
        metric_semantics="",
        scenarios=[ScenarioRecord(str(n), "", []) for n in range(scenarios)],
        metrics=[metric],
    )
    header = EvaluationHeader(
        suite=suite,
        providers=[ProviderRecord(name=str(n)) for n in range(providers)],
        episodes=episodes,
        dataset_manifests=[],
        unpaired=unpaired,
        name="simulated",
    )
    outcomes = (
        ScenarioOutcome(
            provider=str(provider),
            scenario=str(scenario),
            episode=episode,
            phase="measured",
            index=scenario,
            score=None,
            passed=None,
            metrics={metric.name: float(value)},
            seed=episode,
            unit=str(episode % units) if units else None,
        )
        for (provider, scenario, episode), value in np.ndenumerate(draws)
    )
    rows: list[EpisodeRow] = planned_rows(header, (row_of(header, one) for one in outcomes))
    run = RunInfo("simulated", header.kind, "", header, "completed", 0, "")
    return Evaluation(run, Verdict("neutral", "", ""), rows)


def gate(old: Draws, new: Draws, metric: MetricRecord) -> Judgement:
    sides = by_provider(values_of(evaluation_of(np.stack([old, new]), metric).rows, metric))
    return judge(sides["0"], sides["1"], metric, is_gate=True)


def table_leader(draws: Draws, metric: MetricRecord) -> bool:
    """Tell whether a table calls its leading row surely better than any other."""
    evaluation = evaluation_of(draws, metric)
    found = tables_of([(evaluation.run, evaluation.rows)], TableSettings())[0].leader()
    return found is not None and any(one.status == "improved" for one in found[1].values())
