"""`wf benchmark`"""

import logging
from pathlib import Path
from typing import Annotated, Any

import attrs
import typer

from worldforge_host.benchmark.files import read_budget_file, read_inputs_file
from worldforge_host.benchmark.harness import run_and_judge
from worldforge_host.benchmark.plan import BenchmarkPlan
from worldforge_host.benchmark.preset_loading import list_presets, load_preset
from worldforge_host.benchmark.preset_plans import plan_of, preset_details
from worldforge_host.cli import console, options
from worldforge_host.cli.choices import ProviderFlags, select_with_samples
from worldforge_host.cli.presets import preset_list, preset_page
from worldforge_host.cli.running import run_and_report
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.log.headers import Pairing
from worldforge_host.log.labels import Labels
from worldforge_host.plugins.selection import Selection, assign_options, with_pythons
from worldforge_host.providers.session import Session
from worldforge_host.running.setup import SourceFlags

_PAIRS = 30


def _count(flag: str, meaning: str, least: int = 1) -> Any:
    return typer.Option(flag, min=least, metavar="N", help=meaning, show_default=False)


def benchmark(
    providers: options.Providers = None,
    policies: options.Policies = None,
    models: options.Models = None,
    environment: options.Environment = None,
    dataset: options.Dataset = None,
    operation: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Such as predict, embed or act. Repeatable. Default: all that each supports.",
        ),
    ] = None,
    iterations: Annotated[
        int | None,
        _count(
            "--iterations",
            "Calls for each provider and operation. Default: 5; paired, 150 a thread.",
        ),
    ] = None,
    concurrency: Annotated[
        int | None, _count("--concurrency", "Threads that share those calls. Default: 1.")
    ] = None,
    warmup: Annotated[int, _count("--warmup", "Warm-up calls: logged, but not counted.", 0)] = 0,
    num_envs: Annotated[
        int | None, _count("--num-envs", "Time act_batch, with so many rows in each call.")
    ] = None,
    input_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The inputs to send, as JSON.")
    ] = None,
    budget_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Exit 1 if the results miss this budget.")
    ] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="A named workload, with inputs and budget.")
    ] = None,
    wants_list: Annotated[bool, typer.Option("--list-presets", help="List the presets.")] = False,
    show_preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Describe a preset.")
    ] = None,
    paired: Annotated[
        bool,
        typer.Option("--paired", help="Compare the second provider with the first, taking turns."),
    ] = False,
    pairs: Annotated[
        int | None, _count("--pairs", "Blocks of calls for each side when paired. Default: 30.")
    ] = None,
    seed: Annotated[
        int | None, _count("--seed", "Seeds the order of blocks. Default: 0.", 0)
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 if the paired candidate regressed.")
    ] = False,
    settings: options.Options = None,
    pythons: options.Pythons = None,
    timeout: options.Timeout = None,
    load_timeout: options.LoadTimeout = None,
    report_format: options.Format = options.ReportFormat.MARKDOWN,
    workspace: options.WorkspaceFlag = None,
    state_dir: options.StateDir = None,
    name: options.Name = None,
    tags: options.Tags = None,
) -> None:
    """Time providers' calls, log each one, and print the report.

    With --workspace, also write the run directory <workspace>/runs/<run-id>.
    """
    console.reserve_stdout()
    labels = Labels.from_flags(name, tags)
    session = Session(workspace, state_dir=state_dir, timeout=timeout, load_timeout=load_timeout)
    if wants_list:
        listed = [listed_preset.to_dict() for listed_preset in list_presets()]
        console.result(preset_list(listed, report_format))
        return
    if show_preset is not None:
        details = preset_details(
            load_preset(session.catalog, show_preset), session.providers, settings or []
        )
        console.result(preset_page(details, report_format))
        return
    if not paired and (check or pairs or seed is not None):
        raise WorldForgeError("--check, --pairs and --seed go with --paired")
    pairing = Pairing(pairs or _PAIRS, seed or 0) if paired else None
    if preset is not None:
        refused = {
            "--policy": policies,
            "--model": models,
            "--env": environment,
            "--dataset": dataset,
            "--num-envs": num_envs,
        }
        overridden = {
            "--provider": providers,
            "--operation": operation,
            "--iterations": iterations,
            "--concurrency": concurrency,
            "--input-file": input_file,
            "--budget-file": budget_file,
        }
        if flag := next(filter(refused.get, refused), None):
            raise WorldForgeError(f"{flag} does not go with --preset, which has its own workload")
        for flag in filter(overridden.get, overridden):
            logging.getLogger("worldforge").warning("%s is ignored: the preset sets it", flag)
        named = load_preset(session.catalog, preset)
        chosen = with_pythons(list(map(Selection, named.providers)), pythons or [])
        plan = plan_of(named, session.providers, assign_options(chosen, settings or []))
    else:
        inputs = read_inputs_file(input_file) if input_file else None
        budgets = read_budget_file(budget_file) if budget_file else None
        chosen = ProviderFlags(providers, policies, models, pythons).selections(session, "mock")
        source = SourceFlags(environment, dataset)
        names, samples = select_with_samples(session, chosen, settings or [], source)
        plan = BenchmarkPlan(
            input_file=inputs,
            budget_file=budgets,
            samples=samples,
            operations=operation or [],
            iterations=iterations or (5 * pairing.pairs * (concurrency or 1) if pairing else 5),
            concurrency=concurrency or 1,
            num_envs=num_envs,
            providers=names,
        )
    run_and_report(
        lambda invocation: run_and_judge(
            session, attrs.evolve(plan, warmup=warmup, pairing=pairing, invocation=invocation)
        ),
        session.workspace,
        report_format,
        write_directory=workspace is not None,
        labels=labels,
    ).exit(check=check)
