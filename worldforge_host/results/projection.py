"""An evaluation run as values: results, summaries, digests and provenance."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import attrs

from event_store import Row, StoredRun
from worldforge_host.core.ids import GENERATED_ID
from worldforge_host.core.json_values import JSONDict, canonical_json, digest_bytes, digest_json
from worldforge_host.log.converter import to_stored
from worldforge_host.log.events import RaceVerdict, RequirementVerdict, ScenarioOutcome
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.origins import MetricRecord, SuiteRecord
from worldforge_host.log.runs import RunInfo, outcomes_of
from worldforge_host.log.seeds import seed_of
from worldforge_host.reports.outcome import IMPROVED, INCONCLUSIVE, REGRESSED, Verdict
from worldforge_host.reports.provenance import Provenance, input_mappings_of, plugin_record
from worldforge_host.results.metric_values import SCORE, metric_named
from worldforge_host.results.pairing import PairedComparison, compare_providers
from worldforge_host.results.scenario_results import (
    Contrast,
    EpisodeRow,
    ProviderSummary,
    ScenarioResults,
    contrast,
    error_values_in,
    summarise,
)
from worldforge_host.results.summary import as_played, headline_of, imputed_values, requirements_of
from worldforge_host.suites.outcomes import EvaluationResult

_MOST_PICTURED = 40
_PICTURED_EPISODES = 2
_MOST_VIDEOS = 100


@attrs.frozen(slots=False)
class Evaluation:
    """`cells` holds every provider, scenario and episode that was planned, in that order.

    `pictures` holds the figures of each scenario's worst episodes, and `videos` the clips.
    """

    run: RunInfo[EvaluationHeader]
    verdict: Verdict
    cells: list[EpisodeRow]
    input_digest: str | None
    requirements: list[RequirementVerdict]
    race: RaceVerdict | None = None
    world_digest: str | None = None
    pictures: list[tuple[EpisodeRow, list[JSONDict]]] = attrs.Factory(list)
    videos: list[tuple[EpisodeRow, JSONDict]] = attrs.Factory(list)
    input_mappings: list[JSONDict] = attrs.Factory(list)

    @property
    def episodes(self) -> int:
        return self.run.header.episodes

    @cached_property
    def by_scenario(self) -> list[ScenarioResults]:
        starts = range(0, len(self.cells), self.episodes)
        groups = (self.cells[start : start + self.episodes] for start in starts)
        rows = [ScenarioResults(cells[0].provider, cells[0].scenario, cells) for cells in groups]
        imputed_values = [(metric, error_values_in(rows, metric)) for metric in self.suite.metrics]
        return [
            row._replace(
                if_error=[(metric, values.get(row.scenario)) for metric, values in imputed_values],
            )
            for row in rows
        ]

    @property
    def baseline(self) -> str:
        """The provider that the others are compared with."""
        return self.run.header.baseline or self.run.header.provider_names[0]

    @cached_property
    def rows_of(self) -> dict[str, list[ScenarioResults]]:
        """Each provider's scenarios, by its name."""
        return {rows[0].provider: rows for rows in self.by_provider()}

    @cached_property
    def contrasts(self) -> list[Contrast]:
        """Each other provider's scores against the baseline's, by scenario."""
        found = (
            contrast(*pair)
            for name, rows in self.rows_of.items()
            if name != self.baseline
            for pair in zip(self.rows_of[self.baseline], rows, strict=True)
        )
        return [item for item in found if item]

    @property
    def compared_metric(self) -> MetricRecord | None:
        """The metric that the run was told to compare by, or else its headline or score."""
        if name := (self.race and self.race.metric) or self.run.header.compared_metric:
            return metric_named(self.suite, name)
        return self.headline if self.suite.metrics else SCORE

    @cached_property
    def comparisons(self) -> list[PairedComparison]:
        """Each other provider against the baseline. A run that was cut short decides nothing."""
        metric, old = self.compared_metric, self.rows_of[self.baseline]
        if metric is None or metric.higher_is_better is None:
            return []
        if not (self.run.is_complete and (self.suite.metrics or self.episodes > 1)):
            return []
        others = (rows for name, rows in self.rows_of.items() if name != self.baseline)
        found = filter(None, (compare_providers(old, rows, metric, margin=0) for rows in others))
        return [_as_raced(one, self.race) if self.race else one for one in found]

    @property
    def suite(self) -> SuiteRecord:
        return self.run.header.suite

    @cached_property
    def results(self) -> list[EvaluationResult]:
        return [cell.result for cell in self.cells if cell.result is not None]

    @cached_property
    def summaries(self) -> list[ProviderSummary]:
        ordered = (self.rows_of[provider] for provider in sorted(self.rows_of))
        return [summarise(rows) for rows in ordered if any(row.results for row in rows)]

    @cached_property
    def provenance(self) -> Provenance:
        return Provenance.of(
            self.run,
            plugin_record("suite", self.suite.id, self.suite),
            suite_id=self.suite.id,
            suite_version=self.suite.suite_version,
            capabilities=self.suite.required_capabilities,
            input_digest=self.input_digest,
            input_mappings=self.input_mappings,
            episode_seeds=None if self.run.imported else self.episode_seeds,
            seed=None if self.run.imported or self.run.header.seeds else self.run.header.seed,
            result_digest=digest_json([result.to_dict() for result in self.results]),
            dataset_manifests=self.run.header.dataset_manifests,
            claim_boundary=self.suite.claim_boundary,
            metric_semantics=self.suite.metric_semantics,
        )

    @property
    def repeated_scenarios(self) -> list[str]:
        """Those in which, for every provider, all episodes came out the same."""
        rows = zip(*self.by_provider(), strict=True)
        return [row[0].scenario for row in rows if all(trials.repeats_itself for trials in row)]

    @property
    def unpictured_count(self) -> int:
        """How many pairs of provider and scenario have figures, and no place among `pictures`."""
        having = {(cell.provider, cell.scenario) for cell in self.cells if cell.origin}
        return len(having - {(cell.provider, cell.scenario) for cell, _ in self.pictures})

    @cached_property
    def headline(self) -> MetricRecord | None:
        """The first of the declared metrics that any episode reports."""
        return headline_of(self.suite, [result.metrics for result in self.results])

    @property
    def reported_metrics(self) -> dict[str, MetricRecord | None]:
        """Each metric that has a mean, with its declaration if it has one. Those come first."""
        reported = dict.fromkeys(name for summary in self.summaries for name in summary.metrics)
        declared = {metric.name: metric for metric in self.suite.metrics if metric.name in reported}
        return {**declared, **{name: None for name in reported if name not in declared}}

    @property
    def episode_seeds(self) -> dict[str, list[int | None]]:
        """By scenario. All providers get the same, and an imported report may state none."""
        return {row.scenario: [cell.seed for cell in row.cells] for row in self.by_provider()[0]}

    def merit(self, cell: EpisodeRow) -> float:
        """Return a key that sorts episodes from worst to best, by the headline or the score."""
        if cell.result is None or self.headline is None:
            return (cell.result and cell.result.score) or 0.0
        value: float | None = cell.result.metrics.get(self.headline.name)
        if value is None:
            return -math.inf
        return value if self.headline.higher_is_better else -value

    def in_state(self, *states: str) -> list[EpisodeRow]:
        return [cell for cell in self.cells if cell.state in states]

    def by_provider(self) -> list[list[ScenarioResults]]:
        width = len(self.suite.scenarios)
        return [
            self.by_scenario[start : start + width]
            for start in range(0, len(self.by_scenario), width)
        ]


