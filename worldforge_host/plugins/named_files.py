"""Which files and folders a plugin's options name as its input, and their digests."""

# Unlike the methods of `Path`, those of `os.path` accept any text, such as a long prompt.
# ruff: noqa: PTH111, PTH112, PTH113

import dataclasses
import glob
import json
import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import cache
from os.path import expanduser, isdir, isfile
from pathlib import Path
from typing import Any

import attrs

from worldforge_host.core.content import digest_content, printable
from worldforge_host.core.files import shareable_path
from worldforge_host.core.json_values import digest_json
from worldforge_host.core.workspace import Workspace
from worldforge_host.log.origins import FileDigest

# A larger folder gets one digest, so that the header and every report stay small.
_MOST_MEMBERS_LISTED = 200

_CHECKPOINT_SUFFIXES = (".zip", ".pt", ".pth", ".ckpt", ".safetensors", ".onnx", ".pb")
# Loaders add these to a checkpoint's name, as in Stable-Baselines3's `PPO.load("ppo")`.
# TensorFlow's `.index` holds a checksum of each tensor.
_ADDED_SUFFIXES = (*_CHECKPOINT_SUFFIXES, ".pkl", ".npy", ".npz", ".index")

# These match an option's name, or a key within its value, in snake case.
_PLACE = r"_?(dir|directory|folder|path|file|root|to)s?"
_NOT_INPUT = (
    rf"(out|logs?|logging|results?|reports?|trace|work|workspace|(.*_)?(outputs?|cache|te?mp|scratch)"
    rf"|(save|write|dump|export)(_.*)?|(.*_)?(password|secret|credentials?|api_key)|token)({_PLACE})?"
)
_TAKES_A_FOLDER = (
    rf".*{_PLACE}|(.*_)?(checkpoint|ckpt|weight|model|policy|policies|adapter|lora|tokenizer|encoder"
    r"|pretrained|data|dataset|corpus|demo|case|asset|config|input|source|repo)s?(_.*)?"
)


def files_named_by(options: Mapping[str, object]) -> list[FileDigest]:
    """Digest the files and folders that these values name as input."""
    found: dict[tuple[str, str], FileDigest] = {}
    for option, value in options.items():
        for key, text in _texts_in(option, value):
            for path in (paths := _input_paths(key, text)):
                name = _recorded_path(path)
                digest, members = digest_content(path.expanduser())
                record = FileDigest(option=option, path=name, digest=digest)
                if 0 < len(members) <= _MOST_MEMBERS_LISTED:
                    record["members"] = [
                        {"path": member, "digest": members[member]} for member in members
                    ]
                # An empty folder is an output, not an input.
                if members or not path.expanduser().is_dir():
                    found[option, os.fspath(path)] = record
            if paths and all(map(isfile, paths)) and "*" in os.fspath(text) and not isfile(text):
                # Digest the pattern too, so that a newly matching file counts as a change.
                digest = digest_json([found[option, os.fspath(path)]["digest"] for path in paths])
                name = _recorded_path(Path(text))
                found[option, os.fspath(text)] = FileDigest(option=option, path=name, digest=digest)
    return list(found.values())


def code_named_by(options: Mapping[str, object]) -> list[FileDigest]:
    """Digest the local code behind each `file.py:attr` and `module:attr` among these values."""
    found: list[FileDigest] = []
    for option, value in options.items():
        parts = (str(text).rpartition(":") for _, text in _texts_in(option, value))
        for source in dict.fromkeys(source for source, _, name in parts if name[:1].isidentifier()):
            is_file = source.endswith(".py") and isfile(expanduser(source))
            if is_file or all(map(str.isidentifier, source.split("."))):
                from worldforge_host.plugins.local_sources import sources_of

                found += [{"option": option, **module} for module in sources_of(source, is_file)]
    return found


def _recorded_path(path: Path) -> str:
    """Return a path as the user typed it, unless that would reveal a host path."""
    full = path.expanduser()
    return printable(shareable_path(full) if full.is_absolute() else path.as_posix())


def _texts_in(key: str, value: Any) -> Iterator[tuple[str, str | Path]]:
    """Yield each text and path within a value that may name an input, with the key nearest it."""
    if isinstance(value, Enum | type):
        return
    if re.fullmatch(_NOT_INPUT, _snake_case(key)):
        if isinstance(value, str | os.PathLike) and "cache" not in key.lower():
            _warn_of_a_checkpoint(key, os.fspath(value))
        return
    if isinstance(value, str | os.PathLike):
        yield key, value if isinstance(value, str) else Path(value)
    for name, part in _parts_of(value):
        is_telling = re.fullmatch(f"{_NOT_INPUT}|{_TAKES_A_FOLDER}", _snake_case(name))
        yield from _texts_in(name if is_telling else key, part)


def _warn_of_a_checkpoint(key: str, output: str) -> None:
    """Warn if an output option, such as `log_dir` or `save_path`, holds a checkpoint."""
    if not output or "\0" in output:
        return
    place = expanduser(output)
    inside = sorted(glob.glob(f"{glob.escape(place)}/*"))  # noqa: PTH207
    for file in (place, *(place + suffix for suffix in _CHECKPOINT_SUFFIXES), *inside):
        if file.endswith(_CHECKPOINT_SUFFIXES) and isfile(file):
            _warn_once(
                f"{key} is taken as an output, so {Path(file).name} is not recorded. "
                "If a model is loaded from there, call the option `checkpoint`"
            )
            return


def _parts_of(value: Any) -> list[tuple[str, Any]]:
    """Return the values within a value, each with its name if it has one."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            if value.startswith(("[", "{")):
                return [("", json.loads(value))]
        return [("", part.strip()) for part in value.split(",")] if "," in value else []
    if isinstance(value, Mapping):
        # A key may be a path, as in a mix of data sets. A plain word is a field name.
        paths = [("", name) for name in value if re.search(r"[./]", str(name))]
        return paths + [(str(name), item) for name, item in value.items()]
    if isinstance(value, list | tuple | set | frozenset):
        items = value if isinstance(value, list | tuple) else sorted(value, key=repr)
        return [("", item) for item in items]
    if attrs.has(type(value)):
        return list(attrs.asdict(value, recurse=False).items())
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    return [(field.name, getattr(value, field.name, None)) for field in fields]


def _input_paths(key: str, value: str | Path) -> list[Path]:
    text = os.fspath(value).removeprefix("file://")
    full = expanduser(text) if "\0" not in text else ""
    if isfile(full):
        return [] if Path(full).name.startswith(Workspace(Path()).log.name) else [Path(text)]
    is_word = isinstance(value, str) and "/" not in text
    is_word = is_word and not re.fullmatch(_TAKES_A_FOLDER, _snake_case(key))
    if isdir(full):
        if is_word:
            if text.strip(".~"):
                _warn_once(f"{key}={text} is taken as a word. For the folder, write {text}/")
        elif Path.cwd().is_relative_to(Path(full).resolve()):
            _warn_once(f"{key}={text} holds the working directory, so its content is not recorded")
        else:
            return [Path(text)]
    elif re.fullmatch(r"\S*\*\S*\.\w+|[^\s*]*\w/\S*\*\S*", full):
        matches = sorted(glob.glob(full, recursive=True))  # noqa: PTH207
        return [Path(match) for match in matches if Path(match).is_file()]
    elif full and not is_word:
        saved = [text + suffix for suffix in _ADDED_SUFFIXES if isfile(full + suffix)]
        return list(map(Path, saved))
    return []


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("worldforge").warning("the option %s", message)
