"""`wf render`"""

from pathlib import Path
from typing import Annotated

import typer

from event_store import LogReader
from worldforge_host.cli import console, options
from worldforge_host.log.headers import EvaluationHeader
from worldforge_host.log.runs import checked_run, locate_run, run_with_calls
from worldforge_host.running.recorded_runs import Overrides
from worldforge_host.running.render import EpisodeChoice, render_episode


def render(
    run: options.Run,
    output: Annotated[Path, typer.Option(metavar="FILE", help="The .mp4 or .gif to write.")],
    episode: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The episode's number, from 0.")
    ] = None,
    provider: Annotated[
        str | None,
        typer.Option("--provider", "--policy", metavar="NAME", help="Its name in the report."),
    ] = None,
    scenario: Annotated[str | None, typer.Option(metavar="NAME", help="Such as a task.")] = None,
    suite: options.SuiteAgain = None,
    settings: options.Options = None,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Make a video of an episode by replaying its logged actions. No policy is loaded.

    If several episodes match, it renders the first failure, or else the first episode.
    """
    console.reserve_stdout()
    place, name = locate_run(run, workspace)
    with LogReader(place.log) as log:
        stored = run_with_calls(log, checked_run(log, name, EvaluationHeader.kind))
        logged = EpisodeChoice(provider, scenario, episode).find(stored)
        file = output.absolute()
        given = Overrides(suite, settings or ()).entering(stored, console.say)
        steps = render_episode(stored, logged, given, file)
    console.result(
        f"{output}: {logged.provider} in {logged.scenario}, episode {logged.episode}, {steps} steps"
    )
