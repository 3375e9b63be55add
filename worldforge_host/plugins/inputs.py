"""Turns what a plugin opened, and what its options name, into the digests that a run records."""

import glob
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from event_store import names_a_secret
from worldforge_host.core.content import digest_content, printable
from worldforge_host.core.errors import InputChangedError
from worldforge_host.core.files import shareable_path
from worldforge_host.core.json_values import digest_json
from worldforge_host.core.workspace import Workspace
from worldforge_host.log.origins import FileDigest, Observed
from worldforge_host.plugins.shared_modules import HOST_PACKAGES, SharedModules
from worldforge_host.portable.reads import IMPORTED, LOADED, READ, WRITTEN, Reads, observing

# A larger folder gets one digest, so that the header and every report stay small.
_MOST_MEMBERS_LISTED = 200
_LARGEST_SECRET = 16_384
_PATTERN = re.compile(r"\S*\*\S*\.\w+|[^\s*]*\w/\S*\*\S*")
_LOG = Workspace(Path()).log.name

# What each file held when this process last read it. A module keeps that content in use.
_last_read: dict[str, str] = {}


class Inputs:
    """The inputs of one provider or suite. Its code must run while `reads` is current."""

    def __init__(self, plugin: str | None = None) -> None:
        self.reads = Reads(plugin)
        # An editable install has one digest of all its Python files instead.
        self.own_package: str | None = None
        # Code that a suite goes on to load, such as an environment's, is an input like its data.
        self.counts_code_as_files = False
        # In a process of its own, a plugin opens all its modules itself.
        self.has_own_process = False
        self._shared = SharedModules()
        self._all, self._new = Observed(), Observed()
        self._digests: dict[str, str] = {}
        self._stamps: dict[str, object] = {}
        self._named: dict[str, FileDigest] = {}
        self._were_read: set[str] = set()
        self._not_inputs: set[str] = set()
        self._has_run = False

    def add_named(self, texts: Iterable[tuple[str, str]]) -> None:
        """Record the files and folders among options' texts. Native code may open those unseen."""
        with observing(None):
            for option, text in texts:
                paths = _paths_named_by(text)
                if names_a_secret(re.sub("_(file|path)$", "", option)):
                    self._not_inputs.update(map(os.path.abspath, paths))
                    continue
                digests = [self._add_named(option, path) for path in paths]
                if paths and _PATTERN.fullmatch(text):  # A new match then counts as a change.
                    name, digest = _typed_name(text), digest_json(digests)
                    self._all.files.append(FileDigest(option=option, path=name, digest=digest))

    def at_start(self) -> Observed:
        """Return all inputs so far, for the header of a run."""
        if self._has_run:  # A live provider may load other weights for its next run.
            self._stamps.clear()
        self.update()
        self._new, self._has_run = Observed(), True
        return self._all

    def take_new(self) -> Observed:
        """Return what was found since. Raise if a file was read again with other content."""
        self.update()
        new, self._new = self._new, Observed()
        return new

    def update(self) -> None:
        with observing(None):
            while opened := self._take_opened():
                for kind, what in opened:
                    self._add_opened(kind, what)
            # Native code writes unseen too, but a new file changes its folder's stamp.
            for path, record in list(self._named.items()):
                if os.path.isdir(path) and self._stamps.get(path) not in (None, _stamp(path)):
                    self._make_output(path, record)

    def change_on_disk(self) -> str | None:
        """Describe an input that is no longer as it was recorded, or return `None`."""
        with observing(None):
            changed = next(filter(self._has_changed, self._digests), None)
        return changed and f"its file {_name(changed)} has other content"

    def _take_opened(self) -> list[tuple[str, str]]:
        for file in self._shared.take_files():
            self.reads.add_loaded(file)
        return self.reads.take()

    def _add_opened(self, kind: str, what: str) -> None:
        if kind == IMPORTED:
            self._record(Observed(imports=[what]))
        elif kind == WRITTEN:
            self._add_output(what)
        elif what not in self._not_inputs and self._may_be_input(what):
            with suppress(OSError):  # A temporary file is gone by now.
                self._add_read(what, kind)
                if what.endswith(".py") and not self.has_own_process:
                    self._shared.add_source(what)

    def _add_named(self, option: str, typed: str) -> str:
        path = os.path.abspath(os.path.expanduser(typed))
        digest, members = digest_content(Path(typed).expanduser())
        record = FileDigest(option=option, path=_typed_name(typed), digest=digest)
        if 0 < len(members) <= _MOST_MEMBERS_LISTED:
            record["members"] = [{"path": name, "digest": members[name]} for name in members]
        within = {f"{path}/{name}": members[name] for name in members}
        self._digests |= within if os.path.isdir(path) else {path: digest}
        self._stamps |= {file: _stamp(file) for file in (path, *within)}
        self._named[path] = record
        if members or not os.path.isdir(path):
            self._record(Observed(files=[record]))
        return digest

    def _add_read(self, path: str, kind: str) -> None:
        self._were_read.add(path)
        if path in self._digests and path in self._stamps:
            if kind == READ and self._has_changed(path):
                raise InputChangedError(f"its file {_name(path)} changed during the run")
            _last_read[path] = self._digests[path]
            return
        self._stamps[path] = _stamp(path)
        if kind != LOADED or path not in _last_read:
            _last_read[path] = digest_content(Path(path)).digest
        if self._digests.get(path) != _last_read[path]:
            self._digests[path] = _last_read[path]
            record = FileDigest(path=_name(path), digest=_last_read[path])
            found = Observed(paths={path: record["path"]})
            is_module = path.endswith(".py") and not self.counts_code_as_files
            (found.modules if is_module else found.files).append(record)
            self._record(found)

    def _add_output(self, written: str) -> None:
        for path, record in list(self._named.items()):
            if written == path or written.startswith(f"{path}/"):
                self._make_output(path, record)
        self._not_inputs.add(written)
        if not self._has_run:
            self._all.written.append(_name(written))

    def _make_output(self, path: str, record: FileDigest) -> None:
        """Reclassify a named path as an output. Files in it that the plugin read remain inputs."""
        del self._named[path]
        self._record(Observed(outputs=[record["path"]]))
        for file in [one for one in self._digests if f"{one}/".startswith(f"{path}/")]:
            digest = self._digests[file]
            if file in self._were_read:
                found = FileDigest(path=_name(file), digest=digest)
                self._record(Observed(files=[found], paths={file: found["path"]}))
            else:
                del self._digests[file]

    def _has_changed(self, path: str) -> bool:
        if path in self._not_inputs or self._stamps.get(path) in (None, _stamp(path)):
            return False
        return not os.path.isfile(path) or digest_content(Path(path)).digest != self._digests[path]

    def _may_be_input(self, path: str) -> bool:
        packages = [*HOST_PACKAGES, self.own_package if path.endswith(".py") else None]
        return not (path.startswith(tuple(_places_of(packages))) or _is_private(path))

    def _record(self, found: Observed) -> None:
        found.imports = [name for name in found.imports if name not in self._all.imports]
        self._all.extend(found)
        self._new.extend(found)


