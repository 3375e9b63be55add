"""`wf query`, `wf events` and `wf backup`: the log itself."""

import sqlite3
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from event_store import LogReader
from worldforge_host.cli import console, options
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.workspace import Workspace
from worldforge_host.evidence.log_checks import event_faults, source_faults
from worldforge_host.evidence.sources import RunSources
from worldforge_host.log.runs import attempts_of
from worldforge_host.log.views import VIEWS
from worldforge_host.reports.outcome import ExitCode
from worldforge_host.reports.queries import Documents, events_matching
from worldforge_host.reports.rows import json_line, json_lines, table_lines, with_hex
from worldforge_host.reports.text import csv_lines


class QueryFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="One statement, which can only read.")],
    output_format: Annotated[
        QueryFormat, typer.Option("--format", help="The format.")
    ] = QueryFormat.TABLE,
    no_verify: Annotated[
        bool, typer.Option("--no-verify", help="Do not check the log, which takes time.")
    ] = False,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Query the log's views, such as runs, steps and provider_calls, or its tables events and
    blobs. document(run_id, seq, 'request') gives a call's request as JSON, and likewise its
    'response'. If the log is damaged, the rows are printed and the exit code is 1.
    """
    faults: list[str] = []
    try:
        with console.Spool() as spool, LogReader(Workspace.locate(workspace).log) as log:
            spool.is_on = log.blocks_writers
            faults += [] if no_verify else event_faults(log)
            sources = set(VIEWS)  # A query that fails may have met damage in any of them.
            try:
                sources = _answer(log, sql, output_format, spool)
            finally:
                faults += [] if no_verify else source_faults(log, sources)
    except WorldForgeError as error:
        if not faults:
            raise
        faults.append(str(error))  # The damage is the likelier cause, and sets the exit code.
    finally:
        for fault in dict.fromkeys(faults):
            console.say(f"error: {fault}")
    raise typer.Exit(ExitCode.GATE_REFUSED if faults else ExitCode.FINISHED)


def _answer(log: LogReader, sql: str, output_format: QueryFormat, spool: console.Spool) -> set[str]:
    """Print a query's rows, and return the names of the tables and views that it read."""
    documents = Documents(log)
    try:
        rows, sources = log.query(sql, VIEWS)
        _print(rows, output_format, spool)
    except sqlite3.Error as error:
        if documents.error:
            raise documents.error from None
        if getattr(error, "sqlite_errorname", None) in ("SQLITE_INTERRUPT", "SQLITE_CORRUPT"):
            raise
        raise WorldForgeError(f"the query failed: {error}") from None
    except UnicodeEncodeError:
        raise WorldForgeError("the query is not UTF-8") from None
    return sources


def _print(cursor: sqlite3.Cursor, output_format: QueryFormat, spool: console.Spool) -> None:
    if cursor.description is None:
        raise WorldForgeError("the statement gives no rows; only queries can be run")
    columns, rows = [column[0] for column in cursor.description], map(with_hex, cursor)
    if output_format == QueryFormat.CSV:
        spool.results(csv_lines(columns, rows), "\r\n")
    else:
        spool.results(
            (json_lines if output_format == QueryFormat.JSON else table_lines)(columns, rows)
        )


def _filter(column: str, metavar: str = "NAME") -> Any:
    meaning = f"Only events with this {column}. Repeatable."
    return typer.Option(f"--{column}", metavar=metavar, help=meaning)


def events(
    run: options.Run,
    kind: Annotated[list[str] | None, _filter("kind")] = None,
    provider: Annotated[list[str] | None, _filter("provider")] = None,
    operation: Annotated[list[str] | None, _filter("operation")] = None,
    scenario: Annotated[list[str] | None, _filter("scenario")] = None,
    episode: Annotated[list[int] | None, _filter("episode", "N")] = None,
    phase: Annotated[list[str] | None, _filter("phase")] = None,
    seq: Annotated[list[int] | None, _filter("seq", "N")] = None,
    blobs: Annotated[
        bool, typer.Option("--blobs", help="Add what each refers to: request, response and so on.")
    ] = False,
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Check a run's chain and print its events as JSON Lines.

    To see one call's request and response: wf events RUN --seq N --blobs
    """
    names = {"kind": kind, "provider": provider, "operation": operation, "scenario": scenario}
    filters = {**names, "phase": phase, "episode": episode, "seq": seq}
    with console.Spool() as spool, RunSources(workspace) as sources:
        stored, log, *_ = sources.find(run)
        spool.is_on = log.blocks_writers
        if earlier := [attempt.run_id for attempt in attempts_of(stored)[:-1]]:
            console.say(f"the other events of its report are in the runs {', '.join(earlier)}")
        spool.results(map(json_line, events_matching(stored, filters, with_blobs=blobs)))


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The copy. It must not exist yet.")],
    workspace: options.WorkspaceFlag = None,
) -> None:
    """Copy the log, even a live one, into one self-contained file."""
    with LogReader(Workspace.locate(workspace).log) as log:
        try:
            log.backup(file)
        except FileExistsError:
            raise WorldForgeError(
                f"{file} already exists; a backup never replaces a file"
            ) from None
        console.say(f"wrote {file}, with {len(log.run_ids())} runs")
