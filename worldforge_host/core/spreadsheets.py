"""Reads a CSV file as a spreadsheet saves it."""

import csv
import io
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_files import prefix_errors, read_text_file
from worldforge_host.core.ordering import as_number


class Sheet(NamedTuple):
    """`records` are the rows below the header, each with its line. The header is in lower case."""

    path: Path
    header: list[str]
    records: list[tuple[int, list[str]]]

    def named(self, cells: Sequence[str], numeric: Collection[str]) -> dict[str, str]:
        """Return a row's cells by column. A decimal comma in a `numeric` one would shift them."""
        surplus = cells[len(self.header) :]
        unnamed = [cell for name, cell in zip(self.header, cells, strict=False) if not name]
        if any([*surplus, *unnamed]) or (surplus and self.header[-1] not in numeric):
            raise WorldForgeError(
                "it has more cells than the header has names. Name every column, and write "
                "decimals with a point"
            )
        return dict.fromkeys(self.header, "") | dict(zip(self.header, cells, strict=False))


def read_sheet(path: Path, columns: Sequence[str], *, max_megabytes: int) -> Sheet:
    """Read a CSV file. The first row that names all `columns` is the header."""
    text = read_text_file(path, max_megabytes=max_megabytes)
    problem = f"no row names the columns {', '.join(columns[:-1])} and {columns[-1]}"
    with prefix_errors(path):
        for delimiter in ",;\t":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = ([cell.strip() for cell in row] for row in reader)
            headers = ([cell.casefold() for cell in row] for row in rows)
            try:
                header = next((row for row in headers if {*columns} <= {*row}), None)
                records = [(reader.line_num, row) for row in rows if any(row)]
            except csv.Error as error:
                problem = f"line {reader.line_num}: {error}"
                continue
            if header is None:
                continue
            if repeated := [name for name in header if name and header.count(name) > 1]:
                raise WorldForgeError(f"two columns are named {repeated[0]!r}")
            if not records:
                raise WorldForgeError("there are no rows below the header")
            return Sheet(path, header, records)
        raise WorldForgeError(problem)


def plain_digits(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")


def number_in(cell: str, column: str, others: str = "") -> float:
    """Parse a cell as a number. `others` lists the column's non-numeric values, for the error."""
    if (number := as_number(plain_digits(cell))) is None:
        raise WorldForgeError(
            f"its {column} is {cell!r}. Write {others}a plain number with a decimal point, "
            "such as -1234.5"
        )
    return number