def digest_as_loaded(file: str) -> str:
    """Digest a module's file as it was imported. It may have been edited since."""
    return _last_read.get(file) or digest_content(Path(file)).digest


def _places_of(packages: Iterable[str | None]) -> Iterator[str]:
    for package in filter(None, (sys.modules.get(name) for name in packages if name)):
        folders = [f"{folder}/" for folder in getattr(package, "__path__", ())]
        yield from folders or [str(package.__file__)]


def _is_private(path: str) -> bool:
    """Tell whether a file is the log, or a short secret that even its digest would give away."""
    name = os.path.basename(path)
    is_secret = name == ".netrc" or names_a_secret(name.removesuffix(".json"))
    return name.startswith(_LOG) or (
        is_secret and os.path.isfile(path) and os.path.getsize(path) < _LARGEST_SECRET
    )


def _paths_named_by(text: str) -> list[str]:
    """Return the folder, glob matches or file that a text names."""
    text = text.removeprefix("file://")
    full = os.path.expanduser(text) if "\0" not in text else ""
    if os.path.isfile(full):
        return [] if _is_private(full) else [text]
    if os.path.isdir(full):
        return [] if Path.cwd().is_relative_to(Path(full).resolve()) else [text]
    matches = sorted(glob.glob(full, recursive=True)) if _PATTERN.fullmatch(full) else []
    return [match for match in matches if os.path.isfile(match) and not _is_private(match)]


def _typed_name(text: str) -> str:
    """Return a path as the user typed it, unless that would reveal a host path."""
    full = Path(text).expanduser()
    return printable(shareable_path(full) if full.is_absolute() else full.as_posix())


def _name(path: str) -> str:
    return printable(shareable_path(Path(path), follows_links=False))


def _stamp(path: str) -> object:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return "missing"
