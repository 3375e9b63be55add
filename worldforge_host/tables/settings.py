"""What a user asks of a table."""

from collections.abc import Mapping, Sequence
from typing import Literal

import attrs

from worldforge_host.compare.estimates import Statistic

Spread = Literal["interval", "stderr", "std"]


@attrs.frozen(kw_only=True)
class TableSettings:
    """The flags of `wf table`.

    The first of `over` tells training runs apart, and any others name tasks or the like. `only`
    has the values that a key may have. `references` has each environment's two reference scores.
    """

    metrics: Sequence[str] = ()
    by: Sequence[str] = ()
    column: str | None = None
    over: Sequence[str] = ()
    best: str | None = None
    only: Mapping[str, Sequence[str]] = {}
    vary: Sequence[str] = ()
    statistic: Statistic = "mean"
    spread: Spread | None = None
    references: Mapping[str, tuple[float, float]] = {}
    unpaired: bool = False

    @property
    def keys(self) -> list[str]:
        """The keys that the user gave a part in the table."""
        return [*self.by, *self.over, *filter(None, (self.column, self.best))]

    @property
    def is_for_a_paper(self) -> bool:
        """Whether each figure is one cell, as `mean ± spread`."""
        return bool(self.column or self.spread or self.metrics[1:])
