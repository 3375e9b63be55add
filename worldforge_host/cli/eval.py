"""`wf eval`"""

from contextlib import closing
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from worldforge_host.cli import console, options
from worldforge_host.cli.choices import ProviderFlags, refuse_check_if_measured
from worldforge_host.cli.config import load_config, with_config
from worldforge_host.cli.running import run_and_report, write_report
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.log.labels import Labels
from worldforge_host.plugins.selection import Selection
from worldforge_host.providers.session import Session
from worldforge_host.reports.file_formats import format_of
from worldforge_host.reports.outcome import ExitCode
from worldforge_host.running.settings import EvaluationSettings
from worldforge_host.running.setup import EvaluationSetup, SourceFlags, WorkerFlags


class RecordMode(StrEnum):
    FULL = "full"
    DIGESTS = "digests"


class VideoMode(StrEnum):
    FAILURES = "failures"
    ALL = "all"


def evaluate(
    context: typer.Context,
    suite: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="A name, module:attr or file.py:attr. Default: prediction for a world model; "
            "control for a policy, or imitation with --dataset; imagined for both; else physics.",
        ),
    ] = None,
    environment: options.Environment = None,
    dataset: options.Dataset = None,
    policies: options.Policies = None,
    models: options.Models = None,
    providers: options.Providers = None,
    settings: options.Options = None,
    report_format: Annotated[options.EvaluationFormat | None, options.FORMAT_BY_SUFFIX] = None,
    output: options.Output = None,
    workspace: options.WorkspaceFlag = None,
    dataset_manifest: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A dataset manifest to check and cite. Repeatable."),
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, metavar="N", help="Each episode's seed derives from this.")
    ] = 0,
    episodes: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Trials of each scenario. Default: the suite's."),
    ] = None,
    seeds: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="Exactly these seeds, one for each episode: 0-49,1000."),
    ] = None,
    requirements: options.Requirements = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Compare the others with this one. Default: the first."),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Compare providers by this. Default: the headline."),
    ] = None,
    until_decided: Annotated[
        bool,
        typer.Option(
            "--until-decided", help="Stop once one of two providers is better, or at --episodes."
        ),
    ] = False,
    unpaired: options.Unpaired = False,
    num_envs: Annotated[
        int,
        typer.Option(min=1, metavar="N", help="Play so many episodes side by side, by act_batch."),
    ] = 1,
    shard: Annotated[
        str | None,
        typer.Option(metavar="I/N", help="Play part I of N, counted from 0, for `wf runs merge`."),
    ] = None,
    workers: options.Workers = None,
    executor: options.ExecutorName = None,
    scheduler: options.Scheduler = None,
    record: Annotated[
        RecordMode | None,
        typer.Option(
            help="Keep large arrays, such as frames, or only their digests. Default: full; for "
            "mpc, digests."
        ),
    ] = None,
    video: Annotated[
        VideoMode | None, typer.Option(help="Film these episodes, for the log and the HTML report.")
    ] = None,
    pythons: options.Pythons = None,
    timeout: options.Timeout = None,
    load_timeout: options.LoadTimeout = None,
    check: options.Check = False,
    state_dir: options.StateDir = None,
    checkpoints: Annotated[
        str | None,
        typer.Option(
            metavar="PATTERN", help="Evaluate each match of, say, 'runs/s{seed}/{step}.pt'."
        ),
    ] = None,
    swept: Annotated[
        list[str] | None,
        typer.Option(
            "--sweep",
            metavar="NAME.KEY=A,B",
            help="Make a run for each value of an option. Several make a grid.",
        ),
    ] = None,
    perturbed: Annotated[
        list[str] | None,
        typer.Option(
            "--perturb",
            metavar="FACTOR=A,B",
            help="Make a run for each level, and a clean one. The factors are delay, "
            "observation_noise, pixel_noise, dropped_frames, sticky_actions, action_noise, "
            "action_gain, blank and file.py:function. Repeatable.",
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Make a sweep's finished runs again, too.")
    ] = False,
    name: options.Name = None,
    tags: options.Tags = None,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            callback=load_config,
            is_eager=True,
            help="A TOML file of these flags, which any flag overrides.",
        ),
    ] = None,
) -> None:
    """Run a suite on providers, log every call, and print the report.

    With --workspace, also write the run directory <workspace>/runs/<run-id>.
    """
    console.reserve_stdout()
    settings = with_config(context, "settings", settings)
    swept = with_config(context, "swept", swept)
    perturbed = with_config(context, "perturbed", perturbed)
    is_sweep = checkpoints is not None or swept or perturbed
    offered = [one for one in options.EvaluationFormat if not (is_sweep and one == "junit")]
    file_format = format_of(output, report_format, offered)
    if output:
        console.require_free(output, [config, Path(dataset or ""), *(dataset_manifest or ())])
        output = output.absolute()  # A plugin may change the working directory.
    labels = Labels.from_flags(name, with_config(context, "tags", tags))
    run_settings = EvaluationSettings(
        seed=seed,
        episodes=episodes,
        seeds=seeds,
        require=requirements,
        baseline=baseline,
        metric=metric,
        until_decided=until_decided,
        unpaired=unpaired,
        num_envs=num_envs,
        shard=shard,
        record=record,
        video=video,
        dataset_manifests=dataset_manifest,
    )
    new_session = partial(
        Session, workspace, state_dir=state_dir, timeout=timeout, load_timeout=load_timeout
    )
    session = new_session()
    setup = EvaluationSetup(
        suite=Selection(suite) if suite else None,
        source=SourceFlags(environment, dataset),
        providers=ProviderFlags(providers, policies, models, pythons).selections(session),
        options=settings,
        workers=WorkerFlags(workers, executor, scheduler),
        settings=run_settings,
    )
    if is_sweep:
        from worldforge_host.cli.sweep import SweepCommand
        from worldforge_host.running.sweeps import Sweep
        from worldforge_host.running.variants import parse_lists

        command = SweepCommand(session.workspace, check, write_directory=workspace is not None)
        sweep = Sweep(
            setup=setup,
            labels=labels,
            checkpoints=checkpoints,
            swept=parse_lists("--sweep", swept),
            perturbed=parse_lists("--perturb", perturbed),
            force=force,
            new_session=lambda: closing(new_session()),
            launch=command.launch,
            say=console.say,
        )
        raise typer.Exit(command.run(sweep, file_format, output))
    if force:
        raise WorldForgeError("--force goes with --checkpoints, --sweep or --perturb")
    is_printed = output is None and file_format != "latex"
    with setup.prepared(session) as prepared:
        refuse_check_if_measured(prepared.header, check=check)
        ending = run_and_report(
            prepared.run,
            session.workspace,
            file_format if is_printed else None,
            write_directory=workspace is not None,
            labels=labels,
        )
    if not is_printed:
        console.say(ending.replay.outcome.verdict.detail)
        try:
            write_report(ending.replay, file_format, output, session.workspace)
        except (OSError, WorldForgeError) as error:  # The run's own verdict still counts.
            console.say(f"error: cannot write the report: {error}")
            ending = ending._replace(error=ending.error or ExitCode.EVIDENCE_NOT_WHOLE)
    ending.exit(check=check)
