"""Rebuilds the setup that an earlier run recorded, and checks that it has not changed.

A run from elsewhere may use installed plugins. Any other code must be named by the user.
"""

import json
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import attrs

from event_store import HOST_PATH, LogReader, StoredRun, claimed
from worldforge_host.core.errors import WorldForgeError
from worldforge_host.core.json_values import JSONDict
from worldforge_host.log.headers import JUDGING, RunHeader
from worldforge_host.log.identity import first_change, versions
from worldforge_host.log.local import LocalPart
from worldforge_host.log.origins import Origin, ProviderRecord
from worldforge_host.log.runs import (
    Location,
    attempts_of,
    checked_run,
    find_run,
    header_of,
    header_type_of,
    info_of,
    locate_run,
)
from worldforge_host.plugins.catalog import Catalog
from worldforge_host.plugins.selection import Selection, assign_options, with_pythons
from worldforge_host.portable.option_texts import texts_in
from worldforge_host.providers.behaviour import Behaviour, Sample
from worldforge_host.providers.changes import behaviours, changes_since

T = TypeVar("T", bound=Origin)


class Recorded(NamedTuple):
    """A suite or provider of a run. `given` is the reference that the user gives for it now."""

    origin: Origin
    name: str
    given: str | None
    local: JSONDict
    is_own: bool

    @property
    def kind(self) -> str:
        return "provider" if isinstance(self.origin, ProviderRecord) else "suite"

    @property
    def references(self) -> list[str | None]:
        return [self.origin.plugin, self.local.get("target"), self.origin.target]

    def reference(self, catalog: Catalog) -> str | None:
        """Return what to load, or `None` if the user must say it."""
        origin = self.origin
        # In a run from elsewhere, even a plugin's name may be a reference to a file.
        is_safe = self.is_own or not set(":./") & set(origin.plugin or "")
        if self.given or (origin.plugin and (is_safe or origin.plugin in catalog.names(self.kind))):
            return self.given or origin.plugin
        target: str = self.local.get("target") or origin.target or HOST_PATH
        return target if self.is_own and origin.source_digest and HOST_PATH not in target else None

    def usable_options(self) -> JSONDict:
        """Return the recorded options that are whole, and that may be used unasked."""
        options, redacted = self.origin.options, self.origin.redacted_options
        return {
            key: value
            for key, value in options.items()
            if key not in redacted and (self.is_own or not _may_name_code(value))
        } | dict(self.local.get("options", ()))


def recorded_suites(run: StoredRun, given: str | None) -> list[Recorded]:
    suites, local = header_of(run, header_type_of(run)).suites, LocalPart.of(run)
    return [
        Recorded(suite, suite.id, given, local.origin(place), local.is_own)
        for place, suite in enumerate(suites)
    ]


def recorded_providers(
    run: StoredRun, given: Sequence[str], only: Sequence[str] = ()
) -> list[Recorded]:
    """`given` has a reference for each provider in order, or for some as `NAME=REFERENCE`."""
    header, local = header_of(run, header_type_of(run)), LocalPart.of(run)
    left_out = set(header.provider_names) - set(only) if only else set()
    names = [name for name in header.built_names if name not in left_out]
    references = dict(text.partition("=")[::2] for text in given)
    if not references.keys() <= set(names) or not all(references.values()):
        if len(given) != len(names):
            raise WorldForgeError(
                f"name all {len(names)} providers of the run in order, or some as NAME=REFERENCE"
            )
        references = {
            name: text.rpartition("=")[2] for name, text in zip(names, given, strict=True)
        }
    return [
        Recorded(one, one.name, references.get(one.name), local.origin(place), local.is_own)
        for place, one in enumerate(header.built_providers, len(header.suites))
        if one.name in names
    ]


