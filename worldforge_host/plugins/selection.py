"""The command line's choice of plugins: `[ALIAS=]NAME` and `--option NAME.KEY=VALUE`."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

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
    # The interpreter that runs a provider, if it is not the host's.
    python: str | None = None

    @classmethod
    def parse(cls, text: str, registered: Collection[str]) -> "Selection":
        if text in registered or _is_file(text):  # A path may hold "=", as in `lr=0.1/ppo.zip`.
            return cls(text)
        alias, _, name = text.partition("=")
        if not _is_file(name):
            alias, _, name = text.rpartition("=")
        return cls(name, alias) if alias.strip() else cls(text)

    def entry(self, catalog: Catalog, kind: str) -> Entry | None:
        """Return the selection's catalog entry, or `None` if it is unknown."""
        return (
            catalog.find(kind, self.name) if self.target is None else Entry(self.name, self.target)
        )

    @property
    def is_portable(self) -> bool:
        """Whether another process could build it, because it holds no live object."""
        is_named = self.target is None and not self.name.startswith("__main__:")
        return is_named and all(map(_is_plain, self.options.values()))

    @property
    def addresses(self) -> list[str]:
        """The names that an option may use for this selection, most general first."""
        return [self.name.rpartition(":")[2], self.name, *filter(None, [self.alias])]


def _is_plain(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_is_plain, value.values()))
    if type(value) in (list, tuple):
        return all(map(_is_plain, cast("list[object]", value)))
    return type(value) in (str, int, float, bool, type(None)) or isinstance(value, Path)


def with_pythons(selections: Sequence[Selection], pythons: Iterable[str]) -> list[Selection]:
    """Give providers the interpreters of `NAME=PATH`. A path may be an environment's folder."""
    addresses = {address for selection in selections for address in selection.addresses}
    paths: dict[str, str] = {}
    for text in pythons:
        name = max((one for one in addresses if text.startswith(f"{one}=")), key=len, default="")
        if not name or name in paths:
            raise WorldForgeError(
                "--python must be written NAME=PATH, once for each NAME among: "
                f"{', '.join(sorted(addresses)) or 'the providers that you name'}"
            )
        paths[name] = _interpreter(text.removeprefix(f"{name}="))
    chosen = []
    for selection in selections:
        own = [paths[address] for address in selection.addresses if address in paths]
        if own and not selection.is_portable:
            raise WorldForgeError(
                f"{selection.name} is an object, so it cannot move to another Python"
            )
        chosen.append(attrs.evolve(selection, python=own[-1]) if own else selection)
    return chosen


def _interpreter(text: str) -> str:
    import shutil

    path = Path(text).expanduser()
    found = shutil.which(path / "bin/python" if path.is_dir() else os.path.expanduser(text))  # noqa: PTH111
    if not found:
        raise WorldForgeError(f"--python: {text!r} is no Python interpreter or environment")
    return str(Path(found).absolute())  # Following the link would leave a virtual environment.


def with_claims(selections: Sequence[Selection], catalog: Catalog) -> list[Selection]:
    """Replace each file and live object that a plugin recognises with that plugin's provider."""
    files = [Path(one.name) for one in selections if _names_a_file(one, catalog)]
    return [_claimed(selection, catalog, files) for selection in selections]


def _claimed(selection: Selection, catalog: Catalog, files: Sequence[Path]) -> Selection:
    model, name = selection.target, selection.name
    if _names_a_file(selection, catalog):
        model, name = Path(name), _name_among(Path(name), files)
    # An object with an `act` of its own is a provider already.
    if model is None or hasattr(model, "act") or hasattr(model, "act_batch"):
        return selection
    if claim := catalog.claim(model):
        provider, checkpoint = claim
        options = {"checkpoint": checkpoint}
        return Selection(provider, selection.alias or name, options, selection.given_as)
    return selection


def _names_a_file(selection: Selection, catalog: Catalog) -> bool:
    name = selection.name
    return selection.target is None and _is_file(name) and name not in catalog.names("provider")


def _is_file(text: str) -> bool:
    # Unlike the methods of `Path`, these accept any text.
    return os.path.isfile(os.path.expanduser(text))  # noqa: PTH111, PTH113


def _name_among(file: Path, files: Sequence[Path]) -> str:
    """Return a file's stem, prefixed with a distinguishing folder if other files share the stem."""
    others = [other for other in files if other.stem == file.stem and other != file]
    own = (part for part in file.parent.parts if not any(part in other.parts for other in others))
    folder = next(filter(lambda part: part.strip("/.~"), own), None) if others else None
    return f"{folder}-{file.stem}" if folder else file.stem


def assign_options(selections: Sequence[Selection], options: Sequence[Option]) -> list[Selection]:
    """Give each selection its options. Options for an alias override those for the name."""
    addresses = {address for selection in selections for address in selection.addresses}
    by_address: dict[str, dict[str, object]] = {address: {} for address in addresses}
    for option in options:
        written = option if isinstance(option, str) else f"{option[0]}="
        address, key, text = _split(written, addresses)
        is_claimed = any(address in one.addresses and key in one.options for one in selections)
        if is_claimed or key in by_address[address]:
            raise WorldForgeError(f"the option {address}.{key} is given more than once")
        by_address[address][key] = text if isinstance(option, str) else option[1]
    assigned = []
    for selection in selections:
        own = dict(selection.options)
        for address in selection.addresses:
            own |= by_address[address]
        assigned.append(attrs.evolve(selection, options=own))
    return assigned


def _split(option: str, addresses: Collection[str]) -> tuple[str, str, str]:
    for address in sorted(addresses, key=len, reverse=True):
        key, equals, value = option.removeprefix(f"{address}.").partition("=")
        if option.startswith(f"{address}.") and equals and key:
            parameter, dot, parts = key.partition(".")
            return address, parameter.replace("-", "_") + dot + parts, value
    # The value is left out of the message: it may be a secret.
    raise WorldForgeError(
        f"the option {option.partition('=')[0]!r} must be written NAME.KEY=VALUE, "
        f"where NAME is one of: {', '.join(sorted(addresses))}"
    )
