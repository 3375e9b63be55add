"""An agreement in each format. Every imagined figure stands beside the name of its model."""

from collections.abc import Sequence
from typing import NamedTuple

from worldforge_host.compare.estimates import Estimate
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.converter import to_stored
from worldforge_host.reports.phrases import declared, figure, span
from worldforge_host.reports.plots import Axis, axis_around
from worldforge_host.reports.templating import render
from worldforge_host.reports.text import csv_text, markdown_table, markdown_text
from worldforge_host.sim_to_real import wording
from worldforge_host.sim_to_real.gate import RequirementCheck
from worldforge_host.sim_to_real.prediction_powered import Combined
from worldforge_host.sim_to_real.projection import (
    AgreementResult,
    Figure,
    ModelAgreement,
    PolicyMeans,
)

_LEFT, _RIGHT, _BOTTOM, _TOP = 62, 342, 290, 10
_RANKING_HEADER = ["model", "status", "MMRV", "regret", "Pearson", "Spearman", "bias"]
_LEGEND = (
    "MMRV is the mean, over the policies, of the largest real difference that the model gets the "
    "wrong way round. Regret is what its first choice loses in reality. Bias is imagined minus "
    "real. Brackets hold 95 % intervals. A combined figure estimates the real mean from the real "
    "episodes and all imagined ones."
)


class Grid(NamedTuple):
    header: list[str]
    rows: list[list[str]]


class Scatter(NamedTuple):
    """Both axes have one range. A point has a policy, and the ends of its two intervals."""

    across: Axis
    up: Axis
    points: list[tuple[PolicyMeans, list[float], list[float]]]

    @property
    def label_heights(self) -> dict[str, float]:
        """Place each policy's name above its point or, if another name is there, below that."""
        placed: dict[str, tuple[float, float]] = {}
        for means, *_ in sorted(self.points, key=lambda point: -sum(point[0].limits)):
            x, y = self.across.at(means.real.value), self.up.at(sum(means.limits) / 2) - 5
            near = (height + 11 for other, height in placed.values() if abs(other - x) < 60)
            placed[means.policy] = x, max([y, *near])
        return {policy: height for policy, (_, height) in placed.items()}


def as_dict(agreement: AgreementResult, checks: Sequence[RequirementCheck]) -> JSONDict:
    verdict, leader = wording.verdict_of(agreement, checks), agreement.leader()
    return {
        "schema_version": 1,
        "answer": f"{verdict.headline}. {verdict.detail}",
        "metric": to_stored(agreement.metric),
        "real": {"name": agreement.real.name, "source": agreement.real.origin},
        "shared_starts": len(agreement.matched.starts),
        "unit_count": agreement.samples,
        "noise_floor": agreement.noise_floor,
        "best_model": leader[0].source.name if leader and not leader[1] else None,
        "models": [
            {
                **_model_dict(model),
                "policies": list(map(_policy_dict, model.policies)),
                "disagreements": [one._asdict() for one in model.disagreements],
            }
            for model in agreement.models
        ],
        "requirements": [
            check._asdict() | {"requirement": str(check.requirement), "passed": check.passed}
            for check in checks
        ],
        "notes": list(wording.notes(agreement)),
        "gaps": agreement.matched.gaps,
    }


def as_csv(agreement: AgreementResult) -> str:
    rows = [
        _flat(
            {"imagined_by": model.source.name, "metric": agreement.metric.name}
            | _policy_dict(policy)
            | _model_dict(model)
            | {"noise_floor": agreement.noise_floor}
        )
        for model in agreement.models
        for policy in model.policies
    ]
    return csv_text([*rows[0]], ([*row.values()] for row in rows))


def as_markdown(agreement: AgreementResult, checks: Sequence[RequirementCheck]) -> str:
    verdict = wording.verdict_of(agreement, checks)
    opening = (verdict.detail, *map(str, checks), *agreement.matched.gaps)
    parts = [f"# {markdown_text(verdict.headline)}", *map(markdown_text, opening)]
    if not agreement.obstacle:
        parts.append(markdown_table(*_ranking(agreement)))
    for model in agreement.models:
        title = markdown_text(f"Imagined by {model.source.name}")
        parts += [f"## {title}", markdown_table(*_policies(agreement, model))]
    closing = (*wording.notes(agreement), _caption(agreement))
    return "\n\n".join([*parts, *map(markdown_text, closing)])


