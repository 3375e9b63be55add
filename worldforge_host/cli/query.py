"""`wf query`"""

import sqlite3
from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated

import typer

from event_store import BrokenChainError, LogReader
from worldforge_host.cli import console, options
from worldforge_host.cli.exit_codes import ExitCode
from worldforge_host.model.errors import WorldForgeError
from worldforge_host.model.workspace import Workspace
from worldforge_host.rendering.rows import json_lines, table_lines, with_hex
from worldforge_host.rendering.text import csv_lines


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


def command(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="One statement, which can only read.")],
    output_format: Annotated[Format, typer.Option("--format", help="The format.")] = Format.TABLE,
    no_verify: Annotated[
        bool, typer.Option("--no-verify", help="Do not check every run's chain, which takes time.")
    ] = False,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Query the log: the views runs, provider_calls, scenario_outcomes and budget_verdicts, or the
    tables events and blobs. If a chain is broken, the rows are printed and the exit code is 1.
    """
    with LogReader(Workspace.locate(workspace).log) as log:
        broken = [] if no_verify else list(_broken_chains(log))
        try:
            _print(log.query(sql), output_format)
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", None) == "SQLITE_INTERRUPT":
                raise KeyboardInterrupt from None
            raise WorldForgeError(f"the query failed: {error}") from None
        except UnicodeEncodeError:
            raise WorldForgeError("the query is not UTF-8") from None
    for fault in broken:
        console.say(f"error: {fault}")
    raise typer.Exit(ExitCode.GATE_REFUSED if broken else ExitCode.FINISHED)


def _broken_chains(log: LogReader) -> Iterator[BrokenChainError]:
    for run_id in log.run_ids():
        try:
            log.run(run_id).check_chain()
        except BrokenChainError as error:
            yield error


def _print(cursor: sqlite3.Cursor, output_format: Format) -> None:
    if cursor.description is None:
        raise WorldForgeError("the statement gives no rows; only queries can be run")
    columns, rows = [each[0] for each in cursor.description], map(with_hex, cursor)
    if output_format == Format.CSV:
        console.results(csv_lines(columns, rows), "\r\n")
    else:
        console.results(
            (json_lines if output_format == Format.JSON else table_lines)(columns, rows)
        )
