"""Which policies and starts all sources share, and whether they are the same ones at all."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

from worldforge_host.compare.episodes import EpisodeRow, grouped, values_of
from worldforge_host.compare.pairing import starts_differ
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.core.ordering import natural_key
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.identity import first_change, provider_identity
from worldforge_host.log.origins import MetricRecord, ProviderRecord
from worldforge_host.sim_to_real.sources import Source

# The options of the episode loop that change what a policy does or scores, with their defaults.
_LOOP_OPTIONS = {"chunk_steps": None, "success": "last", "instruction": None}
_STEPS, _TERMINATED = MetricRecord("steps"), MetricRecord("terminated")


class Matched(NamedTuple):
    """`real` has the value of each policy and start that counts. `units` group the starts."""

    policies: list[str]
    starts: list[str]
    real: dict[tuple[str, str], float]
    units: dict[str, str]
    notes: list[str]
    gaps: list[str]

    def by_unit(self, starts: Sequence[str]) -> list[list[str]]:
        """Group starts that count as one sample, such as those from one recorded episode."""
        groups = grouped(starts, lambda one: (one in self.units, self.units.get(one, one)))
        return list(groups.values())


def match(real: Source, models: Sequence[Source], metric: MetricRecord) -> Matched:
    sources = [real, *models]
    for first, second in combinations(sources, 2):
        if obstacle := next(_obstacles(first, second), None):
            raise WorldForgeError(f"{second.name} does not match {first.name}: {obstacle}")

    values = dict(zip(real.rows, values_of([*real.rows.values()], metric), strict=True))
    numbers = {key: value.number for key, value in values.items() if value.number is not None}
    failed = {key[0] for key, value in values.items() if value.is_failed and key not in numbers}
    named = [source.policies for source in sources]
    shared = [policy for policy in named[0] if all(policy in names for names in named)]
    if not (policies := [policy for policy in shared if policy not in failed]):
        lists = "; ".join(f"{one.name} has {', '.join(one.policies) or 'none'}" for one in sources)
        why = "a real episode of every policy failed" if shared else "no policy is in all of them"
        raise WorldForgeError(f"{why}: {lists}")

    for source in sources:
        _check_spelling(source, shared)
    whole = {start for start in real.starts if all((one, start) in numbers for one in policies)}
    starts = sorted(whole.intersection(*(model.starts for model in models)), key=natural_key)
    has_both = len({source.header is None for source in sources}) > 1
    numbering = ["A file's start is the number of a run's episode, counted from 0."] * has_both
    if not starts:
        advice = numbering or ["Give runs the same --seed, and files the same starts."]
        raise WorldForgeError(f"no start is shared by all policies and sources. {advice[0]}")

    notes = []
    if others := sorted({policy for names in named for policy in names} - {*shared}):
        notes.append(f"Policies left out, as not every source has them: {', '.join(others)}.")
    if lost := len(real.starts) - len(starts):
        notes.append(
            f"Real starts left out of the ranking, as a policy or a model lacks them: {lost:,}."
        )
    if count := sum(value.is_failed for key, value in values.items() if key[0] in policies):
        notes.append(f"Real episodes that failed, and count as the worst value: {count:,}.")
    gaps = [source.gap for source in sources if source.gap]
    gaps += [
        f"{one} failed in a real episode, so it is left out" for one in shared if one in failed
    ]
    units = {key[1]: row.unit for one in sources for key, row in one.rows.items() if row.unit}
    return Matched(policies, starts, numbers, units, [*notes, *numbering], gaps)


def _check_spelling(source: Source, shared: Sequence[str]) -> None:
    """Refuse a likely typo: an unknown policy that has only the starts that a known one lacks."""
    keys = grouped(source.rows, lambda key: key[0])
    for stray, policy in product([name for name in keys if name not in shared], shared):
        if not (source.header or any((policy, start) in source.rows for _, start in keys[stray])):
            raise WorldForgeError(
                f"{source.origin}: line {source.rows[keys[stray][0]].number}: the policy {stray!r} "
                f"has only starts that {policy!r} lacks. Correct its name, or delete its rows"
            )


def _obstacles(first: Source, second: Source) -> Iterator[str]:
    """Yield the reasons why two runs cannot be matched. CSV files have no provenance to check."""
    if not (first.header and second.header):
        return
    was, now = (str(one.perturbation or "nothing") for one in (first.header, second.header))
    if was != now:
        yield f"it was perturbed by {now}, and the other by {was}"

    old, new = _start_settings(first.header), _start_settings(second.header)
    if change := first_change(
        *({key: one[key] for key in old if key in new} for one in (old, new))
    ):
        yield f"{change}, so their starts are not from one source"

    pairs = [(row, second.rows[key]) for key, row in first.rows.items() if key in second.rows]
    if count := sum(a.trial != b.trial or starts_differ(a.start, b.start) for a, b in pairs):
        yield (
            f"{count:,} of {len(pairs):,} episodes began from another start, "
            "so their starts are not from one source"
        )

    if change := first_change(_loop_options(first.header), _loop_options(second.header)):
        yield change
    for own in grouped(pairs, lambda pair: pair[0].scenario).values():
        sides = zip((first.name, second.name), zip(*own, strict=True), strict=True)
        yield from _unequal_time_limits(dict(sides))

    others = {provider.name: provider for provider in second.header.providers}
    for provider in first.header.providers:
        if other := others.get(provider.name):
            modules = provider.digests.keys() & other.digests.keys()
            if change := first_change(_identity(provider, modules), _identity(other, modules)):
                yield f"{provider.name} is another policy there, as {change}"


def _loop_options(header: EvaluationHeader) -> JSONDict:
    given = header.suite.options
    return {f"option {name}": given.get(name, usual) for name, usual in _LOOP_OPTIONS.items()}


def _unequal_time_limits(runs: Mapping[str, Sequence[EpisodeRow]]) -> Iterator[str]:
    """Go by the episodes, as a limit may be the environment's own and may never be reached."""
    longest = {name: max(row.reported(_STEPS) or 0 for row in runs[name]) for name in runs}
    shorter, longer = sorted(longest, key=longest.__getitem__)
    cut_at = {row.reported(_STEPS) for row in runs[shorter] if row.reported(_TERMINATED) == 0}
    if longest[shorter] in cut_at and longest[shorter] < longest[longer]:
        yield (
            f"{shorter} cuts episodes off after {longest[shorter]:,.0f} steps, and {longer} plays "
            f"up to {longest[longer]:,.0f}. Give both the same option max_steps"
        )


def _start_settings(header: EvaluationHeader) -> JSONDict:
    """Return what a run says of where its starts came from."""
    recordings = [file["digest"] for file in header.suite.files if file.get("option") == "dataset"]
    settings = {
        "scenario": ", ".join(sorted(scenario.name for scenario in header.suite.scenarios)),
        "seed": None if header.seeds else header.seed,
        "data set": recordings or None,
        "data set manifest": sorted(cited["sha256"] for cited in header.dataset_manifests) or None,
    }
    return {name: value for name, value in settings.items() if value is not None}


def _identity(provider: ProviderRecord, digest_names: set[str]) -> JSONDict:
    """Identify a policy by its attribute name and digests, whatever path its file was given by."""
    return {
        "function or class": (provider.target or "").rpartition(":")[2],
        **provider_identity(provider),
        **{name: provider.digests[name] for name in sorted(digest_names)},
    }
