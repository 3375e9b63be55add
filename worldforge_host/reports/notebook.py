"""What reports offer to a notebook: their page in a cell's output, and a pandas table."""

import importlib
from collections.abc import Sequence
from typing import Any

from worldforge_host.core.json_values import JSONDict


class NotebookReport:
    """A report that a notebook shows as its page."""

    __slots__ = ()

    def to_html(self) -> str:
        """Return the report as one page that needs no network."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        import html

        # In a frame, the page's style sheet cannot restyle the notebook.
        style = "width: 100%; height: 36rem; border: 0; resize: vertical"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'


def data_frame(rows: Sequence[JSONDict]) -> Any:
    try:
        pandas = importlib.import_module("pandas")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "to_dataframe() needs `pip install pandas`", name="pandas"
        ) from error
    return pandas.DataFrame(rows)
