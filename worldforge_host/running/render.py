"""Renders a logged episode as a video, by running its suite again with the logged actions."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import attrs

from event_store import EventBuffer, StoredRun
from worldforge_host.core.errors import MismatchError, WorldForgeError
from worldforge_host.core.files import replacing
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.events import ScenarioOutcome
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.runs import header_of, outcomes_of
from worldforge_host.results.episodes import implied_metrics
from worldforge_host.running.episodes import (
    EpisodeRunner,
    EpisodeStart,
    PlannedEpisode,
    planned_wave,
)
from worldforge_host.running.recorded_runs import Overrides
from worldforge_host.running.rescore import played_back
from worldforge_host.suites.videos import (
    NOTHING_TO_FILM,
    FileCamera,
    VideoFormat,
    is_failure,
    prepare_video,
)

_FORMATS: dict[str, VideoFormat] = {".mp4": "mp4", ".gif": "gif"}


class EpisodeChoice(NamedTuple):
    """The user's filter for the episode to render. `None` matches any value."""

    provider: str | None = None
    scenario: str | None = None
    episode: int | None = None

    def find(self, run: StoredRun) -> ScenarioOutcome:
        """Return the first failure that fits, or else the first episode that does."""
        fitting = [outcome for outcome, _ in outcomes_of(run)]
        if not fitting:
            raise WorldForgeError(f"run {run.run_id} has no finished episode")
        # Workers finish in any order.
        header = header_of(run, EvaluationHeader)
        providers = header.provider_names
        implied = implied_metrics(header, [one.metrics for one in fitting])
        fitting.sort(key=lambda one: (providers.index(one.provider), one.index, one.episode))
        for label, wanted in self._asdict().items():
            known = list(dict.fromkeys(getattr(outcome, label) for outcome in fitting))
            if wanted is not None and wanted not in known:
                listed = ", ".join(map(str, known if len(known) <= 12 else [*known[:11], "..."]))
                raise WorldForgeError(
                    f"run {run.run_id} has no finished {label} {wanted!r}. It has: {listed}"
                )
            fitting = [one for one in fitting if wanted in (None, getattr(one, label))]
        completed = ((one, attrs.evolve(one, metrics=implied | one.metrics)) for one in fitting)
        return next((one for one, whole in completed if is_failure(whole)), fitting[0])


def render_episode(run: StoredRun, logged: ScenarioOutcome, given: Overrides, output: Path) -> int:
    """Write the video, and return its number of steps. Nothing is logged.

    Raise `MismatchError`, and write nothing, unless the replay matches the logged episode.
    """
    if (video_format := _FORMATS.get(output.suffix.lower())) is None:
        raise WorldForgeError(f"the output must end in {' or '.join(_FORMATS)}, not {output.name}")
    prepare_video()
    header, setup = header_of(run, EvaluationHeader), played_back(run, run, given)
    session, plan = setup.session, setup.plan().narrowed()
    definition = plan.suite
    with closing(definition), replacing(output) as partial, partial.open("wb") as file:
        names = [session.journal.redactor.text(one.name) for one in definition.scenarios]
        if logged.scenario not in names:
            raise MismatchError(f"the suite has no scenario {logged.scenario!r} any more")
        position = names.index(logged.scenario)
        name = definition.scenarios[position].name
        runner = EpisodeRunner(session, definition, EpisodeStart(header, plan.world))
        unlogged = EventBuffer(run.run_id, session.journal.redactor)
        with closing(FileCamera(file, video_format)) as camera:
            episode = PlannedEpisode(logged.provider, position, name, logged.episode)
            outcomes = runner.run(unlogged, planned_wave(header, episode), {episode.number: camera})
        replayed = next(one for one in outcomes if one.episode == logged.episode)
        if (advice := header.how_to_keep_arrays) and advice in (replayed.message or ""):
            raise WorldForgeError(f"the episode cannot be replayed{advice}")
        _require_same(logged, replayed)
        if camera.problem or camera.steps < 0:
            raise WorldForgeError(f"no video: {camera.problem or NOTHING_TO_FILM}")
    return camera.steps


def _require_same(logged: ScenarioOutcome, replayed: ScenarioOutcome) -> None:
    """Raise if the outcomes differ. Playback has already compared the policy's observations."""
    before, now = _measurements(logged), _measurements(replayed)
    # A later version of the suite may measure more.
    now = {name: value for name, value in now.items() if name in before or logged.error_source}
    if replayed.error_source not in (None, logged.error_source):
        reason = replayed.message
    elif changed := [name for name in before | now if before.get(name) != now.get(name)]:
        reason = f"its {changed[0]} was {before.get(changed[0])}, and is now {now.get(changed[0])}"
    else:
        return
    raise MismatchError(
        f"the episode does not come out as it was logged, so a video would show another: {reason}"
    )


def _measurements(outcome: ScenarioOutcome) -> JSONDict:
    values = {**outcome.metrics, "score": outcome.score}
    numbers = {name: value for name, value in values.items() if isinstance(value, int | float)}
    return {"state": outcome.phase, **numbers}
