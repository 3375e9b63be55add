"""How far world models rank policies as reality does, and the pairs of episodes behind that."""

import math
from collections.abc import Mapping, Sequence

import attrs

from worldforge_host.core.json_values import JSONDict
from worldforge_host.evidence.sources import RunSources
from worldforge_host.log.runs import Location
from worldforge_host.reading.comparisons import Pair
from worldforge_host.reading.episodes import episode_of
from worldforge_host.reports.outcome import Verdict
from worldforge_host.results.evaluation import Evaluation


@attrs.frozen
class Agreement:
    """Imagined runs against a real one. `report` is what `wf agreement --format json` prints.

    `pairs` has the real and the imagined episodes, by the imagined run's id and the policy. Those
    that differ most come first, after any whose imagined value is NaN because there is none.
    """

    verdict: Verdict
    report: JSONDict
    pairs: Mapping[tuple[str, str], Sequence[Pair]]


def agreement_of(workspace: Location, run_ids: Sequence[str], metric: str | None) -> Agreement:
    # These need NumPy, and the rest of reading starts without it.
    from worldforge_host.sim_to_real import formats, wording
    from worldforge_host.sim_to_real.projection import project_agreement
    from worldforge_host.sim_to_real.sources import open_source, sources_of

    with RunSources(workspace) as sources:
        opened = [open_source(run_id, sources) for run_id in run_ids]
    runs = {one.origin: one.content.run for one in opened if isinstance(one.content, Evaluation)}
    chosen, (real, *models) = sources_of(opened, metric)
    found = project_agreement(chosen, real, models)
    pairs = dict[tuple[str, str], list[Pair]]()
    for model in models:
        for policy in found.matched.policies:
            own = pairs[model.origin, policy] = []
            for key in ((policy, start) for start in found.matched.starts):
                if row := model.rows.get(key):
                    value = None if row.has_diverged else row.reported(chosen)
                    sides = (
                        episode_of(runs[real.origin], real.rows[key]),
                        episode_of(runs[model.origin], row),
                    )
                    own.append(
                        Pair(*sides, found.matched.real[key], math.nan if value is None else value)
                    )
            own.sort(
                key=lambda pair: -math.inf if math.isnan(pair.difference) else -abs(pair.difference)
            )
    return Agreement(wording.verdict_of(found, ()), formats.as_dict(found, ()), pairs)
