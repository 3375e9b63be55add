"""Chooses a run's episodes, and checks that together they make one data set."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from event_store import LogReader, StoredRun
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.core.workspace import Workspace
from worldforge_host.exporting.trajectories import Trajectory, naming, trajectory_of
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.runs import attempts_of, check_kind, find_run, header_of, run_with_calls
from worldforge_host.reading import Episode, LargeArray, Log

_REDACTED = """kind IN ('provider.call', 'episode.steps') AND payload LIKE '%"redacted":[%'"""


class ExportFilter(NamedTuple):
    """Which episodes to export. `imagined` and `perturbed` allow a run of that kind."""

    provider: str | None = None
    scenario: str | None = None
    successes: bool = False
    imagined: bool = False
    perturbed: bool = False


class ColumnForm(NamedTuple):
    """The shape of a column's rows, a type that holds them all, and the characters of its text."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    characters: frozenset[str]


class ChosenEpisodes:
    """The chosen episodes. Each is read once to check it, and again when a writer asks for it.

    `left_out` says which episodes are missing, and why. `action_space` is `None` if theirs differ.
    """

    def __init__(self, workspace: Workspace, name: str, choice: ExportFilter) -> None:
        with LogReader(workspace.log) as log:
            run_id = find_run(log, name, EvaluationHeader.kind)
            self._run, stored = Log(workspace.root).run(run_id), log.run(run_id)
            check_kind(stored, EvaluationHeader.kind)
            header = header_of(stored, EvaluationHeader)
            self.caveat = _caveat(header, choice)
            self._episodes, self.left_out = _chosen(self._run.episodes, header, choice)
            for run in {one.run_id: one for one in (stored, run_with_calls(log, stored))}.values():
                _refuse_redacted(run, self._episodes)
        suite = header.suite
        is_known = "instruction" not in suite.redacted_options
        self._instruction = suite.options.get("instruction") if is_known else None
        self.provider = self._episodes[0].provider
        self.forms: dict[str, ColumnForm] = {}
        self.has_final, self.step_count = True, 0
        self.action_space: JSONDict | None = None
        self._listed: list[JSONDict] = []
        self.each(self._check)
        chosen = "Successful episodes" if choice.successes else "Episodes"
        caveat = self.caveat and f", {self.caveat}"
        self.provenance: JSONDict = {
            "description": f"{chosen} of {self.provider} in run {run_id}{caveat}.",
            "run_id": run_id,
            "log_head": self._run.entry.head,
            "provider": self.provider,
            "imagined_by": header.imagined_by,
            "perturbed_by": header.perturbation and str(header.perturbation),
            "left_out": self.left_out,
            "episodes": self._listed,
        }

    def __len__(self) -> int:
        return len(self._episodes)

    def each(self, take: Callable[[Trajectory], object]) -> None:
        """Hand over the episodes in order, with one in memory at a time."""
        for episode in self._episodes:
            with naming(episode):
                take(trajectory_of(episode, self._run.recording(episode), self._instruction))

    def _check(self, trajectory: Trajectory) -> None:
        episode, steps, columns, final, instruction = trajectory
        if self.forms and self.forms.keys() != columns.keys():
            raise WorldForgeError(
                f"it has {', '.join(columns)}, and earlier episodes {', '.join(self.forms)}. "
                "Choose a --scenario"
            )
        for key, rows in columns.items():
            last = [final[key]] if key in final else []
            self.forms[key] = _form_of(key, [*rows, *last], self.forms.get(key))
        is_shared = not self._listed or self.action_space == steps.action_space
        self.action_space = steps.action_space if is_shared else None
        self.has_final &= bool(final)
        self.step_count += len(steps)
        self._listed.append(
            {
                "scenario": episode.scenario,
                "episode": episode.number,
                "seed": episode.seed,
                "steps": len(steps),
                "success": _success_of(episode),
                "instruction": instruction,
            }
        )