def project_evaluation(run: StoredRun, verdict: Verdict) -> Evaluation:
    info, race = as_played(run)
    suite, episodes = info.header.suite, info.header.episodes
    cells = {
        (provider.name, position, number): EpisodeRow(
            provider.name,
            scenario.name,
            scenario.description,
            number if episodes > 1 else None,
            seed=None if info.imported else seed_of(info.header, scenario.name, number),
        )
        for provider in info.header.providers
        for position, scenario in enumerate(suite.scenarios)
        for number in range(episodes)
    }
    outcomes = list(outcomes_of(run))
    missing = imputed_values(suite, [outcome.metrics for outcome, _ in outcomes])
    for outcome, row in outcomes:
        if missing and outcome.phase != "error":
            outcome = attrs.evolve(outcome, metrics=missing | outcome.metrics)
        key = outcome.provider, outcome.index, outcome.episode
        cells[key] = _finished(cells[key], suite, outcome, row)
    if info.imported:
        digest = info.imported.provenance["input_digest"]
        start = None
    else:
        world = run.document(run.start, "world")
        start = world_digest(world) if world else None
        digest = _input_digest(info.header, world)
    requirements = requirements_of(run, info.header)
    evaluation = Evaluation(info, verdict, list(cells.values()), digest, requirements, race, start)
    evaluation.input_mappings.extend(input_mappings_of(run))
    for cell in pictured(evaluation):
        evaluation.pictures.append((cell, run.document(event_at(run, cell.origin), "figures")))
    filmed = [cell for cell in evaluation.cells if cell.video_origin]
    for cell in _worst_of_each_first(evaluation, filmed)[:_MOST_VIDEOS]:
        evaluation.videos.append((cell, run.document(event_at(run, cell.video_origin), "video")))
    return evaluation


