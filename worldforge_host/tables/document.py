"""A table that is laid out for its reader, and how each text format writes it."""

from collections.abc import Sequence
from typing import NamedTuple

from worldforge_host.core.json_values import JSONDict, indented_json
from worldforge_host.core.ordering import as_number
from worldforge_host.log.converter import to_stored
from worldforge_host.reports.outcome import Verdict
from worldforge_host.reports.templating import render
from worldforge_host.reports.text import (
    csv_text,
    markdown_bold,
    markdown_code,
    markdown_table,
    markdown_text,
)
from worldforge_host.tables import latex
from worldforge_host.tables.curves import panels_of
from worldforge_host.tables.page_plots import curve_plot
from worldforge_host.tables.table import GroupRow, MetricTable


class Bold(str):
    """The text of a cell that is set in bold."""

    __slots__ = ()


class TableAnswer(NamedTuple):
    """What a table says. Its last sentence may introduce a `command`."""

    headline: str
    sentences: Sequence[str] = ()
    command: str = ""

    def __str__(self) -> str:
        return " ".join([*self.sentences, self.command]).strip()

    def verdict(self, gaps: Sequence[str]) -> Verdict:
        if gaps:
            return Verdict("unfinished", f"{self.headline}, with gaps", str(self))
        return Verdict("neutral", self.headline, str(self))


class Document(NamedTuple):
    """The `header` and each of the `lines` have a text for each of the `keys`, and then figures.

    `records` have the same figures with all their digits. `table` is that of the first metric.
    """

    table: MetricTable
    title: str
    keys: Sequence[str]
    header: Sequence[str]
    lines: Sequence[Sequence[str]]
    records: Sequence[tuple[GroupRow, JSONDict]]
    caption: str
    answer: TableAnswer
    notes: Sequence[str]
    gaps: Sequence[str]


def as_markdown(document: Document) -> str:
    lines = (
        [markdown_bold(text) if isinstance(text, Bold) else text for text in line]
        for line in document.lines
    )
    remarks = map(markdown_text, (document.caption, *document.gaps, *document.notes))
    _, sentences, command = document.answer
    bullet = "- " if sentences[1:] else ""
    answer = "\n".join(bullet + markdown_text(sentence) for sentence in sentences)
    answer += f" {markdown_code(command)}" if command else ""
    return "\n\n".join([markdown_table(document.header, lines), *remarks, answer]).rstrip()


def as_json(document: Document) -> str:
    table = document.table
    return indented_json(
        {
            "schema_version": 1,
            "metric": to_stored(table.metric),
            "statistic": table.settings.statistic,
            "by": list(document.keys),
            "over": list(table.settings.over),
            "rows": [
                {"keys": row.keys, **figures, "run_ids": row.run_ids}
                for row, figures in document.records
            ],
            "caption": document.caption,
            "answer": str(document.answer),
            "notes": list(document.notes),
            "gaps": list(document.gaps),
        }
    )


def as_csv(document: Document) -> str:
    rows = (
        [*(_csv_key(row.keys[key]) for key in document.keys), *figures.values()]
        for row, figures in document.records
    )
    return csv_text([*document.keys, *document.records[0][1]], rows)


def as_latex(document: Document) -> str:
    """A paper's table is a float with a caption. Any other is bare, under a comment."""
    keys = len(document.keys)
    lines = [
        [
            *map(latex.escaped, line[:keys]),
            *(latex.number(text, is_bold=isinstance(text, Bold)) for text in line[keys:]),
        ]
        for line in document.lines
    ]
    body = latex.tabular(list(map(latex.escaped, document.header)), lines, keys)
    comments = [latex.PACKAGES, *document.gaps]
    if document.table.settings.is_for_a_paper:
        body = latex.floating(body, document.caption)
    else:
        comments.insert(0, document.caption)
    return "\n".join([*map(latex.comment, comments), *body])


def as_html(document: Document) -> str:
    table, verdict = document.table, document.answer.verdict(document.gaps)
    listed = document.answer.sentences if document.answer.sentences[1:] else []
    return render(
        "table.html",
        document=document,
        verdict=verdict._replace(detail="") if listed else verdict,
        answers=listed,
        plots=[] if table.settings.is_for_a_paper else map(curve_plot, panels_of([table])),
        rows=[[(text, isinstance(text, Bold)) for text in line] for line in document.lines],
    )


WRITERS = {
    "markdown": as_markdown,
    "json": as_json,
    "csv": as_csv,
    "latex": as_latex,
    "html": as_html,
}


def _csv_key(text: str) -> object:
    """As text, a negative number would be guarded like a formula."""
    number = as_number(text)
    return number if number is not None and number < 0 else text
