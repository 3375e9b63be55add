"""The command line's choice of plugins: `[ALIAS=]NAME` and `--option NAME.KEY=VALUE`."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import attrs

from worldforge_host.core.errors import WorldForgeError
from worldforge_host.plugins.catalog import Catalog
from worldforge_host.plugins.entries import Entry

# `NAME.KEY=VALUE` or, from Python, `NAME.KEY` and the value itself.
Option = str | tuple[str, object]


@attrs.frozen
class Selection:
    """A provider or suite to use: its registered name or reference, an alias, and options.

    `given_as` is the operation that its flag asks for: `act` for `--policy`.
    """

    name: str
    alias: str | None = None
    options: Mapping[str, Any] = attrs.Factory(dict)
    given_as: str | None = None
    # From Python: the object itself, which `name` then only labels.
    target: object = None

    @classmethod
    def parse(cls, text: str, registered: Collection[str]) -> "Selection":
        alias, _, name = text.rpartition("=")
        return cls(name, alias) if alias.strip() and text not in registered else cls(text)

    def entry(self, catalog: Catalog, kind: str) -> Entry | None:
        """Return the selection's catalog entry, or `None` if it is unknown."""
        return (
            catalog.find(kind, self.name) if self.target is None else Entry(self.name, self.target)
        )

    @property
    def addresses(self) -> list[str]:
        """The names that an option may use for this selection, most general first."""
        return [self.name.rpartition(":")[2], self.name, *filter(None, [self.alias])]


def assign_options(selections: Sequence[Selection], options: Sequence[Option]) -> list[Selection]:
    """Give each selection its options. Options for an alias override those for the name."""
    addresses = {address for selection in selections for address in selection.addresses}
    by_address: dict[str, dict[str, object]] = {address: {} for address in addresses}
    for option in options:
        address, key, text = _split(
            option if isinstance(option, str) else f"{option[0]}=", addresses
        )
        if key in by_address[address]:
            raise WorldForgeError(f"the option {address}.{key} is given more than once")
        by_address[address][key] = text if isinstance(option, str) else option[1]
    return [
        attrs.evolve(
            selection,
            options={
                key: value
                for address in selection.addresses
                for key, value in by_address[address].items()
            },
        )
        for selection in selections
    ]


def _split(option: str, addresses: Collection[str]) -> tuple[str, str, str]:
    for address in sorted(addresses, key=len, reverse=True):
        key, equals, value = option.removeprefix(f"{address}.").partition("=")
        if option.startswith(f"{address}.") and equals and key:
            return address, key.replace("-", "_"), value
    # The value is left out of the message: it may be a secret.
    raise WorldForgeError(
        f"the option {option.partition('=')[0]!r} must be written NAME.KEY=VALUE, "
        f"where NAME is one of: {', '.join(sorted(addresses))}"
    )
