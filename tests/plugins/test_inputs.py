"""Which files are a plugin's inputs, and the digests of their content."""

import dataclasses
import enum
import hashlib
import os
import shutil
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings, strategies as st

from support.own_code import write
from worldforge_host.core import content
from worldforge_host.core.content import digest_content
from worldforge_host.log.identity import file_changes
from worldforge_host.log.origins import named_digests
from worldforge_host.plugins.inputs import Inputs
from worldforge_host.portable.option_texts import texts_of


def files_named_by(options):
    inputs = Inputs()
    inputs.add_named(texts_of(options))
    return inputs.at_start().files


def read_by(code):
    inputs = Inputs()
    with inputs.reads.building():
        exec(code, kept := {})
    assert kept
    return [file["path"] for file in inputs.at_start().files]


@dataclasses.dataclass
class Config:
    weights: str


class Split(enum.StrEnum):
    FILE = "w.pt"


@pytest.fixture(autouse=True)
def files(in_a_new_folder):
    write({"w.pt": "w", "v.pt": "v", "fast": "", "train/a.npz": "a", "train/b.npz": "b"})
    write({"space/events.sqlite3": "log", "space/runs/report.json": "{}"})
    write({"token": "sesame", "token.json": "sesame"})
    Path("empty").mkdir()
    os.mkfifo("pipe")


@pytest.mark.parametrize(
    ("options", "paths"),
    [
        ({"any": "w.pt"}, ["w.pt"]),
        ({"any": Path("train")}, ["train"]),
        ({"any": "train/"}, ["train"]),
        ({"checkpoint": "train"}, ["train"]),
        ({"held_out": "w.pt", "replay_log": "v.pt"}, ["w.pt", "v.pt"]),
        ({"tokenizer": "train", "output_stats": "w.pt"}, ["train", "w.pt"]),
        ({"any": ["w.pt", ("v.pt", 3)]}, ["w.pt", "v.pt"]),
        ({"any": '{"a": [{"b": "w.pt"}]}'}, ["w.pt"]),
        ({"any": "w.pt, v.pt"}, ["w.pt", "v.pt"]),
        ({"any": "train/*.npz"}, ["train/a.npz", "train/b.npz", "train/*.npz"]),
        ({"mix": {"w.pt": 0.5}}, ["w.pt"]),
        ({"kwargs": {"log_dir": "train"}}, ["train"]),
        ({"weights": Path("fast")}, ["fast"]),
        ({"weights": "fast"}, ["fast"]),
        ({"config": Config("w.pt")}, ["w.pt"]),
        ({"choice": Split.FILE}, []),
        ({"login": "./token", "any": "tok*.json"}, []),
        ({"data": ".", "root": Path(".."), "model": "/", "weights": ""}, []),
        ({"data": "space", "any": "space/events.sqlite3"}, []),
        ({"data": "empty", "weights": "absent.pt", "camera": "pipe", "sink": os.devnull}, []),
        ({"token_file": "w.pt"}, []),
        ({"prompt": "lift * it " * 1000, "other": "a\0b", "json": "[" * 5000}, []),
    ],
)
def test_files_named_by_options_are_found(options, paths):
    assert [file["path"] for file in files_named_by(options)] == paths


def test_new_file_matching_a_pattern_is_a_change():
    before = named_digests(files_named_by({"cases": "train/*.npz"}))
    write({"train/c.npz": "c"})
    after = named_digests(files_named_by({"cases": "train/*.npz"}))
    assert list(file_changes(before, after)) == ["its file train/c.npz is new"]


def test_a_checkpoint_counts_in_a_folder_that_is_the_workspace_too():
    before = digest_content(Path("train"))
    write({"train/events.sqlite3": "log", "train/events.sqlite3-wal": "", "train/runs/r/a": ""})
    assert digest_content(Path("train")) == before


@pytest.mark.parametrize(
    ("code", "paths"),
    [
        ("open('fast').close()", ["fast"]),
        ("import os; os.close(os.open(b'w.pt', os.O_RDONLY))", ["w.pt"]),
        ("open('w.pt', 'r+').close()", ["w.pt"]),
        (
            "from threading import Timer\n"
            "(w := Timer(0, lambda: open('w.pt').close())).start(); w.join()",
            ["w.pt"],
        ),
        ("open('new.txt', 'w').close(); open('new.txt').close()", []),
        ("import os; open('w.pt').close(); os.remove('w.pt')", []),
        ("import os, numpy; open(os.__file__).close(); open(numpy.__file__).close()", []),
        ("open('/proc/cpuinfo').close(); open('space/events.sqlite3').close()", []),
        ("open('token').close()", []),
    ],
)
def test_files_that_are_read_count_and_outputs_and_installed_files_do_not(code, paths):
    assert read_by(code) == paths


def test_an_editable_packages_data_counts_as_its_source_digest_covers_only_code(monkeypatch):
    write({"acme/__init__.py": "", "acme/scene.xml": "1"})
    monkeypatch.setitem(sys.modules, "acme", SimpleNamespace(__path__=[f"{Path.cwd()}/acme"]))
    inputs = Inputs()
    inputs.own_package = "acme"
    with inputs.reads.building():
        for file in Path("acme").iterdir():
            file.read_text()
    found = inputs.at_start()
    assert [file["path"] for file in found.files + found.modules] == ["acme/scene.xml"]


def test_a_file_that_native_code_maps_into_memory_counts():
    code = "import ctypes, mmap; fd = ctypes.CDLL(None).open(b'w.pt', 0)\n"
    assert read_by(code + "weights = mmap.mmap(fd, 0, prot=mmap.PROT_READ)") == ["w.pt"]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.text("ab/.~*,:[{\0é", max_size=8).filter(lambda text: not text.startswith(("/", "~", "..")))
)
def test_arbitrary_option_text_never_raises(text):
    assert files_named_by({"data": text}) == []


def test_folder_digest_ignores_location_and_tool_files():
    digest = digest_content(Path("train")).digest
    shutil.copytree("train", "copy")
    write({"copy/.git/HEAD": "x", "copy/__pycache__/a.pyc": "x", "copy/w/events.sqlite3": "x"})
    Path("copy/a.npz").unlink()
    Path("copy/a.npz").symlink_to("../train/a.npz")
    Path("copy/loop").symlink_to(".")
    Path("copy/broken").symlink_to("absent")
    assert digest_content(Path("copy")).digest == digest
    Path("copy/b.npz").rename(os.fsdecode(b"copy/\xff.npz"))
    assert digest_content(Path("copy")).digest != digest


def test_a_large_file_takes_little_memory_and_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(content, "_SECONDS_BEFORE_PROGRESS", 0)
    os.truncate("w.pt", 50_000_000)
    tracemalloc.start()
    digest = digest_content(Path("w.pt")).digest
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert digest == f"sha256:{hashlib.sha256(Path('w.pt').read_bytes()).hexdigest()}"
    assert peak < 4_000_000
    assert "hashing 'w.pt': 2% of 50 MB" in capsys.readouterr().err


def test_cached_digest_is_invalidated_by_an_edit_that_keeps_size_and_mtime(monkeypatch):
    monkeypatch.setattr(content, "_SETTLED_NS", -1)
    file = Path("w.pt")
    os.truncate(file, 20_000_000)
    digest, then = digest_content(file).digest, file.stat()
    while file.stat().st_ctime_ns == then.st_ctime_ns:
        with file.open("r+b") as stream:
            stream.write(b"x")
        os.utime(file, ns=(then.st_atime_ns, then.st_mtime_ns))
    assert digest_content(file).digest != digest
