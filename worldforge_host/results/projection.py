"""Reads an evaluation from the log, with the figures and videos that its report will show."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from event_store import Row, StoredRun
from worldforge_host.compare.episodes import EpisodeRow, grouped
from worldforge_host.reports.outcome import Verdict
from worldforge_host.reports.provenance import input_mappings_of
from worldforge_host.results.digests import input_digest, world_digest
from worldforge_host.results.episodes import planned_rows
from worldforge_host.results.evaluation import Evaluation
from worldforge_host.results.summary import PlayedRun

_MOST_PICTURED = 40
_PICTURED_EPISODES = 2
_MOST_VIDEOS = 100


def project_evaluation(played: PlayedRun, verdict: Verdict) -> Evaluation:
    run, info = played.stored, played.info
    world = None if info.imported else run.document(run.start, "world")
    stated = info.imported and info.imported.provenance
    evaluation = Evaluation(
        info,
        verdict,
        planned_rows(info.header, played.rows),
        stated["input_digest"] if stated else input_digest(info.header, world),
        played.requirements,
        played.race,
        world and world_digest(world),
        input_mappings=input_mappings_of(run),
    )
    for row in _pictured(evaluation):
        evaluation.pictures.append((row, run.document(event_of(run, row), "figures")))
    for row in _worst_of_each_first(evaluation.with_blob("video"))[:_MOST_VIDEOS]:
        evaluation.videos.append((row, run.document(event_of(run, row), "video")))
    return evaluation


def event_of(run: StoredRun, row: EpisodeRow) -> Row:
    run_id, seq = row.event
    return next(run.sibling(run_id).events("seq = ?", seq))


def _worst_of_each_first(worst_first: list[EpisodeRow]) -> list[EpisodeRow]:
    """Take the worst episode of each provider and scenario, then the second worst, and so on."""
    ranks: dict[tuple[str, str], Iterator[int]] = defaultdict(itertools.count)
    return sorted(worst_first, key=lambda row: next(ranks[row.provider, row.scenario]))


def _pictured(evaluation: Evaluation) -> list[EpisodeRow]:
    """Choose by scenario and then provider: the worst episode of each, or two if they are few."""
    having = grouped(evaluation.with_blob("figures"), lambda row: (row.scenario, row.provider))
    each = _PICTURED_EPISODES if len(having) <= 4 else 1
    keys = itertools.product(evaluation.scenarios, evaluation.providers)
    chosen = [row for key in keys for row in having.get(key, [])[:each]]
    failures_first = sorted(range(len(chosen)), key=lambda place: chosen[place].state == "passed")
    return [chosen[place] for place in sorted(failures_first[:_MOST_PICTURED])]