def selections_of(
    recorded: Sequence[Recorded],
    options: Sequence[str],
    catalog: Catalog,
    pythons: Sequence[str] = (),
) -> list[Selection]:
    """Give each its recorded options, and then those given now. Raise with all that is lacking."""
    references = [one.reference(catalog) for one in recorded]
    bare = with_pythons(list(map(_selection, recorded, references)), pythons)
    selections, lacking = [], []
    for one, reference, bare_one in zip(
        recorded, references, assign_options(bare, options), strict=True
    ):
        kept = {key: _as_typed(value) for key, value in one.usable_options().items()}
        selections.append(attrs.evolve(bare_one, options=kept | dict(bare_one.options)))
        if reference is None:
            alias = f"{one.name}=" if one.kind == "provider" else ""
            lacking += [f"--{one.kind}", alias + bare_one.name]
        if "python" in versions(one.origin.imports) and not bare_one.python:
            lacking += ["--python", f"{one.name}=PATH"]
        for key, value in one.origin.options.items():
            if key not in selections[-1].options:
                text = "VALUE" if key in one.origin.redacted_options else _as_typed(value)
                lacking += ["--option", f"{bare_one.alias or bare_one.addresses[0]}.{key}={text}"]
    if not lacking:
        return selections
    reason = (
        "the log holds no secrets and no objects from Python. Give these again"
        if all(one.is_own for one in recorded)
        else "the run came from elsewhere, so it loads no code or file by itself. If you trust "
        "what it names, give that again"
    )
    raise WorldForgeError(f"{reason}: {shlex.join(lacking)}")


def _selection(recorded: Recorded, reference: str | None) -> Selection:
    """Without a reference, name it as far as the log can, for the user to complete."""
    origin = recorded.origin
    target = (origin.source_digest and origin.target) or f"FILE.py:{recorded.name}"
    name = reference or origin.plugin or target.replace(HOST_PATH, "FILE.py")
    if isinstance(origin, ProviderRecord):
        return Selection(
            name, origin.name, given_as=origin.given_as, python=recorded.local.get("python")
        )
    return Selection(name)


def _as_typed(value: object) -> str | None:
    return value if isinstance(value, str | None) else json.dumps(value)


def _may_name_code(value: object) -> bool:
    """Tell whether an option may name code. A checkpoint counts, as unpickling runs code."""
    texts = [str(value)] if isinstance(value, int | float) else texts_in(value)
    return any(
        re.search(r"[:/\\*~]|\w\.[A-Za-z_]", text)
        or any(text in (file.name, file.name.partition(".")[0]) for file in Path().iterdir())
        or (text.isidentifier() and text not in sys.stdlib_module_names and _is_importable(text))
        for text in filter(None, texts)
    )


def _is_importable(name: str) -> bool:
    return name in sys.modules or find_spec(name) is not None


@contextmanager
def resumable(name: Location, workspace: Location | None) -> Iterator[StoredRun]:
    """Yield an incomplete run, holding its lock so that no other process can resume it."""
    place, name = locate_run(name, workspace)
    place = place._replace(root=place.root.absolute())  # The command may change directory.
    with LogReader(place.log) as log:
        run_id = find_run(log, name, skip_kinds=JUDGING)
    with claimed(place.log, run_id), LogReader(place.log) as log:
        run = checked_run(log, run_id)
        if info_of(run, RunHeader).is_complete:
            raise WorldForgeError(f"run {run_id} is complete, so there is nothing to resume")
        for later in map(log.run, log.runs_with("$.parent.run_id", run_id)):
            if header_of(later, RunHeader).resumes:
                raise WorldForgeError(f"run {run_id} was resumed already, as run {later.run_id}")
        with ExitStack() as locks:
            # A resume that was killed left the lock files of all its attempts behind.
            for earlier in attempts_of(run)[:-1]:
                locks.enter_context(claimed(place.log, earlier.run_id))
            log.release()
            yield run


def require_unchanged(
    run: StoredRun, planned: RunHeader, check: Callable[[Sample], Behaviour]
) -> list[str]:
    """Raise unless the run can go on as `planned`. Return what its answers could not confirm."""
    for what, how in changes_since(run, planned):
        raise WorldForgeError(f"{what} has changed, so the run cannot be resumed: {how}")
    found = behaviours(run, planned, check)
    for name, (change, _) in found.items():
        if change:
            raise WorldForgeError(
                f"the provider {name!r} has changed, so the run cannot be resumed: {change}"
            )
    doubts = [one.caveat(name) for name, one in found.items() if one.doubt]
    return list(dict.fromkeys([*header_of(run, RunHeader).unconfirmed, *doubts]))


def with_original_digests(old: Origin, new: T) -> T:
    """Return `new` with the first attempt's digests. Only those hold for all attempts."""
    return attrs.evolve(new, files=old.files, modules=old.modules, imports=old.imports)


def require_same(what: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    if change := first_change(old, new):
        raise WorldForgeError(f"{what} has changed, so the run cannot be resumed: {change}")
