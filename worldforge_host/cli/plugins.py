"""`wf plugins`, with `new` and `check`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import attrs
import typer

from worldforge_host.benchmark.files import read_inputs_file
from worldforge_host.cli import console, options
from worldforge_host.cli.choices import ProviderFlags, select_with_samples
from worldforge_host.cli.commands import COMMANDS
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import indented_json
from worldforge_host.installed import plugin_statuses
from worldforge_host.log.journal import Invocation
from worldforge_host.plugins.catalog import Catalog
from worldforge_host.plugins.scaffolding import write_package
from worldforge_host.providers.session import Session
from worldforge_host.reports.outcome import ExitCode
from worldforge_host.reports.text import markdown_table, visible
from worldforge_host.running.setup import SourceFlags
from worldforge_host.testing.conformance import run_checks

_COLUMNS = ("kind", "name", "distribution", "version", "capabilities", "state")


def list_plugins(
    context: typer.Context, output_format: options.ListingFormat = options.ListFormat.MARKDOWN
) -> None:
    """List the installed plugins with their state; or write a new one, or check one."""
    if context.invoked_subcommand:
        return
    console.reserve_stdout()
    statuses = plugin_statuses(Catalog(), own_commands=COMMANDS)
    if output_format == options.ListFormat.JSON:
        console.result(indented_json([attrs.asdict(status) for status in statuses]))
        return
    rows = [
        (
            status.kind,
            status.name,
            status.distribution,
            status.version,
            ", ".join(status.capabilities),
            ": ".join(filter(None, (status.state, status.reason))),
        )
        for status in statuses
    ]
    console.result(markdown_table(_COLUMNS, rows))


class Kind(StrEnum):
    PROVIDER = "provider"
    SUITE = "suite"


def new(
    kind: Annotated[Kind, typer.Argument(help="What to write.")],
    name: Annotated[str, typer.Argument(help="Its name on the command line, such as my-model.")],
    capability: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="For a provider: policy (the default), rollout, encode, predict, embed or score. "
            "Repeatable.",
        ),
    ] = None,
    host: Annotated[
        str | None,
        typer.Option(
            metavar="PATH|URL",
            help="A clone, wheel or git URL of the host, for the README's install command.",
        ),
    ] = None,
    output: Annotated[Path | None, options.folder_flag("./worldforge-<kind>-<name>")] = None,
) -> None:
    """Write a small, working plugin package with tests and a README."""
    folder = write_package(kind.value, name, capability or [], host, output)
    console.result(str(folder))
    console.say(f"Next: follow {folder / 'README.md'}")


def check(
    name: Annotated[
        str | None, typer.Argument(help="A registered provider, module:attr or file.py:attr.")
    ] = None,
    policies: options.Policies = None,
    models: options.Models = None,
    environment: options.Environment = None,
    dataset: options.Dataset = None,
    settings: options.Options = None,
    live: Annotated[bool, typer.Option("--live", help="Also call a remote provider.")] = False,
    input_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The inputs to send, as for benchmarks."),
    ] = None,
    pythons: options.Pythons = None,
    timeout: options.Timeout = None,
    load_timeout: options.LoadTimeout = None,
    output_format: options.ListingFormat = options.ListFormat.MARKDOWN,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Check that a provider keeps its contract. If not, say how to fix it, and exit 1."""
    console.reserve_stdout()
    inputs = read_inputs_file(input_file).value if input_file else None
    session = Session(workspace, timeout=timeout, load_timeout=load_timeout)
    if name in set(session.catalog.names("suite")) - set(session.catalog.names("provider")):
        raise WorldForgeError(f"{name!r} is a suite. Try it with `wf eval --suite {name}`")
    named = ProviderFlags([name] if name else [], policies, models, pythons).selections(session)
    if len(named) != 1:
        raise WorldForgeError("name one provider to check, or give one --policy or --model")
    source = SourceFlags(environment, dataset)
    (chosen,), samples = select_with_samples(session, named, settings or [], source)
    invocation = Invocation(console.command_line())
    results = run_checks(
        session, session.providers.get(chosen), invocation, inputs, live=live, samples=samples
    )
    is_unchecked = all(result.status == "skipped" for result in results)
    if output_format == options.ListFormat.JSON:
        console.result(indented_json(list(map(attrs.asdict, results))))
    elif not is_unchecked:
        for result in results:
            status = "FAILED" if result.status == "failed" else result.status
            line = f"{status:8}{result.operation:10}{result.check}" + (
                f": {result.detail}" if result.detail else ""
            )
            console.result(visible(line + (f"\n{'':18}Fix: {result.fix}" if result.fix else "")))
    if is_unchecked:
        console.say(f"nothing was checked: {results[0].detail}")
        raise typer.Exit(ExitCode.EVIDENCE_NOT_WHOLE)
    has_failed = any(result.status == "failed" for result in results)
    raise typer.Exit(ExitCode.GATE_REFUSED if has_failed else ExitCode.FINISHED)