def _worst_of_each_first(evaluation: Evaluation, cells: list[EpisodeRow]) -> list[EpisodeRow]:
    """Take the worst episode of each provider and scenario, then the second worst, and so on."""
    ranks: dict[tuple[str, str], Iterator[int]] = defaultdict(itertools.count)
    worst_first = sorted(cells, key=evaluation.merit)
    return sorted(worst_first, key=lambda cell: next(ranks[cell.provider, cell.scenario]))


def _as_raced(judged: PairedComparison, race: RaceVerdict) -> PairedComparison:
    """A run that stops when it is ahead voids an ordinary interval, so its own test decides."""
    status = {judged.provider: IMPROVED, judged.baseline: REGRESSED}.get(race.provider or "")
    remark = (
        "the run stopped as soon as that was sure at 95 %, which tends to overstate the difference"
        if status
        else "neither was surely better by the last episode"
    )
    found = judged.found._replace(interval=None, worse_scenarios=[])
    return judged._replace(found=found).overruled(status or INCONCLUSIVE, remark)


def pictured(evaluation: Evaluation) -> list[EpisodeRow]:
    """Choose by scenario and then provider: the worst episode of each, or two if they are few."""
    having = [
        sorted(
            (cell for cell in trials.cells if cell.origin),
            key=evaluation.merit,
        )
        for row in zip(*evaluation.by_provider(), strict=True)
        for trials in row
    ]
    per_scenario = _PICTURED_EPISODES if sum(map(bool, having)) <= 4 else 1
    chosen = [cell for cells in having for cell in cells[:per_scenario]]
    failures_first = sorted(range(len(chosen)), key=lambda place: chosen[place].state == "passed")
    return [chosen[place] for place in sorted(failures_first[:_MOST_PICTURED])]


def event_at(run: StoredRun, origin: tuple[str, int] | None) -> Row:
    assert origin is not None
    return next(run.sibling(origin[0]).events("seq = ?", origin[1]))


def _finished(
    cell: EpisodeRow, suite: SuiteRecord, outcome: ScenarioOutcome, row: Row
) -> EpisodeRow:
    error = None
    if outcome.phase == "error":
        error = ": ".join(filter(None, (outcome.error_type, outcome.message)))
    result = EvaluationResult(
        suite.id,
        suite.name,
        cell.scenario,
        cell.provider,
        outcome.score,
        outcome.passed,
        outcome.metrics,
        error=error,
        episode=cell.episode,
        seed=outcome.seed if suite.metrics else None,
    )
    return cell._replace(
        result=result,
        seed=cell.seed if outcome.seed is None else outcome.seed,
        error_source=outcome.error_source,
        positions=outcome.positions or (),
        duration_ms=outcome.duration_ms,
        origin=(row.run_id, row.seq) if "figures" in row.blobs() else None,
        video_origin=(row.run_id, row.seq) if "video" in row.blobs() else None,
    )


def _input_digest(header: EvaluationHeader, world: JSONDict | None) -> str:
    """Digest the work that was asked for, and not who was asked to do it."""
    suite = header.suite
    inputs: JSONDict = {
        "suite_id": suite.id,
        "suite": suite.name,
        "scenarios": list(map(to_stored, suite.scenarios)),
        "options": suite.options,
        "world": world and world_digest(world),
        "seed": header.seed,
        "episodes": header.episodes,
        "dataset_manifests": sorted(cited["sha256"] for cited in header.dataset_manifests),
    }
    if header.seeds:
        inputs["seeds"] = header.seeds
    if header.hidden_paths:
        inputs["hidden_paths"] = header.hidden_paths
    if suite.files:
        inputs["files"] = [[file.get("option"), file["digest"]] for file in suite.files]
    return digest_json(inputs)


def world_digest(world: JSONDict) -> str:
    """Two scripts that build the same world get other random ids, and must get the same digest."""
    scene: dict[str, Any] = world["scene"]
    ordered = {
        **world,
        "provider": None,
        "scene": {**scene, "objects": list(scene["objects"].items())},
    }
    numbers: dict[str, int] = defaultdict(itertools.count().__next__)
    text = GENERATED_ID.sub(lambda found: f"#{numbers[found[0]]}", canonical_json(ordered))
    return digest_bytes(text.encode())
