"""An agreement in words: the answer first, and then what could change its reading."""

from collections.abc import Iterator, Sequence
from itertools import permutations

from worldforge_host.compare.episodes import grouped
from worldforge_host.reports.outcome import Verdict
from worldforge_host.reports.phrases import figure, span
from worldforge_host.sim_to_real.gate import RequirementCheck
from worldforge_host.sim_to_real.projection import (
    AGREES,
    DISAGREES,
    LEAST_STARTS,
    AgreementResult,
    ModelAgreement,
)
from worldforge_host.sim_to_real.ranking import is_above


def verdict_of(agreement: AgreementResult, checks: Sequence[RequirementCheck]) -> Verdict:
    if agreement.obstacle:
        reason = f"{agreement.obstacle[0].upper()}{agreement.obstacle[1:]}."
        verdict = Verdict("neutral", "The ranking cannot be judged", reason)
    elif leader := agreement.leader():
        verdict = _of_several(agreement, *leader)
    else:
        verdict = verdict_on(agreement, agreement.models[0])
    if any(check.failed for check in checks):
        return verdict._replace(
            state="failed", detail=f"{verdict.detail} A requirement is not met."
        )
    if not all(check.passed for check in checks):
        detail = f"{verdict.detail} A requirement is not surely met."
        return verdict._replace(state="unfinished", detail=detail)
    return verdict._replace(state="unfinished") if agreement.matched.gaps else verdict


def verdict_on(agreement: AgreementResult, model: ModelAgreement) -> Verdict:
    name, mmrv, detail = model.source.name, model.figures["mmrv"], _evidence(agreement, model)
    if model.status == AGREES:
        how = "nearly as" if mmrv.value else "as"
        return Verdict("passed", f"{name} ranks the policies {how} reality does", detail)
    if model.status == DISAGREES:
        return Verdict("failed", f"{name} does not rank the policies as reality does", detail)
    headline = f"It is not sure whether {name} ranks the policies as reality does"
    if mmrv.value == 0:
        headline = f"{name} ranks the policies as reality does on these starts, but not surely"
    advice = "More real starts would tell."
    if not mmrv.interval:
        advice = f"A verdict takes {LEAST_STARTS} independent starts."
    return Verdict("unfinished", headline, f"{detail} {advice}")


def notes(agreement: AgreementResult) -> Iterator[str]:
    for model in agreement.models:
        lacking = [one for one in model.policies if isinstance(one.combined, str)]
        for reason, own in grouped(lacking, lambda one: one.combined).items():
            names = ", ".join(one.policy for one in own)
            whose = f" of {names}" if len(own) < len(model.policies) else ""
            yield f"{model.source.name} gives no combined estimate{whose}: {reason}."
    yield from agreement.matched.notes


def _of_several(
    agreement: AgreementResult, best: ModelAgreement, close: Sequence[ModelAgreement]
) -> Verdict:
    own, name = verdict_on(agreement, best), best.source.name
    detail = f"{own.headline}. {own.detail}"
    if not close:
        lead = f"{name} has surely the lowest MMRV of the {len(agreement.models)} models."
        return Verdict(own.state, f"{name} is the best simulator", f"{lead} {detail}")
    rivals = ", ".join(model.source.name for model in close)
    lead = f"By MMRV, {name} comes first, but is not surely better than {rivals}."
    return Verdict("neutral", "No model is surely the best simulator", f"{lead} {detail}")


def _evidence(agreement: AgreementResult, model: ModelAgreement) -> str:
    pairs = [
        bool(is_above(higher.limits[0], lower.limits[1]))
        for higher, lower in permutations(model.policies, 2)
        if is_above(higher.real.value, lower.real.value)
    ]
    mmrv, metric = model.figures["mmrv"], agreement.metric.name
    interval = f" (95 % interval {span(mmrv.interval)})" if mmrv.interval else ""
    floor = agreement.noise_floor
    sentences = [
        f"On {len(agreement.matched.starts):,} shared starts, it orders {sum(pairs):,} of "
        f"{len(pairs):,} pairs of policies as their real {metric} does.",
        f"Its mean maximum rank violation (MMRV) is {figure(mmrv.value)}{interval}"
        + ("." if floor is None else f", and that of reality against itself is {figure(floor)}."),
    ]
    if loss := model.figures["regret"].value:
        sentences.append(f"Choosing a policy by it can cost {figure(loss)} of real {metric}.")
    if failed := sum(policy.failed_in_all for policy in model.policies):
        episodes = sum(policy.episodes for policy in model.policies)
        shared = sum(policy.failed for policy in model.policies)
        sentences.append(
            f"{failed:,} of its {episodes:,} imagined episodes diverged or failed, {shared:,} of "
            f"them on shared starts{', so these figures are the worst case' if shared else ''}."
        )
    return " ".join(sentences)