def _caveat(header: EvaluationHeader, choice: ExportFilter) -> str:
    """Say how the episodes differ from clean, real ones. The user must have allowed that."""
    if header.suite.id == "imitation":
        raise WorldForgeError(
            "the suite imitation never carries out an action, so it has no episodes to export. "
            "Evaluate the policy with --env"
        )
    causes = {"imagined": header.imagined_by, "perturbed": header.perturbation}
    caveat = " and ".join(f"{kind} by {cause}" for kind, cause in causes.items() if cause)
    if flags := [f"--{kind}" for kind in causes if causes[kind] and not getattr(choice, kind)]:
        raise WorldForgeError(
            f"the run's episodes were {caveat}. Give {' '.join(flags)} to export them as such"
        )
    return caveat


def _chosen(
    episodes: list[Episode], header: EvaluationHeader, choice: ExportFilter
) -> tuple[list[Episode], list[str]]:
    for label in ("provider", "scenario"):
        known = list(dict.fromkeys(getattr(episode, label) for episode in episodes))
        wanted = getattr(choice, label)
        if wanted not in (None, *known) or (label == "provider" and known[1:] and not wanted):
            raise WorldForgeError(f"--{label} must be one of the run's: {', '.join(known)}")
        episodes = [one for one in episodes if wanted in (None, getattr(one, label))]
    faults = {"unfinished": "did not finish", "error": "ended in an error"}
    whole, lost = [], dict[str, list[str]]()
    for episode in episodes:
        # Its last step repeats an observation in place of the model's answer.
        has_diverged = header.imagined_by and episode.metrics.get("diverged")
        if fault := "diverged" if has_diverged else faults.get(episode.state):
            lost.setdefault(f"of {episode.scenario} that {fault}", []).append(str(episode.number))
        else:
            whole.append(episode)
    left_out = [f"the episodes {why}: {', '.join(numbers)}" for why, numbers in lost.items()]
    if not whole:
        raise WorldForgeError(f"nothing to export: there are only {'; '.join(left_out)}")
    if choice.successes and not any(map(_success_of, whole)):
        is_reported = any(_success_of(episode) is not None for episode in whole)
        why = "no episode succeeded" if is_reported else "the run reports no success"
        raise WorldForgeError(f"{why}, so leave out --successes")
    return list(filter(_success_of, whole)) if choice.successes else whole, left_out


def _success_of(episode: Episode) -> bool | None:
    if (success := episode.metrics.get("success")) is not None:
        return bool(success == 1)
    return {"passed": True, "failed": False}.get(episode.state)


def _refuse_redacted(run: StoredRun, episodes: Sequence[Episode]) -> None:
    """Go by the events' own flag, as a URL loses its password without a trace."""
    chosen = {(episode.provider, episode.scenario) for episode in episodes}
    for row in (row for attempt in attempts_of(run) for row in attempt.events(_REDACTED)):
        is_exported = any(map(row.is_redacted, ("request", "observations", "actions")))
        if is_exported and (row.provider, row.scenario) in chosen:
            raise WorldForgeError(
                f"event {row.seq} of run {row.run_id} was redacted, so the log does not hold what "
                "the policy saw or did. Evaluate again without secrets, or keys such as password, "
                "in the observations, actions and instruction"
            )


def _form_of(key: str, rows: Sequence[Any], earlier: ColumnForm | None) -> ColumnForm:
    try:
        arrays = [row if isinstance(row, LargeArray) else np.asarray(row) for row in rows]
    except ValueError:
        raise WorldForgeError(f"{key} holds lists of unequal length") from None
    forms = {(array.shape, np.dtype(array.dtype)) for array in arrays}
    shapes, dtypes = zip(*forms, *([earlier[:2]] if earlier else []), strict=True)
    if len(set(shapes)) > 1:
        raise WorldForgeError(
            f"{key} has the shapes {' and '.join(map(str, sorted(set(shapes))))}, and a data set "
            "takes one. If they belong to different scenarios, choose a --scenario"
        )
    is_text = all(isinstance(row, str) for row in rows)
    if not {dtype.kind for dtype in dtypes} <= set("U" if is_text else "biuf"):
        raise WorldForgeError(f"{key} must hold either real numbers or one text at every step")
    characters = frozenset("".join(rows) if is_text else "")
    characters |= earlier.characters if earlier else characters
    return ColumnForm(shapes[0], np.result_type(*dtypes), characters)