def as_html(agreement: AgreementResult, checks: Sequence[RequirementCheck]) -> str:
    sections = [
        (model, _scatter(model), _policies(agreement, model), _disagreements(model))
        for model in agreement.models
    ]
    return render(
        "agreement.html",
        agreement=agreement,
        verdict=wording.verdict_of(agreement, checks),
        checks=checks,
        ranking=_ranking(agreement),
        sections=sections,
        notes=[*wording.notes(agreement), _caption(agreement)],
    )


def _model_dict(model: ModelAgreement) -> JSONDict:
    entry: JSONDict = {"imagined_by": model.source.name, "source": model.source.origin}
    entry["status"] = model.status
    for name, found in model.figures.items():
        entry |= {name: found.value, f"{name}_interval": found.interval}
    return entry


def _policy_dict(means: PolicyMeans) -> JSONDict:
    combined = means.combined if isinstance(means.combined, Combined) else None
    return {
        "policy": means.policy,
        "real": means.real.value,
        "real_interval": means.real.interval,
        "imagined": means.imagined and means.imagined.value,
        "imagined_interval": means.imagined and means.imagined.interval,
        "imagined_episodes": means.episodes,
        "failed_episodes": means.failed_in_all,
        "failed_on_shared_starts": means.failed,
        "combined": combined and combined.value,
        "combined_interval": combined and combined.interval,
        "lambda": combined and combined.weight,
        "real_episodes_saved": combined and combined.saved,
    }


def _flat(entry: JSONDict) -> JSONDict:
    flat: JSONDict = {}
    for key, value in entry.items():
        if key.endswith("_interval"):
            flat[f"{key}_low"], flat[f"{key}_high"] = value or (None, None)
        else:
            flat[key] = value
    return flat


def _caption(agreement: AgreementResult) -> str:
    metric, real = agreement.metric, agreement.real
    return (
        f"The metric is {metric.name} ({declared(metric)}), and the real episodes are those of "
        f"{real.name}. {_LEGEND}"
    )


def _ranking(agreement: AgreementResult) -> Grid:
    rows = [
        [model.source.name, model.status, *map(_shown, model.figures.values())]
        for model in agreement.models
    ]
    return Grid(_RANKING_HEADER, rows)


def _policies(agreement: AgreementResult, model: ModelAgreement) -> Grid:
    """List the really best policy first. A column that no policy has is left out."""
    name, rows = agreement.metric.name, []
    is_descending = bool(agreement.metric.higher_is_better)
    for means in sorted(model.policies, key=lambda one: one.real.value, reverse=is_descending):
        row = {"policy": means.policy, f"real {name}": _shown(means.real)}
        row[f"imagined {name}"] = (
            _shown(means.imagined) if means.imagined else f"n/a, within {span(means.limits)}"
        )
        if any(one.failed_in_all for one in model.policies):
            row["diverged or failed"] = f"{means.failed_in_all:,} of {means.episodes:,}"
        if isinstance(combined := means.combined, Combined):
            row[f"combined {name}"] = _shown(combined)
            row["real episodes saved"] = f"{100 * combined.saved:.0f} %"
        rows.append(row)
    header = [*max(rows, key=len)]
    return Grid(header, [[row.get(title, "n/a") for title in header] for row in rows])


def _shown(found: Figure | Estimate | Combined) -> str:
    return figure(found.value) + (f" ({span(found.interval)})" if found.interval else "")


def _disagreements(model: ModelAgreement) -> Grid:
    rows = [
        [one.policy, one.start, figure(one.real), figure(one.imagined)]
        for one in model.disagreements
    ]
    return Grid(["policy", "start", "real", "imagined"], rows)


def _scatter(model: ModelAgreement) -> Scatter:
    points = [
        (
            means,
            means.real.interval or [means.real.value] * 2,
            (means.imagined and means.imagined.interval) or means.limits,
        )
        for means in model.policies
    ]
    ends = [end for _, real, imagined in points for end in (*real, *imagined)]
    return Scatter(axis_around(ends, _LEFT, _RIGHT), axis_around(ends, _BOTTOM, _TOP), points)
